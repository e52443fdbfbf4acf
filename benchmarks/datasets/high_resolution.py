"""Synthetic phone-camera images with pixel-exact masks, made from the datasets' small images.

Plain upscaling would give blurred edges, and files that decode unrealistically fast. Therefore the object and
the background are upscaled separately, receive high-frequency detail, and meet along a perturbed contour.
"""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from benchmarks.datasets.layout import ImageWithMask, read_ground_truth, write_group
from coseg.core.types import Array, Mask
from coseg.io.images import fit_size

_CONTOUR_NOISE = ((48, 3.0), (16, 1.0))
"""The wavelength and the amplitude, in pixels, of each noise field that displaces the contour."""
_DETAIL_WEIGHT = 0.7
_EDGE_WIDTH = 3.0
_JPEG_QUALITY = 93
_EXIF_ROTATE_CLOCKWISE = 6


def upscale_images(paths: Iterable[Path], megapixels: float) -> Iterator[ImageWithMask]:
    rng = np.random.default_rng(0)
    for path in paths:
        rgb, mask = np.asarray(Image.open(path).convert("RGB")), read_ground_truth(path) == 1
        scale = (megapixels * 1e6 / mask.size) ** 0.5
        width, height = size = round(mask.shape[1] * scale), round(mask.shape[0] * scale)
        distance = cv2.resize(
            _compute_signed_distance(mask) * np.float32(scale), size, interpolation=cv2.INTER_CUBIC
        )
        for wavelength, amplitude in _CONTOUR_NOISE:
            noise = rng.normal(0, amplitude, (height // wavelength, width // wavelength)).astype(np.float32)
            distance = distance + cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)
        alpha = np.clip(0.5 + distance / _EDGE_WIDTH, 0, 1)
        foreground, background = (
            cv2.resize(_extrapolate_region(rgb, region), size) for region in (mask, ~mask)
        )
        blended = cv2.blendLinear(foreground, background, alpha, 1 - alpha)
        detailed = cv2.addWeighted(blended, 1, _tile_detail(rgb, size), _DETAIL_WEIGHT, -128 * _DETAIL_WEIGHT)
        yield Image.fromarray(detailed), Image.fromarray((distance > 0).view(np.uint8))


def write_phone_group(directory: Path, pairs: Iterable[ImageWithMask], max_side: int | None = None) -> Path:
    """Write JPEG files as a phone does: a portrait image is stored rotated, with an EXIF orientation."""

    def convert_pair(image: Image.Image, mask: Image.Image) -> ImageWithMask:
        if max_side:
            image = image.resize(fit_size(image.size, max_side), Image.Resampling.LANCZOS, reducing_gap=2)
            mask = mask.resize(image.size, Image.Resampling.NEAREST)
        if image.height > image.width:
            image, exif = image.transpose(Image.Transpose.ROTATE_90), Image.Exif()
            exif[ExifTags.Base.Orientation] = _EXIF_ROTATE_CLOCKWISE
            image.info["exif"] = exif.tobytes()
        return image, mask

    return write_group(directory, (convert_pair(*pair) for pair in pairs), quality=_JPEG_QUALITY)


def _compute_signed_distance(mask: Mask) -> Array:
    """Return the distance from the contour, which is negative outside `mask`."""
    inside, outside = (
        cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 5) for region in (mask, ~mask)
    )
    return cv2.GaussianBlur(np.where(mask, inside - 0.5, 0.5 - outside).clip(-9, 9), (0, 0), 0.7)


def _extrapolate_region(rgb: Array, region: Mask) -> Array:
    """Extend the colors of `region` beyond its contour."""
    interior = cv2.erode(region.view(np.uint8), np.ones((3, 3), np.uint8))
    weights = np.where(interior, 1, 1e-3 * region).astype(np.float32)[..., None]
    total_weights = cv2.GaussianBlur(weights, (0, 0), 1.5)[..., None]
    local_means = cv2.GaussianBlur(rgb * weights, (0, 0), 1.5) / np.maximum(total_weights, 1e-12)
    return np.where(interior[..., None], rgb, local_means).astype(np.uint8)


def _tile_detail(rgb: Array, size: tuple[int, int]) -> Array:
    """Return the high frequencies of `rgb` plus sensor noise, centered on 128 and tiled to `size`."""
    detail = rgb - cv2.GaussianBlur(rgb.astype(np.float32), (0, 0), 2)
    detail = 24 * np.tanh(detail / 24) + np.random.default_rng(0).normal(0, 4, (*rgb.shape[:2], 1))
    width, height = size
    repeats = (math.ceil(height / rgb.shape[0]), math.ceil(width / rgb.shape[1]), 1)
    return np.tile((128 + detail).astype(np.uint8), repeats)[:height, :width]
