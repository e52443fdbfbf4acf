"""Alpha matting: from a binary mask to a cutout with a soft edge and no background color."""

import itertools

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.types import Array, FloatArray, Mask, RgbArray

_TILE_SIZE = 256
_CONTEXT_RADII = 6
"""The distance, in edge radii, within which other pixels affect a pixel's result."""
_MIN_EDGE_RADIUS = 2
_PIXELS_PER_EDGE_RADIUS = 600
_NOISE_CONTRAST = 20.0
_ALPHA_MARGIN = 0.08
"""An alpha within this of 0 or 1 is saturated."""
_UNKNOWN_PIXEL_WEIGHT = 0.002


def compute_edge_radius(shape: tuple[int, ...]) -> int:
    """Return the half-width in pixels of the unknown band around a contour. It grows with the image."""
    return max(_MIN_EDGE_RADIUS, round(max(shape[:2]) / _PIXELS_PER_EDGE_RADIUS))


def get_context_slices(box: Box, radius: int) -> tuple[slice, slice]:
    """Return the rows and columns on which the cutout of `box` depends. They may end past the image."""
    context = Box(*box).pad(_CONTEXT_RADII * radius)
    return context.clip((context.right, context.bottom)).slices


def create_cutout(rgb: RgbArray, mask: Mask, radius: int | None = None) -> Array:
    """Estimate alpha and the foreground color in a band around the contour of `mask`.

    A pixel in the band is modeled as a blend of the local foreground and background colors. Where those
    differ, alpha is the pixel's position between them; elsewhere it is the slightly blurred mask. The
    background's contribution is then removed from the color, after Forte and Pitie (2021).

    Args:
        rgb: uint8, (height, width, 3).
        mask: Boolean, (height, width).
        radius: The half-width of the band. The default is `compute_edge_radius(rgb.shape)`.

    Returns:
        RGBA with straight alpha, uint8, (height, width, 4). Transparent pixels are black, so that the
        background cannot be recovered.
    """
    radius = radius or compute_edge_radius(rgb.shape)
    binary = np.ascontiguousarray(mask).view(np.uint8)
    height, width = binary.shape
    rgba = np.zeros((height, width, 4), np.uint8)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    for y, x in itertools.product(range(0, height, _TILE_SIZE), range(0, width, _TILE_SIZE)):
        tile = Box(x, y, _TILE_SIZE, _TILE_SIZE)
        rows, columns = context = get_context_slices(tile, radius)
        if not binary[context].any():
            continue
        rgba[tile.slices] = cv2.copyTo(
            cv2.cvtColor(rgb[tile.slices], cv2.COLOR_RGB2RGBA), binary[tile.slices]
        )
        if binary[context].all():
            continue
        band = cv2.morphologyEx(binary[context], cv2.MORPH_GRADIENT, disk).view(bool)
        targets = np.zeros_like(band)
        targets[tile.translate(-columns.start, -rows.start).slices] = True
        targets &= band
        if targets.any():
            rgba[context][targets] = _estimate_rgba(
                rgb[context], binary[context].view(bool), band, targets, radius
            )
    return rgba


def _estimate_rgba(rgb: RgbArray, mask: Mask, band: Mask, targets: Mask, radius: int) -> Array:
    """Return the RGBA of the `targets`, a subset of `band`, as (target_count, 4)."""
    pixels = rgb.astype(np.float32)
    foreground, foreground_variance = _estimate_local_color(pixels, mask, band, targets, radius)
    background, background_variance = _estimate_local_color(pixels, ~mask, band, targets, radius)
    colors, contrast = pixels[targets], foreground - background
    signal = np.square(contrast).sum(axis=1)
    color_alpha = np.clip(((colors - background) * contrast).sum(axis=1) / (signal + 1e-3), 0, 1)
    residuals = np.square(colors - background - color_alpha[:, None] * contrast).sum(axis=1)
    noise = _NOISE_CONTRAST**2 + foreground_variance + background_variance + 4 * residuals
    confidence = signal**2 / (signal**2 + noise**2)
    shape_alpha = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), radius / 3)[targets]
    coverage = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), radius / 2)[targets]
    # Far outside the mask, a pixel of the foreground color more likely belongs to the background.
    alpha = np.minimum(confidence * color_alpha + (1 - confidence) * shape_alpha, 6 * coverage)
    alpha = np.clip((alpha - _ALPHA_MARGIN) / (1 - 2 * _ALPHA_MARGIN), 0, 1)[:, None]
    # JPEG blurs chroma across an edge, so a pixel near the contour is pulled toward the local foreground.
    detail = colors - alpha * foreground - (1 - alpha) * background
    unmixed = foreground + alpha * coverage[:, None] ** 2 * detail
    rgba = np.rint(np.clip(np.hstack([unmixed, 255 * alpha]), 0, 255)).astype(np.uint8)
    return np.asarray(rgba * (rgba[:, 3:] > 0))


def _estimate_local_color(
    pixels: FloatArray, side: Mask, band: Mask, targets: Mask, radius: int
) -> tuple[Array, Array]:
    """Return the local mean and variance of the pixels of `side` outside `band`, at the `targets`."""
    # Pixels in the band have a small weight, for structures that are too thin to have any others.
    weights = np.where(band, _UNKNOWN_PIXEL_WEIGHT * side, side).astype(np.float32)
    weighted = pixels * weights[..., None]
    sums, squared_sums, total_weights = (
        _blur_downsampled(values, radius)[targets]
        for values in (weighted, np.einsum("ijk,ijk->ij", weighted, pixels), weights)
    )
    mean = sums / total_weights[:, None]
    return mean, np.maximum(squared_sums / total_weights - np.square(mean).sum(axis=1), 0)


def _blur_downsampled(values: FloatArray, sigma: int) -> Array:
    """Apply a Gaussian blur at a reduced resolution, which is enough for such a smooth result."""
    stride = max(1, sigma // 2)
    height, width = values.shape[:2]
    padded = cv2.copyMakeBorder(values, 0, -height % stride, 0, -width % stride, cv2.BORDER_REFLECT)
    coarse = cv2.resize(padded, None, None, 1 / stride, 1 / stride, cv2.INTER_AREA)
    kernel_size = 2 * ((_CONTEXT_RADII - 2) * sigma // stride) + 1
    coarse = cv2.GaussianBlur(coarse, (kernel_size, kernel_size), sigma / stride)
    return cv2.resize(coarse, padded.shape[1::-1])[:height, :width]
