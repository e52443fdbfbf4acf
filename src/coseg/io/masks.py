"""Encoding masks as palette PNGs, and reading masks in the encodings that other tools produce."""

import colorsys
import io
import os
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from coseg.core.constants import MAX_CLASSES, UNLABELED
from coseg.core.errors import UnreadableError
from coseg.core.types import Array
from coseg.io import decoding

MaskSource = str | os.PathLike[str] | Image.Image | Array

COLOR_ID_OFFSET = 1 << 24
"""`read_mask` gives a color the id `COLOR_ID_OFFSET + 0xRRGGBB`."""
_FIRST_CLASS_COLORS = "ff4d5e 2f9bff ffc531 2fd08a b36bff ff8a33 2fd9e0 ff73c8 a6dc3c 8c8cff"
_GOLDEN_RATIO_HUE_STEP = 0.618034
_VOC_UNLABELED_COLOR = 0xE0E0C0
_WHITE = 0xFFFFFF
_MAX_COLORS = 256
_MAX_COLORS_WITHOUT_EDGE_TEST = 16
_MIN_WHITE_LEVEL = 64
_MIN_EDGE_LEVELS = 4
_MAX_FLAT_EDGE_FRACTION = 0.25
_LOSSY_GRAY_TOLERANCE = 8
"""The largest difference that lossy compression introduces between the channels of a gray pixel."""


def _build_palette() -> Array:
    first_colors = [tuple(bytes.fromhex(color)) for color in _FIRST_CLASS_COLORS.split()]
    # Saturation and value alternate, which separates classes whose hues are close.
    generated_colors = [
        colorsys.hsv_to_rgb(h=i * _GOLDEN_RATIO_HUE_STEP % 1, s=0.8 - i % 3 * 0.15, v=255 - i % 2 * 60)
        for i in range(MAX_CLASSES - len(first_colors))
    ]
    return np.array([(0, 0, 0), *first_colors, *generated_colors, (255, 255, 255)]).astype(np.uint8)


PALETTE = _build_palette()
"""The RGB color of each id, as uint8 of shape (256, 3)."""


def get_css_color(class_id: int) -> str:
    return f"#{PALETTE[class_id].tobytes().hex()}"


