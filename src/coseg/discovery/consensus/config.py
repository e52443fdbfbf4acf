"""The options of `Consensus`."""

from dataclasses import dataclass, fields

from coseg.core.constants import Quality
from coseg.core.errors import Option, OptionError
from coseg.core.validation import check_type


@dataclass(frozen=True)
class ConsensusConfig:
    """The options of `Consensus`.

    Attributes:
        quality: `fast` uses fewer patches than `balanced`; `best` also refines contours with SAM 2.
        classes: The number of classes, or `None` to estimate it.
        each: Segment the main object of each image as class 1, whether or not it recurs.
        model: The DINOv2 weights, as a hub id or a directory.
        sam_model: The SAM 2 weights, likewise.

    Raises:
        OptionError: An option has the wrong type, or would have no effect.
    """

    quality: Quality = "balanced"
    classes: int | None = None
    each: bool = False
    model: str | None = None
    sam_model: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            check_type(field.name, getattr(self, field.name), field.type)
        if self.each and self.classes:
            raise OptionError(
                "classes", t"does not apply to {Option('each', True)}, which gives every object class 1."
            )
        if self.sam_model and self.quality != "best":
            raise OptionError(
                "sam_model", t"does nothing here: SAM 2 runs only with {Option('quality', 'best')}."
            )
