"""`coseg.export`: validation of its arguments."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path

from coseg.api.project import Project
from coseg.core.constants import ExportFormat
from coseg.core.errors import Option, OptionError
from coseg.core.progress import ProgressCallback
from coseg.core.validation import validate_arguments
from coseg.exporters.config import ExportConfig
from coseg.exporters.registry import FORMATS
from coseg.exporters.result import Export
from coseg.exporters.runner import run_export
from coseg.io.files import PathInput


@validate_arguments
def export(
    out: PathInput,
    dest: PathInput,
    format: ExportFormat,
    *,
    classes: int | str | Sequence[int | str] = (),
    min_confidence: float | None = None,
    accepted_only: bool = False,
    keep_uncertain: bool = False,
    keep_metadata: bool = False,
    val: float | None = None,
    seed: int | None = None,
    polygons: bool = False,
    per_instance: bool = False,
    transforms: PathInput | None = None,
    workers: int | None = None,
    progress: ProgressCallback | None = None,
) -> Export:
    """Write a project's masks, with its edits and class names, in the format of another tool.

    An earlier export at `dest` is replaced when the new one is complete. No other file is ever replaced.

    Args:
        out: The output directory of `coseg.run`.
        dest: A new or empty directory, or an earlier export. For `coco` and `csv`, also a `.json` or `.csv`
            file.
        format: One of `coseg.core.constants.ExportFormat`.
        classes: Class ids or names, or `all`. The default is all, or the first for `colmap` and `nerfstudio`.
        min_confidence: Exclude images and instances with a lower confidence. Training formats exclude the
            whole image of such an instance.
        accepted_only: Export only the images that were accepted in the editor or given as examples.
        keep_uncertain: For training formats: keep empty images whose confidence is below 0.75.
        keep_metadata: Keep the exported images' metadata, including their GPS position and any appended
            video. By default they keep only the color profile, and for `colmap` the camera's tags.
        val: The fraction of images for validation. The default is 0.2 for YOLO, and 0 for `coco` and `voc`.
        seed: The random seed of the split; 0 by default.
        polygons: For `coco`: write polygons instead of run-length encodings.
        per_instance: For `cutout`: write a cropped file per instance.
        transforms: For `nerfstudio`: the `transforms.json` to copy with mask paths added. The default is
            the one in `dest`, or beside the image directory.
        workers: The number of images to process in parallel; one per core by default.
        progress: Called with a stage's name, its number of completed images, and its total.

    Returns:
        The exported and excluded images, notes, and the command that loads the export.

    Raises:
        InputError: An argument is invalid or does not apply to `format`; no image is left to export; images
            failed and `dest` holds an earlier export; or a file in `dest` would be lost.
        BusyError: Another export to `dest` is running.
    """
    _check_options_apply(
        format,
        {
            "val": val is not None,
            "seed": seed is not None,
            "transforms": transforms is not None,
            "polygons": polygons,
            "per_instance": per_instance,
            "keep_uncertain": keep_uncertain,
            "keep_metadata": keep_metadata,
        },
    )
    validation_fraction = FORMATS[format].default_validation_fraction if val is None else val
    if not 0 <= validation_fraction < 1:
        raise OptionError("val", f"must be a fraction that is at least 0 and below 1, not {val}.")
    if seed is not None and not validation_fraction:
        raise OptionError("seed", t"selects the split, so it needs {Option('val')}.")
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise OptionError("min_confidence", f"must be from 0 to 1, not {min_confidence}.")
    config = ExportConfig(
        format=format,
        classes=[classes] if isinstance(classes, int | Integral | str) else list(classes),
        min_confidence=min_confidence or 0.0,
        accepted_only=accepted_only,
        keep_uncertain=keep_uncertain,
        keep_metadata=keep_metadata,
        validation_fraction=validation_fraction,
        seed=seed or 0,
        polygons=polygons,
        per_instance=per_instance,
        transforms=None if transforms is None else Path(transforms).absolute(),
    )
    return run_export(Project(out), Path(dest).absolute(), config, workers, progress)


def _check_options_apply(format: ExportFormat, is_set: Mapping[str, bool]) -> None:
    for parameter in is_set:
        if is_set[parameter] and parameter not in FORMATS[format].options:
            formats = [name for name, writer_class in FORMATS.items() if parameter in writer_class.options]
            raise OptionError(parameter, f"applies to {', '.join(formats)}, not to {format}.")
