"""Reading scribbles and trimaps in the forms that image editors save."""

import colorsys
import math
import os
from collections.abc import Mapping, Set
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from coseg.core.constants import UNLABELED
from coseg.core.errors import InputError, OptionError, UnreadableError
from coseg.core.types import Array, LabelMap
from coseg.io import decoding
from coseg.io.images import Photo
from coseg.io.masks import MaskSource
from coseg.io.scribble_colors import (
    NOISE_TOLERANCE,
    Color,
    compute_color_distance,
    find_dominant_color,
    find_strokes,
)

_MIN_VISIBLE_LEVEL = 32
"""A gray level from this value is visible, so it may be a paint color rather than an id."""
_MAX_NAMED_COLOR_DISTANCE = 130
"""Large enough for the name "green", which is #008000, to match strokes in #00ff00."""
_TRIMAP_MAX_BLACK = 64
_TRIMAP_MIN_WHITE = 200
_TRIMAP_MIN_ALPHA = 128
_MAX_HARD_BRUSH_LEVELS = 8
_MIN_SOFT_TRANSITION_FRACTION = 0.05
_COMPARISON_PIXELS = 100_000
_HUE_BINS = 24
_MAX_GRAY_SATURATION = 0.15


class Scribbles(NamedTuple):
    """Labeled strokes.

    Attributes:
        labels: uint8 of shape (height, width), with `UNLABELED` outside the strokes.
        colors: The RGB color of each label that has one.
    """

    labels: LabelMap
    colors: Mapping[int, Color]


def read_scribbles(source: MaskSource, image: Photo) -> Scribbles:
    """Read a label image, or colored strokes on a transparent layer, a uniform canvas or a copy of `image`.

    A label image keeps its ids. Colors are numbered from 1 by hue: red, yellow, green, blue, then grays.

    Raises:
        InputError: `source` is unreadable or lossy, differs from `image` in size, or contains no strokes.
    """
    overlay, name = _load_overlay(source, image, "scribbles", allow_jpeg=False)
    if decoding.is_high_bit_depth(overlay):
        raise UnreadableError(name, f"its labels must be integers from 0 to {UNLABELED}")
    scribbles = _decode_palette(overlay, image) or _decode_rgba(
        np.asarray(overlay.convert("RGBA")), image, name
    )
    if scribbles.labels.min() == UNLABELED:
        raise InputError(f"There are no strokes in {name}: it is blank, or identical to the image.")
    return scribbles


def read_trimap(source: MaskSource, image: Photo) -> LabelMap:
    """Read a trimap as 0 for black, 1 for white, and `UNLABELED` for gray or transparent pixels.

    Raises:
        InputError: `source` is unreadable, differs from `image` in size, or has no white pixel.
    """
    overlay, name = _load_overlay(source, image, "trimap", allow_jpeg=True)
    lookup = np.full(256, UNLABELED, np.uint8)
    lookup[: _TRIMAP_MAX_BLACK + 1], lookup[_TRIMAP_MIN_WHITE:] = 0, 1
    trimap: LabelMap = lookup[np.asarray(decoding.convert_to_rgb(overlay).convert("L"))]
    if overlay.has_transparency_data:
        trimap[np.asarray(overlay.convert("RGBA"))[..., 3] < _TRIMAP_MIN_ALPHA] = UNLABELED
    if not np.any(trimap == 1):
        raise InputError(
            f"There is no white in {name}. A trimap is white (255) on the foreground, black (0) on the "
            "background, and gray (128) where the label is unknown."
        )
    return trimap


def resolve_background_label(background: int | str, labels: Set[int], colors: Mapping[int, Color]) -> int:
    """Return the member of `labels` that `background` specifies as an id, a color name or `#rrggbb`."""
    label = int(background) if str(background).isdecimal() else _find_label_by_color(str(background), colors)
    if label is None or label not in labels:
        choices = ", ".join(
            f"{choice} (#{bytes(colors[choice]).hex()})" if choice in colors else str(choice)
            for choice in sorted(labels)
        )
        raise OptionError("background", f"{background} is not among the labels drawn: {choices or 'none'}.")
    return label


