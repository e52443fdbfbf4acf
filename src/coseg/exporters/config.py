"""The validated options of an export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from coseg.core.constants import ExportFormat


@dataclass(frozen=True)
class ExportConfig:
    """The arguments of `coseg.export`, which documents them, with their defaults resolved."""

    format: ExportFormat
    classes: Sequence[int | str]
    min_confidence: float
    accepted_only: bool
    keep_uncertain: bool
    keep_metadata: bool
    validation_fraction: float
    seed: int
    polygons: bool
    per_instance: bool
    transforms: Path | None
