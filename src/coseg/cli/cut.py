"""`coseg cut`."""

import os
import time
from itertools import batched
from pathlib import Path
from typing import Annotated, get_args

import typer

import coseg
from coseg.cli.terminal import (
    JsonFlag,
    QuietFlag,
    define_option,
    parse_coordinates,
    print_json,
    print_message,
    show_progress,
)
from coseg.core.constants import CutMethod, CutQuality, Device

_PROMPTS = "Prompts"
_METHOD = "Method"
_OUTPUT = "Output"
_MAX_OUTLINE_COORDINATES = 1 << 20


def cut(
    photo: Annotated[Path, typer.Argument(metavar="PHOTO", help="The image to segment.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="MASK", help="The PNG to write the mask to.")],
    scribbles: Annotated[
        Path | None,
        define_option(
            _PROMPTS,
            "A label image, or colored strokes on a transparent layer or a PNG of the image.",
            metavar="FILE",
        ),
    ] = None,
    box: Annotated[str | None, define_option(_PROMPTS, "A box around the object.", metavar="X,Y,W,H")] = None,
    click: Annotated[
        list[str] | None,
        define_option(
            _PROMPTS, "A pixel of label 1, or of LABEL; 0 is background. Repeatable.", metavar="X,Y[,LABEL]"
        ),
    ] = None,
    trimap: Annotated[
        Path | None,
        define_option(_PROMPTS, "White is foreground, black is background, gray is unknown.", metavar="FILE"),
    ] = None,
    outline: Annotated[
        list[str] | None,
        define_option(
            _PROMPTS,
            "Points on the contour, in order, for intelligent scissors. Repeatable.",
            metavar="X,Y,...",
        ),
    ] = None,
    background: Annotated[
        str | None, define_option(_PROMPTS, "The id or color of the strokes to write as 0.", metavar="LABEL")
    ] = None,
    method: Annotated[
        CutMethod,
        define_option(
            _METHOD,
            f"One of {', '.join(get_args(CutMethod))}. Only auto needs a model.",
            metavar="NAME",
        ),
    ] = "auto",
    quality: Annotated[
        CutQuality, define_option(_METHOD, "balanced, or best, which adds SAM 2.", metavar="LEVEL")
    ] = "balanced",
    model: Annotated[
        str | None,
        define_option(_METHOD, "A DINOv2 model: its hub id or a local directory.", metavar="ID|DIR"),
    ] = None,
    sam_model: Annotated[
        str | None,
        define_option(_METHOD, "A SAM 2 model: its hub id or a local directory.", metavar="ID|DIR"),
    ] = None,
    device: Annotated[
        Device, define_option(_METHOD, "For the networks: auto, cpu, cuda or coreml.", metavar="NAME")
    ] = "auto",
    probabilities: Annotated[
        Path | None,
        define_option(_OUTPUT, "Write all labels as .npy, or the foreground as a gray .png.", metavar="FILE"),
    ] = None,
    overlay: Annotated[
        Path | None, define_option(_OUTPUT, "Write the image with the mask drawn on it.", metavar="FILE")
    ] = None,
    cutout: Annotated[
        Path | None, define_option(_OUTPUT, "Write the objects on a transparent PNG.", metavar="FILE")
    ] = None,
    as_json: JsonFlag = False,
    quiet: QuietFlag = False,
) -> None:
    """Segment one image from strokes, clicks, a box or a trimap.

    Prompts can be combined. The mask keeps the strokes' ids and colors.
    """
    start = time.perf_counter()
    # OpenBLAS threads start to busy-wait as soon as NumPy is imported.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    box_coordinates = None if box is None else parse_coordinates(box, "--box", "X,Y,W,H", (4,))
    clicks = [parse_coordinates(text, "--click", "X,Y or X,Y,LABEL", (2, 3)) for text in click or ()]
    points = None
    if outline:
        even_counts = range(2, _MAX_OUTLINE_COORDINATES, 2)
        coordinates = parse_coordinates(",".join(outline), "--outline", "pairs of X,Y", even_counts)
        points = list(batched(coordinates, 2, strict=True))
    with show_progress(quiet):
        result = coseg.cut(
            photo,
            out,
            scribbles=scribbles,
            box=box_coordinates,
            clicks=clicks,
            trimap=trimap,
            outline=points,
            method=method,
            quality=quality,
            background=background,
            probabilities=probabilities,
            overlay=overlay,
            cutout=cutout,
            model=model,
            sam_model=sam_model,
            device=device,
        )
    if as_json:
        labels = [
            {"label": instance.class_id, "box": instance.box, "area": instance.area}
            for instance in result.instances
        ]
        print_json({"mask": str(out), "labels": labels, "confidence": result.confidence})
    elif not quiet:
        print_message(f"Wrote {out} ({time.perf_counter() - start:.1f} s).", "bold")
        for instance in result.instances:
            print_message(f"  label {instance.class_id}: {instance.area / result.mask.size:.1%} of the image")
        if not result.instances:
            print_message("  The mask is empty: no object was found. Try a click on it.", "yellow")
