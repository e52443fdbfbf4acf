"""`coseg run`."""

from pathlib import Path
from typing import Annotated

import typer

import coseg
from coseg.cli.directory_job import run_directory_job
from coseg.cli.terminal import (
    JsonFlag,
    QuietFlag,
    define_flag,
    define_option,
    get_library_arguments,
    parse_int_or_keyword,
)
from coseg.core.constants import Device, MethodName, Quality, SearchMode, SourceName

_TARGETS = "Targets"
_METHOD = "Method"
_RESOURCES = "Resources"
_MULTISEARCH = "Multisearch parameters"


def run(
    context: typer.Context,
    photos: Annotated[
        Path, typer.Argument(metavar="IMAGES", help="A directory, searched recursively, or one image.")
    ],
    out: Annotated[
        Path,
        typer.Option("--out", "-o", metavar="OUT", help="A new or empty directory, or an earlier run's."),
    ],
    classes: Annotated[
        str, define_option(_TARGETS, "The number of object classes.", metavar="auto|N")
    ] = "auto",
    names: Annotated[
        str | None, define_option(_TARGETS, "Names for class 1, 2 and so on.", metavar="A,B")
    ] = None,
    per_folder: Annotated[
        bool, define_flag("--per-folder", "Treat each subdirectory as a group.", _TARGETS)
    ] = False,
    each: Annotated[bool, define_flag("--each", "Segment each image's salient object.", _TARGETS)] = False,
    examples: Annotated[
        Path | None,
        define_option(
            _TARGETS,
            "Masks for some images: a directory of PNGs, COCO JSON or a LabelMe directory.",
            metavar="PATH",
        ),
    ] = None,
    scribbles: Annotated[
        Path | None, define_option(_TARGETS, "Strokes on some images.", metavar="DIR")
    ] = None,
    background: Annotated[
        str | None, define_option(_TARGETS, "The label of the background strokes.", metavar="ID|COLOR")
    ] = None,
    like: Annotated[
        Path | None,
        define_option(_TARGETS, "Apply an earlier run's classes and corrections.", metavar="EARLIER_OUT"),
    ] = None,
    quality: Annotated[
        Quality | None,
        define_option(_METHOD, "fast, balanced (the default), or best, which adds SAM 2.", metavar="LEVEL"),
    ] = None,
    method: Annotated[
        MethodName, define_option(_METHOD, "consensus, multisearch or miml.", metavar="NAME")
    ] = "consensus",
    proposals: Annotated[
        SourceName | None,
        define_option(
            _METHOD,
            "Regions for multisearch and miml: classical (needs no model), deep (the default) or sam.",
            metavar="SOURCE",
        ),
    ] = None,
    proposal_count: Annotated[
        int | None, define_option(_METHOD, "Proposals per image; 10 by default.", metavar="N")
    ] = None,
    model: Annotated[
        str | None, define_option(_METHOD, "A DINOv2 model's hub id or directory.", metavar="ID|DIR")
    ] = None,
    sam_model: Annotated[str | None, define_option(_METHOD, "The same for SAM 2.", metavar="ID|DIR")] = None,
    workers: Annotated[
        int | None, define_option(_RESOURCES, "Parallel images; one per core by default.", metavar="N")
    ] = None,
    device: Annotated[
        Device, define_option(_RESOURCES, "For the networks: auto, cpu, cuda or coreml.", metavar="NAME")
    ] = "auto",
    scheduler: Annotated[
        str | None, define_option(_RESOURCES, "Process the images on a Dask cluster.", metavar="ADDRESS")
    ] = None,
    cache_limit: Annotated[
        float | None, define_option(_RESOURCES, "The maximum size of OUT/cache; 2 by default.", metavar="GB")
    ] = None,
    features: Annotated[
        str | None,
        define_option(
            _MULTISEARCH, "Any of colour, words and deep; the first two by default.", metavar="A,B"
        ),
    ] = None,
    alpha: Annotated[
        float | None, define_option(_MULTISEARCH, "A fixed weight for the first feature.", metavar="0..1")
    ] = None,
    threshold: Annotated[
        float | None, define_option(_MULTISEARCH, "A fixed threshold for further searches.", metavar="0..1")
    ] = None,
    search: Annotated[
        SearchMode | None,
        define_option(
            _MULTISEARCH, "multi (the default), or for comparison single, path or published.", metavar="MODE"
        ),
    ] = None,
    unary: Annotated[
        float | None, define_option(_MULTISEARCH, "The weight of a region's objectness.", metavar="WEIGHT")
    ] = None,
    as_json: JsonFlag = False,
    quiet: QuietFlag = False,
) -> None:
    """Segment the objects that a directory of images has in common.

    Writes masks/, instances/, report.html and coseg.sqlite to OUT. Needs no prompts, labels or training.
    """
    arguments = get_library_arguments(context) | {
        "classes": parse_int_or_keyword("auto", classes, "--classes")
    }
    run_directory_job(lambda progress: coseg.run(**arguments, progress=progress), out, as_json, quiet)