def compute_hue_key(color: Color) -> tuple[float, float]:
    """Return a key that sorts by hue with grays last, and then by decreasing brightness."""
    hue, saturation, value = colorsys.rgb_to_hsv(*color)
    hue_bin = round(hue * _HUE_BINS) % _HUE_BINS if saturation > _MAX_GRAY_SATURATION else _HUE_BINS
    return hue_bin, -value


def _find_label_by_color(color_name: str, colors: Mapping[int, Color]) -> int | None:
    try:
        requested_color = ImageColor.getrgb(color_name)[:3]
    except ValueError:
        return None
    distances = {label: math.dist(color, requested_color) for label, color in colors.items()}
    near_labels = (label for label, distance in distances.items() if distance < _MAX_NAMED_COLOR_DISTANCE)
    return min(near_labels, key=distances.__getitem__, default=None)


def _load_overlay(
    source: MaskSource, image: Photo, parameter: str, allow_jpeg: bool
) -> tuple[Image.Image, str]:
    """Return `source` after EXIF orientation, and its name for error messages."""
    if isinstance(source, str | os.PathLike):
        with decoding.open_image_file(Path(source)) as stored:
            if not allow_jpeg and stored.format in decoding.JPEG_FORMATS:
                raise UnreadableError(source, "JPEG changes every pixel, so save the strokes as a PNG")
            stored.load()
            overlay, name = decoding.apply_orientation(stored), str(source)
    elif isinstance(source, Image.Image):
        overlay, name = decoding.apply_orientation(source), "the PIL image"
    elif not isinstance(source, np.ndarray):
        raise OptionError(parameter, f"must be a path, a PIL image or an array, not {type(source).__name__}.")
    elif source.ndim == 2 and source.size and source.dtype.kind in "buif":
        overlay, name = Image.fromarray(source.astype(np.float32)), "the array"
    else:
        overlay, name = decoding.convert_array_to_image(source), "the array"
    if overlay.size != image.size:
        hint = " Is one of them rotated?" if overlay.size == image.size[::-1] else ""
        raise OptionError(
            parameter,
            f"has {overlay.width} x {overlay.height} pixels in {name}, "
            f"but the image is {image.size[0]} x {image.size[1]}.{hint}",
        )
    if decoding.is_high_bit_depth(overlay):
        values = np.asarray(overlay)
        if np.array_equal(values, np.rint(values).clip(0, 255)):
            overlay = Image.fromarray(values.astype(np.uint8))
    return overlay, name


def _decode_palette(overlay: Image.Image, image: Photo) -> Scribbles | None:
    """Use palette indices as labels, unless the palette only compresses a layer, soft strokes or `image`."""
    if overlay.mode != "P":
        return None
    indices, rgba = np.asarray(overlay), decoding.read_palette_rgba(overlay)
    counts = np.array(overlay.histogram())
    used_indices, dominant_index = np.flatnonzero(counts), int(counts.argmax())
    is_transparent = rgba[:, 3] == 0
    is_black_or_white = tuple(rgba[dominant_index, :3]) in ((0, 0, 0), (255, 255, 255))
    # After an optimizer reorders the palette, index 0 is a stroke color and another index is the canvas.
    is_canvas_moved = dominant_index != 0 and (is_transparent[dominant_index] or is_black_or_white)
    is_reordered = is_canvas_moved and counts[0] and not is_transparent[0] and rgba[0, :3].any()
    is_translucent = np.any(rgba[used_indices, 3] % 255)
    if is_reordered or is_translucent or _has_soft_edges(indices) or _is_copy(rgba[indices, :3], image):
        return None
    lookup = np.arange(256, dtype=np.uint8)
    lookup[0] = lookup[is_transparent] = UNLABELED
    labels = [label for label in used_indices.tolist() if lookup[label] != UNLABELED]
    is_grayscale = np.ptp(rgba[used_indices, :3], axis=1).max() == 0
    if not labels or (is_grayscale and 255 in used_indices):
        return None
    return Scribbles(lookup[indices], {label: tuple(rgba[label, :3].tolist()) for label in labels})


