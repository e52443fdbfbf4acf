"""Detecting the stroke colors in an image, and the pixels that each of them covers.

A soft brush leaves blended pixels around each stroke. Colors are therefore sampled along the medial axis of
the strokes, and a pixel belongs to a color whose coverage of it is at least one half.
"""

from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import Array, LabelMap
from coseg.io.masks import pack_colors

Color = tuple[int, ...]

NOISE_TOLERANCE = 10
"""Two decoders of one JPEG can differ by this many levels."""
_MIN_STROKE_CONTRAST = 24
_SAME_COLOR_TOLERANCE = 16
_MAX_BLEND_RESIDUAL = 40
_MIN_COVERAGE = 0.5
_MAX_COVERAGE = 1.25
_MIN_OPACITY = 0.15
_MIN_OPACITY_SAMPLES = 20
# An image is unrelated to its background if many pixels changed, and few of those are in flat areas.
_MAX_CHANGED_FRACTION = 0.3
_MIN_FLAT_FRACTION = 0.3
_MAX_UNEXPLAINED_FRACTION = 0.2
# The largest mixture where two strokes cross: a pixel count plus a fraction of their component.
_CROSSING_PIXELS = 8
_CROSSING_FRACTION = 0.1
_CONTRAST_WEIGHT_EXPONENT = 4
_MAX_CANDIDATE_COLORS = 4 * UNLABELED
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


def compute_color_distance(first: Array, second: Array) -> Array:
    """Return the Chebyshev distance between colors of shape (..., 3). Unsigned dtypes do not overflow."""
    differences = np.maximum(first, second) - np.minimum(first, second)
    distances: Array = np.maximum(np.maximum(differences[..., 0], differences[..., 1]), differences[..., 2])
    return distances


def find_dominant_color(colors: Array, weights: Array | None = None) -> Array:
    """Return the weighted mode of colors of shape (..., 3)."""
    rows = colors.reshape(-1, 3)
    _, first_indices, color_indices = np.unique(pack_colors(rows), return_index=True, return_inverse=True)
    color: Array = rows[first_indices[np.bincount(color_indices, weights).argmax()]]
    return color


class _StrokePixels(NamedTuple):
    """Arrays with one row per painted pixel.

    Attributes:
        colors: The stroke color, corrected for opacity.
        background: The color under the stroke; `None` for a transparent layer.
        component_ids: The connected component.
        is_medial: Whether the pixel is on the medial axis.
        is_solid: Whether all its neighbors, or all of its component, have exactly its color.
    """

    colors: Array
    background: Array | None
    component_ids: Array
    is_medial: Array
    is_solid: Array

    def fit_blend(self, color: Array) -> tuple[Array, Array]:
        """Model each pixel as `color` over the background. Return the coverage and the residual."""
        if self.background is None:
            return np.ones(len(self.colors)), compute_color_distance(self.colors, color)
        full_change, change = color - self.background, self.colors - self.background
        projection = (change * full_change).sum(axis=1) / ((full_change * full_change).sum(axis=1) + 1)
        coverage = projection.clip(0, _MAX_COVERAGE)
        return coverage, compute_color_distance(change, coverage[:, None] * full_change)


def find_strokes(rgb: Array, alpha: Array, background: Array | None) -> tuple[LabelMap, list[Color]] | None:
    """Separate the strokes in an image by color.

    Args:
        rgb: The image with strokes, as uint8 of shape (height, width, 3).
        alpha: Its alpha channel, as uint8 of shape (height, width).
        background: The image without strokes, or `None` for a transparent layer.

    Returns:
        Each pixel's index into the colors, or `UNLABELED`, and the colors. `None` if the differences from
        `background` are not strokes.
    """
    if background is None:
        is_painted = _threshold_alpha(alpha)
    else:
        is_painted = compute_color_distance(rgb, background) > NOISE_TOLERANCE
    pixels = _collect_stroke_pixels(rgb, background, is_painted)
    if pixels is None or (colors := _extract_colors(pixels)) is None:
        return None
    labels = np.full(len(pixels.colors), UNLABELED, np.uint8)
    min_residuals = np.full(len(pixels.colors), float(_MAX_BLEND_RESIDUAL))
    for index, color in enumerate(colors):
        coverage, residuals = pixels.fit_blend(color)
        # Pale red is also a partial coverage of red, so a direct color match outranks any blend.
        residuals = np.minimum(
            residuals, compute_color_distance(pixels.colors, color) - _SAME_COLOR_TOLERANCE
        )
        is_better = (coverage >= _MIN_COVERAGE) & (residuals < min_residuals)
        labels[is_better], min_residuals[is_better] = index, residuals[is_better]
    label_map = np.full(alpha.shape, UNLABELED, np.uint8)
    label_map[is_painted] = labels
    return label_map, [tuple(color.astype(int).tolist()) for color in colors]


