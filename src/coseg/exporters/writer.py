"""The base class of the format writers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from coseg.exporters.config import ExportConfig
from coseg.exporters.destination import Destination
from coseg.exporters.selection import ExportItem, ExportSelection

TRAINING_OPTIONS = ("keep_uncertain", "keep_metadata")
SPLIT_OPTIONS = ("val", "seed")


@dataclass
class FormatWriter:
    """Writes one export. Several threads call `write_item`, and `write_dataset` consumes its results."""

    options: ClassVar[tuple[str, ...]] = ()
    """The format-specific parameters of `coseg.export` that apply."""
    is_training_format: ClassVar[bool] = False
    """Whether readers treat unlabeled pixels as background, so that a missed instance is a wrong label."""
    defaults_to_first_class: ClassVar[bool] = False
    """Whether `classes` defaults to the first class instead of all."""
    default_validation_fraction: ClassVar[float] = 0.0
    file_suffix: ClassVar[str | None] = None
    """The suffix of a destination that is a single file, if the format supports that."""
    file_signature: ClassVar[bytes] = b""
    """The first bytes of such a file, which identify it as an export."""

    config: ExportConfig
    selection: ExportSelection
    destination: Destination
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Subclasses validate the selection and set their state here, before any file is written."""

    def write_item(self, item: ExportItem) -> Any:
        """Write the files of one image. Any `UnreadableError` must be raised before the first is written."""
        raise NotImplementedError

    def write_dataset(self, results: Iterator[tuple[ExportItem, Any]]) -> None:
        """Write the files that cover all images. `results` is lazy and ordered by subset; exhaust it."""
        for _ in results:
            pass

    def get_next_command(self) -> tuple[str, ...]:
        """Return the arguments of a command that loads the finished export, if there is one."""
        return ()