def _decode_rgba(rgba: Array, image: Photo, name: str) -> Scribbles:
    rgb, alpha = np.ascontiguousarray(rgba[..., :3]), np.ascontiguousarray(rgba[..., 3])
    red, green, blue = rgb.transpose(2, 0, 1)
    is_copy = alpha.min() > 0 and _is_copy(rgb, image)
    is_layer = alpha.min() < 255 and not is_copy
    if not is_copy and np.array_equal(red, green) and np.array_equal(red, blue):
        gray = np.where(alpha > 0, red, np.uint8(0))
        # On a transparent layer, black and white are paint colors, and only low levels are ids.
        is_label_image = 0 < gray.max() < _MIN_VISIBLE_LEVEL if is_layer else not _has_soft_edges(gray)
        if is_label_image:
            return _decode_label_image(gray)
    background = image.pixels() if is_copy else None
    if not is_copy and not is_layer:
        background = np.broadcast_to(find_dominant_color(rgb[::3, ::3]), rgb.shape)
    if (strokes := find_strokes(rgb, alpha, background)) is None:
        raise UnreadableError(
            name,
            "its strokes cannot be separated from the background. Draw in solid colors, on a transparent "
            "layer or on a copy of the image, and save as PNG",
        )
    color_indices, colors = strokes
    order = sorted(range(len(colors)), key=lambda index: compute_hue_key(colors[index]))
    lookup = np.full(256, UNLABELED, np.uint8)
    lookup[order] = np.arange(1, len(order) + 1)
    return Scribbles(lookup[color_indices], {label: colors[index] for label, index in enumerate(order, 1)})


def _decode_label_image(gray: LabelMap) -> Scribbles:
    """Treat 0 as unlabeled, and 255 too if there are ids. On a white canvas, 0 is a background stroke."""
    counts = np.bincount(gray.ravel(), minlength=256)
    if counts.argmax() == UNLABELED and (counts[1:UNLABELED].any() or not counts[0]):
        return Scribbles(gray, {})
    lookup = np.arange(256, dtype=np.uint8)
    lookup[0] = UNLABELED
    if counts[1:_MIN_VISIBLE_LEVEL].any():
        return Scribbles(lookup[gray], {})
    lookup[UNLABELED] = 1
    levels = np.flatnonzero(counts).tolist()
    return Scribbles(lookup[gray], {int(lookup[level]): (level,) * 3 for level in levels if level})


def _has_soft_edges(levels: LabelMap) -> bool:
    """Whether there are many levels, which form gradients as at the edges of a soft brush."""
    counts = np.bincount(levels.ravel())
    if (level_count := np.count_nonzero(counts)) <= _MAX_HARD_BRUSH_LEVELS:
        return False
    canvas_level = counts.argmax()
    left, right = levels[:, :-1], levels[:, 1:]
    transition_count = np.count_nonzero((left != right) & (left != canvas_level) & (right != canvas_level))
    stroke_area = levels.size - counts[canvas_level]
    return bool(transition_count > max(_MIN_SOFT_TRANSITION_FRACTION * stroke_area, 2 * level_count))


def _is_copy(rgb: Array, image: Photo) -> bool:
    """Whether `rgb` matches `image` at most of the pixels where a uniform canvas would not."""
    stride = int((rgb.shape[0] * rgb.shape[1] / _COMPARISON_PIXELS) ** 0.5) + 1
    overlay, original = rgb[::stride, ::stride], image.pixels()[::stride, ::stride]
    is_informative = compute_color_distance(original, find_dominant_color(overlay)) > NOISE_TOLERANCE
    is_match = compute_color_distance(overlay, original)[is_informative] <= NOISE_TOLERANCE
    return bool(is_match.size and is_match.mean() > 0.5)
