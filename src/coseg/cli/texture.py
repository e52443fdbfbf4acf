"""`coseg texture`."""

from pathlib import Path
from typing import Annotated

import typer

import coseg
from coseg.cli.directory_job import run_directory_job
from coseg.cli.terminal import JsonFlag, QuietFlag, define_option, parse_coordinates
from coseg.core.constants import Device, TextureMethod

_SAMPLES_PANEL = "Samples"
_METHOD_PANEL = "Method"


def texture(
    photos: Annotated[
        Path, typer.Argument(metavar="PHOTO|PHOTOS", help="One image, or a directory of images.")
    ],
    out: Annotated[
        Path,
        typer.Option("--out", "-o", metavar="MASK|OUT", help="A PNG for one image's mask, or a directory."),
    ],
    samples: Annotated[
        Path | None,
        define_option(
            _SAMPLES_PANEL, "A directory with an image or a subdirectory per class.", metavar="DIR"
        ),
    ] = None,
    box: Annotated[
        list[str] | None,
        define_option(
            _SAMPLES_PANEL,
            "A sample on the image, of the next class or of ID. Repeatable.",
            metavar="X,Y,W,H[,ID]",
        ),
    ] = None,
    scribbles: Annotated[
        Path | None,
        define_option(
            _SAMPLES_PANEL, "Strokes on the image, with a color or an id per class.", metavar="FILE"
        ),
    ] = None,
    model: Annotated[
        Path | None, define_option(_SAMPLES_PANEL, "A file that --save-model wrote.", metavar="FILE")
    ] = None,
    names: Annotated[
        str | None, define_option(_SAMPLES_PANEL, "Class names, in the order of their ids.", metavar="A,B")
    ] = None,
    method: Annotated[
        TextureMethod | None,
        define_option(
            _METHOD_PANEL, "auto (the default), or texton, which needs no network.", metavar="NAME"
        ),
    ] = None,
    smoothness: Annotated[
        float,
        define_option(_METHOD_PANEL, "Lower keeps smaller regions; higher gives larger ones.", metavar="X"),
    ] = 1.0,
    network: Annotated[
        str | None,
        define_option(_METHOD_PANEL, "A DINOv2 model: its hub id or a local directory.", metavar="ID|DIR"),
    ] = None,
    workers: Annotated[
        int | None, define_option(_METHOD_PANEL, "Images to process in parallel.", metavar="N")
    ] = None,
    device: Annotated[
        Device, define_option(_METHOD_PANEL, "For the network: auto, cpu, cuda or coreml.", metavar="NAME")
    ] = "auto",
    save_model: Annotated[
        Path | None, define_option("Output", "Write the fitted model.", metavar="FILE")
    ] = None,
    as_json: JsonFlag = False,
    quiet: QuietFlag = False,
) -> None:
    """Segment by texture, from one sample per class.

    For materials, microscopy, aerial and fabric images, where regions differ by pattern.
    """
    boxes = [parse_coordinates(text, "--box", "X,Y,W,H or X,Y,W,H,ID", (4, 5)) for text in box or ()]
    run_directory_job(
        lambda progress: coseg.texture(
            photos,
            out,
            samples=samples,
            boxes=boxes,
            scribbles=scribbles,
            model=model,
            save_model=save_model,
            method=method,
            smoothness=smoothness,
            names=() if names is None else names,
            network=network,
            workers=workers,
            device=device,
            progress=progress,
        ),
        out,
        as_json,
        quiet,
    )
