"""`coseg export`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import coseg
from coseg.cli.terminal import (
    JsonFlag,
    QuietFlag,
    define_flag,
    define_option,
    get_library_arguments,
    print_error,
    print_json,
    print_message,
    quote_argument,
    show_progress,
)
from coseg.core.constants import ExportFormat
from coseg.core.text import escape_unprintable, format_count, format_truncated_list

if TYPE_CHECKING:
    from coseg.exporters.result import Export

_CONTENT = "Content"
_SPLIT = "Split (coco, yolo, yolo-boxes, voc)"
_FORMAT = "Format-specific"


def export(
    context: typer.Context,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The output directory of a run.")],
    format: Annotated[
        ExportFormat,
        typer.Option(
            "--format",
            "-f",
            metavar="NAME",
            help="coco, yolo, yolo-boxes, labelme, voc, colmap, nerfstudio, cutout, binary or csv.",
        ),
    ],
    dest: Annotated[
        Path,
        typer.Option(
            "--out",
            "-o",
            metavar="DEST",
            help="A new directory or an earlier export. For coco and csv, also a .json or .csv file.",
        ),
    ],
    classes: Annotated[
        list[str] | None,
        define_option(
            _CONTENT,
            "Ids or names, or all. colmap and nerfstudio default to the first.",
            "--class",
            "--classes",
            metavar="A,B",
        ),
    ] = None,
    min_confidence: Annotated[
        float | None, define_option(_CONTENT, "Exclude images and instances below this.", metavar="0..1")
    ] = None,
    accepted_only: Annotated[
        bool, define_flag("--accepted-only", "Only images accepted in the editor.", _CONTENT)
    ] = False,
    keep_uncertain: Annotated[
        bool,
        define_flag("--keep-uncertain", "In training formats, keep low-confidence empty images.", _CONTENT),
    ] = False,
    keep_metadata: Annotated[
        bool, define_flag("--keep-metadata", "Keep image metadata, including GPS and motion video.", _CONTENT)
    ] = False,
    val: Annotated[
        float | None,
        define_option(_SPLIT, "The validation fraction: 0.2 for YOLO, else 0.", metavar="FRACTION"),
    ] = None,
    seed: Annotated[int | None, define_option(_SPLIT, "The random seed; 0 by default.", metavar="N")] = None,
    polygons: Annotated[
        bool, define_flag("--polygons", "coco: polygons instead of run-length encoding.", _FORMAT)
    ] = False,
    per_instance: Annotated[
        bool, define_flag("--per-instance", "cutout: a cropped file per instance.", _FORMAT)
    ] = False,
    transforms: Annotated[
        Path | None,
        define_option(
            _FORMAT, "nerfstudio: the transforms.json to copy, if not beside the images.", metavar="FILE"
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Parallel images; one per core by default.")
    ] = None,
    as_json: JsonFlag = False,
    quiet: QuietFlag = False,
) -> None:
    """Write a run's masks in the format of another tool.

    Edits and class names are included. An earlier export in DEST is replaced; no other file ever is.
    """
    start = time.perf_counter()
    with show_progress(quiet) as progress:
        result = coseg.export(**get_library_arguments(context), progress=progress)
    if as_json:
        print_json(result.as_dict())
    elif not quiet:
        _print_summary(result, out, dest, time.perf_counter() - start)
    for image in result.failed:
        print_error(escape_unprintable(f"Not exported: {image.name}: {image.cause}."))
    if result.failed:
        raise typer.Exit(1)


def _print_summary(result: Export, output_directory: Path, destination: Path, seconds: float) -> None:
    from coseg.core.text import format_default_name
    from coseg.exporters.registry import FORMATS
    from coseg.exporters.selection import UNCERTAIN_EMPTY_REASON

    counts = (
        f"{format_count(len(result.photos), 'image')} and {format_count(result.instance_count, 'instance')}"
    )
    print_message(f"Exported {counts} to {destination} ({seconds:.1f} s).", "bold")
    if result.validation:
        print_message(f"For validation: {format_count(len(result.validation), 'image')}.")
    names = list(result.classes.values())
    if names and names != [format_default_name(1)]:
        print_message(f"Classes: {format_truncated_list(names)}.")
    for remark in result.remarks():
        print_message(remark, "yellow")
    if any(image.cause == UNCERTAIN_EMPTY_REASON for image in result.left_out):
        print_message("To include the low-confidence empty images, use --keep-uncertain.")
    has_default_names = not set(names).isdisjoint(map(format_default_name, result.classes))
    if FORMATS[result.format].is_training_format and has_default_names:
        edit_command = f"coseg edit {quote_argument(output_directory)}"
        print_message(f"To name the classes, use {edit_command} or coseg run --names, and export again.")
    if result.next_command:
        print_message("Next:")
        print_message(f"  {' '.join(map(quote_argument, result.next_command))}")
