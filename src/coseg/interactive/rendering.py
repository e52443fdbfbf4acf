"""The images that show the result of a cut, and their encoding."""

import io

import cv2
import numpy as np
from PIL import Image

from coseg.core.types import Array, FloatArray, LabelMap, RgbArray

_OVERLAY_OPACITY = 0.4
_JPEG_QUALITY = 92


def find_background_id(mask: LabelMap, label_ids: tuple[int, ...]) -> int:
    """Return 0 if it is in `label_ids`, and otherwise the id that covers most of the image border."""
    if 0 in label_ids:
        return 0
    return int(np.bincount(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])).argmax())


def render_overlay(rgb: RgbArray, mask: LabelMap, palette: Array) -> RgbArray:
    """Tint and outline each nonzero label of `mask` with its `palette` color."""
    colors = np.take(palette, mask, axis=0)
    blended = cv2.addWeighted(rgb, 1 - _OVERLAY_OPACITY, colors, _OVERLAY_OPACITY, 0)
    # The inner half of the gradient is drawn: 1 pixel, plus 1 per 1000 pixels of the image's longer side.
    kernel_side = 3 + max(mask.shape) // 1000 * 2
    boundary = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((kernel_side, kernel_side), np.uint8))
    overlay: Array = cv2.copyTo(colors, cv2.min(boundary, mask), cv2.copyTo(blended, mask, rgb.copy()))
    return overlay


def encode_probabilities(probabilities: FloatArray, background_index: int, suffix: str) -> bytes:
    """Encode all channels as `.npy`, or the foreground probability as a grayscale `.png`."""
    if suffix == ".png":
        return encode_image(np.rint(255 * (1 - probabilities[background_index])).astype(np.uint8), suffix)
    buffer = io.BytesIO()
    np.save(buffer, probabilities)
    return buffer.getvalue()


def encode_image(pixels: Array, suffix: str) -> bytes:
    buffer, image_format = io.BytesIO(), Image.registered_extensions()[suffix]
    Image.fromarray(pixels).save(buffer, image_format, quality=_JPEG_QUALITY, compress_level=1)
    return buffer.getvalue()