def pack_colors(rgb: Array) -> Array:
    """Convert colors of shape (..., 3) to int32 codes 0xRRGGBB of shape (...)."""
    red, green, blue = (rgb[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def encode_mask(ids: Array, palette: Array = PALETTE) -> bytes:
    """Encode an id map as a palette PNG, or as a 16-bit grayscale PNG if an id exceeds 254."""
    if ids.max() < UNLABELED:
        image = Image.fromarray(ids.astype(np.uint8, copy=False))
        image.putpalette(palette.tobytes())
    else:
        image = Image.fromarray(ids.astype(np.uint16, copy=False))
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=zlib.Z_BEST_SPEED, compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def read_id_map(path: Path) -> Array:
    """Read the stored values without interpretation. This is the inverse of `encode_mask`."""
    with decoding.open_image_file(path) as image:
        return np.array(image)


def read_mask(source: MaskSource) -> Array:
    """Read a mask from any tool as integer ids of shape (height, width), after EXIF orientation.

    0 is background, and so are transparent pixels. A black and white mask, even with anti-aliased or JPEG
    edges, yields 0 and 1. In any other 8-bit mask, 255 is `UNLABELED`. Palette indices are ids, unless an
    optimizer generated the palette. Each RGB color has a fixed id; see `COLOR_ID_OFFSET`.

    Raises:
        InputError: `source` is unreadable, or has too many colors to be a mask.
    """
    if isinstance(source, np.ndarray) and source.ndim == 2 and source.size and source.dtype.kind in "buif":
        fits_uint8 = source.dtype != np.uint16 and source.min() >= 0 and source.max() <= 255
        return _normalize_ids(np.rint(source).astype(np.uint8) if fits_uint8 else source)
    if isinstance(source, np.ndarray):
        return _decode_ids(decoding.convert_array_to_image(source), "the array")
    if isinstance(source, Image.Image):
        return _decode_ids(source, "the image")
    with decoding.open_image_file(Path(source)) as stored:
        return _decode_ids(stored, source)


def _decode_ids(stored: Image.Image, source_name: object) -> Array:
    image = decoding.apply_orientation(stored)
    if image.mode == "P" and not _has_optimized_palette(image):
        ids = np.asarray(image)
    elif image.mode != "P" and len(image.getbands()) == 1:
        ids = np.asarray(image.convert("L") if image.mode == "1" else image)
    else:
        ids = _convert_colors_to_ids(np.asarray(image.convert("RGBA")), source_name)
        # A two-color palette reads the same whether black is its first or its second entry.
        if image.mode == "P" and np.asarray(image).max() == 1:
            ids = (ids > 0).astype(np.uint8)
    if stored.format in decoding.JPEG_FORMATS and ids.dtype == np.uint8 and ids.max() > 127:
        return _binarize_levels(ids, _detect_soft_white_level(ids) or 255)
    return _normalize_ids(ids)


def _normalize_ids(ids: Array) -> Array:
    """Convert black and white to 0 and 1, and negative ids to `UNLABELED`. Preserve other ids."""
    if ids.dtype.kind == "f":
        ids = np.rint(ids).astype(np.int32)
    if ids.dtype.kind == "i":
        ids = np.where(ids < 0, UNLABELED, ids.astype(np.int32))
    max_id = int(ids.max())
    if ids.dtype != np.uint8:
        is_binary = max_id in (255, 65535) and np.all((ids == 0) | (ids == max_id))
        is_soft = max_id.bit_length() == 16 and _detect_soft_white_level((ids >> 8).astype(np.uint8))
        return _binarize_levels(ids, max_id) if is_binary or is_soft else ids
    if max_id < _MIN_WHITE_LEVEL:
        return ids
    white_level = 255 if np.all((ids == 0) | (ids == 255)) else _detect_soft_white_level(ids)
    return _binarize_levels(ids, white_level) if white_level else ids


def _binarize_levels(levels: Array, white_level: int) -> Array:
    return (levels > white_level // 2).astype(np.uint8)


def _detect_soft_white_level(levels: Array) -> int:
    """Return the foreground level if uint8 `levels` show a bright shape on black with soft edges; else 0."""
    counts = np.bincount(levels.ravel(), minlength=256)
    white_level = _MIN_WHITE_LEVEL + int(counts[_MIN_WHITE_LEVEL:].argmax())
    dark_level_count = np.count_nonzero(counts[1 : white_level // 2 + 1])
    light_level_count = np.count_nonzero(counts[white_level // 2 + 1 : white_level])
    if min(dark_level_count, light_level_count) < _MIN_EDGE_LEVELS or not counts[white_level]:
        return 0
    if white_level == 255 and counts[255] > counts[1:255].max():
        return white_level
    # A lower level could be the highest of many ids. Ids fill flat areas, whereas edge levels form gradients.
    margin = white_level // 8
    edge_levels = slice(margin, white_level - margin)
    flat_counts = np.bincount(_select_flat_pixels(levels), minlength=256)
    has_gradients = flat_counts[edge_levels].sum() < _MAX_FLAT_EDGE_FRACTION * counts[edge_levels].sum()
    is_brightest_area = flat_counts[white_level] > 0 and not flat_counts[white_level + margin :].any()
    return white_level if counts[0] and has_gradients and is_brightest_area else 0


def _has_optimized_palette(image: Image.Image) -> bool:
    """Whether an optimizer generated the palette, which then uses every index, in an arbitrary order."""
    counts = np.trim_zeros(np.array(image.histogram()), "b")
    rgba = decoding.read_palette_rgba(image)[: len(counts)]
    is_background = (rgba[:, 3] == 0) | ~rgba[:, :3].any(axis=1)
    is_reordered = is_background.any() and not is_background[0]
    is_soft = _is_gray(rgba, _LOSSY_GRAY_TOLERANCE) and _detect_soft_white_level(
        rgba[:, 1][np.asarray(image)]
    )
    return bool(counts.all() and (is_reordered or is_soft))


def _is_gray(rgba: Array, tolerance: int) -> bool:
    red, green, blue = (rgba[..., channel].astype(np.int16) for channel in range(3))
    return bool(max(np.abs(red - green).max(), np.abs(blue - green).max()) <= tolerance)


def _convert_colors_to_ids(rgba: Array, source_name: object) -> Array:
    green, alpha = rgba[..., 1], rgba[..., 3]
    is_opaque = alpha > alpha.max() // 2
    if is_opaque.all() and (
        _is_gray(rgba, 0) or (_is_gray(rgba, _LOSSY_GRAY_TOLERANCE) and _detect_soft_white_level(green))
    ):
        return np.ascontiguousarray(green)
    codes = pack_colors(rgba)
    colors = np.unique(codes[is_opaque])
    color_count = len(colors)
    if not is_opaque.all() and (color_count > _MAX_COLORS or not colors.any() or _WHITE in colors):
        return np.asarray(is_opaque, np.uint8)  # In a cutout or a stencil, the alpha channel is the mask.
    if color_count > _MAX_COLORS:
        cause = f"it has {color_count:,} colors, so it is not a mask, or was saved with lossy compression"
        raise UnreadableError(source_name, cause)
    if (
        color_count > _MAX_COLORS_WITHOUT_EDGE_TEST
        and 2 * len(np.unique(_select_flat_pixels(codes))) < color_count
    ):
        cause = f"its edges are smoothed into {color_count} colors; save it without anti-aliasing"
        raise UnreadableError(source_name, cause)
    ids = np.where(is_opaque & (codes != 0), codes + COLOR_ID_OFFSET, 0)
    ids[codes == _VOC_UNLABELED_COLOR] = UNLABELED
    return ids


def _select_flat_pixels(values: Array) -> Array:
    """Return the value of each uniform 2 x 2 block. The blended pixels along an edge form none."""
    top_left = values[:-1, :-1]
    is_flat = (top_left == values[1:, :-1]) & (top_left == values[:-1, 1:]) & (top_left == values[1:, 1:])
    flat_values: Array = top_left[is_flat]
    return flat_values
