"""`coseg.cut`: interactive segmentation of one image in a single call."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from coseg.api.destinations import validate_output_files
from coseg.core.atomic import write_durably
from coseg.core.constants import UNLABELED, CutMethod, CutQuality, Device
from coseg.core.errors import OptionError
from coseg.core.segmentation import Segmentation
from coseg.core.validation import validate_arguments
from coseg.interactive.cutter import Cutter
from coseg.interactive.registry import CUT_METHODS
from coseg.interactive.rendering import encode_image, encode_probabilities, find_background_id, render_overlay
from coseg.interactive.validation import Point, validate_label
from coseg.io.files import PathInput
from coseg.io.images import ImageInput, Photo
from coseg.io.masks import PALETTE, MaskSource, encode_mask
from coseg.io.scribbles import Scribbles, read_scribbles, resolve_background_label
from coseg.refinement.matting import create_cutout

_OUTPUT_SUFFIXES = {
    "out": (".png",),
    "probabilities": (".npy", ".png"),
    "overlay": (".png", ".jpg", ".jpeg"),
    "cutout": (".png",),
}


@validate_arguments
def cut(
    photo: ImageInput,
    out: PathInput | None = None,
    *,
    scribbles: MaskSource | None = None,
    box: Sequence[float] | None = None,
    clicks: Sequence[Sequence[float]] = (),
    trimap: MaskSource | None = None,
    outline: Sequence[Point] | None = None,
    method: CutMethod = "auto",
    quality: CutQuality = "balanced",
    background: int | str | None = None,
    probabilities: PathInput | None = None,
    overlay: PathInput | None = None,
    cutout: PathInput | None = None,
    model: str | Path | None = None,
    sam_model: str | Path | None = None,
    device: Device = "auto",
) -> Segmentation:
    """Segment one image from any of `scribbles`, `box`, `clicks` and `trimap`, or along an `outline`.

    Coordinates are pixels of the oriented image. To add prompts one at a time, use `coseg.Cutter`.

    Args:
        photo: A path, a PIL image, or an array of shape (height, width) or (height, width, channels).
        out: The palette PNG to write the mask to.
        scribbles: A label image, or colored strokes on a transparent layer or a lossless copy of the image.
        box: The x, y, width and height of a box that contains the objects.
        clicks: (x, y) for label 1, or (x, y, label). Label 0 is the background.
        trimap: An image in which white is foreground, black is background and gray is unknown.
        outline: At least 3 points on the contour, in order, which intelligent scissors connect.
        method: `auto`, which uses DINOv2, or one of the methods without a network.
        quality: `best` adds SAM 2 to `auto`.
        background: The id or color of the label to write as 0.
        probabilities: A `.npy` file for float32 of shape (label_count, height, width), or a `.png` for the
            foreground probability.
        overlay: A PNG or JPEG for the image with the mask drawn on it.
        cutout: A PNG for the objects on a transparent background.
        model: The hub id or directory of the DINOv2 weights.
        sam_model: The hub id or directory of the SAM 2 weights.
        device: The device that runs the networks. `auto` is CUDA if available, else CPU.

    Returns:
        A segmentation of the image's size, with one instance for each nonzero label that has pixels.

    Raises:
        InputError: An input is unreadable, the prompts are insufficient, or an argument is invalid or would
            have no effect.
        ModelError: The weights cannot be loaded.
    """
    outputs = {"out": out, "probabilities": probabilities, "overlay": overlay, "cutout": cutout}
    paths = validate_output_files(outputs, (photo, scribbles, trimap), _OUTPUT_SUFFIXES)
    labeled_clicks = [_validate_click(click) for click in clicks]
    if outline is not None:
        unused = (scribbles, box, trimap, background, probabilities, model, sam_model)
        has_other_inputs = labeled_clicks or any(value is not None for value in unused)
        if has_other_inputs or (method, quality) != ("auto", "balanced"):
            raise OptionError(
                "outline", "defines the mask itself: it takes no other prompt, method or probabilities."
            )
    if device not in ("auto", "cpu") and (outline is not None or not CUT_METHODS[method].model_parameters):
        raise OptionError("device", f"{device} has no effect, because this method runs no network.")

    image = Photo(photo)
    strokes = Scribbles(np.empty(0, np.uint8), {}) if scribbles is None else read_scribbles(scribbles, image)
    if outline is None:
        id_to_zero = _resolve_background(background, strokes, {label for _, _, label in labeled_clicks})
        cutter = Cutter(
            image,
            method,
            quality=quality,
            background=id_to_zero,
            model=model,
            sam_model=sam_model,
            device=device,
        )
        cutter.set_box(box)
        cutter.set_trimap(trimap)
        cutter.add_scribbles(strokes)
        for click in labeled_clicks:
            cutter.add_click(*click)
        mask, label_ids, confidence = cutter.mask, cutter.labels, cutter.confidence
    else:
        from coseg.interactive.scissors import Scissors

        mask, label_ids, confidence = Scissors(image).enclose(outline).view(np.uint8), (0, 1), 1.0

    palette, background_id = PALETTE.copy(), find_background_id(mask, label_ids)
    for label_id, color in strokes.colors.items():
        palette[label_id] = color
    for parameter, path in paths.items():
        suffix = path.suffix.lower()
        match parameter:
            case "out":
                content = encode_mask(mask, palette)
            case "probabilities":
                content = encode_probabilities(cutter.probabilities(), label_ids.index(background_id), suffix)
            case "overlay":
                content = encode_image(render_overlay(image.pixels(), mask, palette), suffix)
            case "cutout":
                content = encode_image(create_cutout(image.pixels(), mask != background_id), suffix)
        write_durably(path, content)
    class_ids = range(1, max(label_ids) + 1)
    return Segmentation.from_regions(mask, class_ids, [confidence] * len(class_ids), confidence)


def _validate_click(click: Sequence[float]) -> tuple[float, float, int]:
    if len(click) not in (2, 3):
        raise OptionError("clicks", f"must each be x and y, or x, y and a label, not {click!r}.")
    return click[0], click[1], validate_label(click[2]) if len(click) == 3 else 1


def _resolve_background(background: int | str | None, strokes: Scribbles, click_ids: set[int]) -> int:
    if background is None or background in (0, "0"):
        return 0
    stroke_ids = np.unique(strokes.labels[strokes.labels != UNLABELED]).tolist()
    return resolve_background_label(background, click_ids | set(stroke_ids), strokes.colors)