def _threshold_alpha(alpha: Array) -> Array:
    """Select the pixels with at least `_MIN_COVERAGE` of the maximum alpha of their component."""
    is_painted = alpha > NOISE_TOLERANCE
    component_count, component_map = cv2.connectedComponents(is_painted.view(np.uint8))
    component_ids: Array = component_map[is_painted]
    max_alphas = np.zeros(component_count)
    np.maximum.at(max_alphas, component_ids, alpha[is_painted])
    is_painted[is_painted] = alpha[is_painted] >= _MIN_COVERAGE * max_alphas[component_ids]
    return is_painted


def _collect_stroke_pixels(rgb: Array, background: Array | None, is_painted: Array) -> _StrokePixels | None:
    is_flat = (cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, _NEIGHBORHOOD)[is_painted] == 0).all(axis=1)
    if is_painted.mean() > _MAX_CHANGED_FRACTION and is_flat.mean() < _MIN_FLAT_FRACTION:
        return None
    component_count, component_map = cv2.connectedComponents(is_painted.view(np.uint8))
    component_ids: Array = component_map[is_painted]
    distances = cv2.distanceTransform(is_painted.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    is_medial = (distances >= cv2.dilate(distances, _NEIGHBORHOOD) - 0.5)[is_painted]
    colors, codes = rgb[is_painted].astype(np.float32), pack_colors(rgb[is_painted])
    sample_codes = np.zeros(component_count, codes.dtype)
    sample_codes[component_ids] = codes
    is_uniform_component = np.bincount(component_ids, codes != sample_codes[component_ids]) == 0
    is_solid = is_flat | is_uniform_component[component_ids]
    if background is None:
        return _StrokePixels(colors, None, component_ids, is_medial, is_solid)
    background = background[is_painted].astype(np.float32)
    opacity = _estimate_opacity(colors[is_medial], background[is_medial], component_ids[is_medial])
    if opacity < _MIN_OPACITY:
        return None
    has_contrast = compute_color_distance(colors, background) > _MIN_STROKE_CONTRAST
    colors = np.rint(background + (colors - background) / opacity).clip(0, 255)
    return _StrokePixels(colors, background, component_ids, is_medial & has_contrast, is_solid & has_contrast)


def _estimate_opacity(colors: Array, background: Array, component_ids: Array) -> float:
    """Return 1 minus the fraction of the background's variation that remains visible within the strokes."""
    order = np.argsort(component_ids, kind="stable")
    color_steps, background_steps = np.diff(colors[order], axis=0), np.diff(background[order], axis=0)
    is_sample = (np.abs(background_steps) > NOISE_TOLERANCE) & (np.diff(component_ids[order]) == 0)[:, None]
    if is_sample.sum() <= _MIN_OPACITY_SAMPLES:
        return 1.0
    return min(1.0, 1 - float(np.median(color_steps[is_sample] / background_steps[is_sample])))


def _extract_colors(pixels: _StrokePixels) -> list[Array] | None:
    """Repeatedly take the dominant color of the remaining pixels, solid pixels first."""
    is_remaining = pixels.is_medial | pixels.is_solid
    component_sizes = np.bincount(pixels.component_ids, is_remaining)
    max_crossing_sizes = np.minimum(
        component_sizes / 2, _CROSSING_PIXELS + _CROSSING_FRACTION * component_sizes
    )
    weights = np.ones(len(is_remaining))
    if pixels.background is not None:
        weights = compute_color_distance(pixels.colors, pixels.background) ** _CONTRAST_WEIGHT_EXPONENT
    colors: list[Array] = []
    unexplained_count = 0
    for _ in range(_MAX_CANDIDATE_COLORS):
        if not is_remaining.any():
            is_explained = unexplained_count <= _MAX_UNEXPLAINED_FRACTION * component_sizes.sum()
            return colors if is_explained and len(colors) < UNLABELED else None
        is_solid = is_remaining & pixels.is_solid
        is_candidate = is_solid if is_solid.any() else is_remaining
        color = find_dominant_color(pixels.colors[is_candidate], weights[is_candidate])
        is_same = compute_color_distance(pixels.colors, color) <= _SAME_COLOR_TOLERANCE
        is_blend = (pixels.fit_blend(color)[1] <= _MAX_BLEND_RESIDUAL) & ~pixels.is_solid
        is_matched = is_remaining & (is_same | is_blend)
        is_remaining &= ~is_matched
        matched_counts = np.bincount(pixels.component_ids[is_matched], minlength=len(component_sizes))
        if is_solid.any() or np.any(matched_counts > max_crossing_sizes):
            colors.append(color)
        else:
            unexplained_count += int(matched_counts.sum())
    return None
