"""Propagation of a correcting stroke within an existing segmentation, for the default method."""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.constants import UNLABELED
from coseg.core.types import Array, FloatArray, LabelMap, Mask, RgbArray
from coseg.features.deep import PatchFeatures
from coseg.features.palette import Palette
from coseg.interactive.correction.pyramid import PyramidWindow
from coseg.interactive.grids import compute_pixel_box, resample_channels
from coseg.interactive.morphology import (
    compute_bounding_box,
    compute_distance_to,
    compute_signed_distance,
    create_border_mask,
    select_seeded_components,
)
from coseg.interactive.patch_graph import SEED_WEIGHT, PatchGraph
from coseg.interactive.seeded_refiner import SeededRefiner

# Label weights for `PatchGraph`.
_MASK_WEIGHT = 0.015
_COLOR_MISMATCH_WEIGHT = 0.5
_DISTANCE_WEIGHT = 0.35
"""The existing label's weight at one stroke length from the stroke, so that a short stroke changes little."""

_MIN_PROBABILITY = 0.3
_NEW_OBJECT_DISTANCE_PATCHES = 2.5
"""A stroke at least this far from the target indicates a whole object instead of a missing part."""
_MARGIN_PATCHES = 1.5
_COLOR_SIGMA = 10.0

_LOGIT_PER_PATCH = 4.0
_LEAKAGE_PATCHES = 0.5
"""How far an object's features extend beyond its boundary."""
_DISTANCE_RANGE_PATCHES = (-4.0, 0.7)
"""The signed distances at which the logits saturate."""
_COLOR_MISMATCH_LOGIT = 4.0
_FIXED_LOGIT = 50.0
_DISTANCE_LOGIT = 3.5
"""Subtracted per clearance of distance from the stroke, beyond `_UNPENALIZED_CLEARANCES`."""
_UNPENALIZED_CLEARANCES = 0.7

# A uniform area has a sharp boundary if it barely grows between these two color tolerances.
_STRICT_COLOR_TOLERANCE = 25.0
_LOOSE_COLOR_TOLERANCE = 60.0
_MIN_STRICT_AREA_FRACTION = 0.9
_MAX_INTERIOR_DISTANCE_RATIO = 4.0
"""A stroke is well inside an area if no pixel is more than this many times farther from its boundary."""
_MIN_UNIFORM_COVERAGE = 0.25


class PixelRole(IntEnum):
    """The relation of a pixel to the stroke that is being applied."""

    FREE = 0
    """The stroke may relabel it."""
    TARGET = 1
    """It already has the stroke's label."""
    LOCKED = 2
    """It has another label, and keeps it."""
    STROKE = 3
    PINNED = 4
    """It is free, but an earlier stroke gave it another label."""


class PatchPropagation(NamedTuple):
    patches: Mask
    """The patches that have the stroke's label afterwards."""
    color_mismatch: FloatArray
    box: Box
    """The pixels that may change."""
    clearance: float
    """The stroke's maximum distance from the target, in pixels. It limits a stroke that runs along the
    target's boundary to a small adjustment, instead of adding the whole adjacent part."""


class StrokePropagator:
    """Propagates a stroke over DINOv2 patches against the existing mask, then refines it by a graph cut."""

    def __init__(self, patches: PatchFeatures, rgb: RgbArray, view: Box) -> None:
        self._graph, self._palette, self._view = PatchGraph(patches), Palette.from_image(rgb), view
        self._patch_side = (view.area / self._graph.saliency.size) ** 0.5

    def propagate_stroke(self, roles: LabelMap, is_click: bool) -> PatchPropagation:
        """Find the patches that the stroke relabels. `roles` has the shape of the constructor's `rgb`."""
        graph, view = self._graph, self._view
        free, target, locked, stroke, pinned = (self._pool_patches(roles == role) for role in PixelRole)
        is_stroke, is_target = stroke > 0, target >= 0.5
        color_mismatch = self._compute_color_mismatch(roles)
        negative = locked + SEED_WEIGHT * pinned
        negative += _COLOR_MISMATCH_WEIGHT * self._pool_patches(color_mismatch) ** 2
        distance = compute_distance_to(is_stroke)
        if is_target.any() and distance[is_target].min() < _NEW_OBJECT_DISTANCE_PATCHES:
            length = np.inf if is_click else np.hypot(*compute_bounding_box(is_stroke).size) + 1
            negative += free * (_MASK_WEIGHT + _DISTANCE_WEIGHT * (distance / length) ** 2)
            positive = SEED_WEIGHT * stroke + _MASK_WEIGHT * target
            weights = np.array([negative * ~is_stroke, positive], np.float32)
            is_probable = graph.propagate_labels(weights)[1] >= _MIN_PROBABILITY
            selected = (graph.predict_labels(weights, 0) == 1) & is_probable
        else:
            background_prior = create_border_mask(graph.shape) + (1 - graph.saliency) ** 4
            negative += _MASK_WEIGHT * (0.3 + 0.7 * background_prior)
            weights = np.array([negative * ~is_stroke, SEED_WEIGHT * stroke], np.float32)
            selected = graph.predict_labels(weights, 0) == 1
        selected |= self._pool_patches(self._find_uniform_area(roles)) > _MIN_UNIFORM_COVERAGE
        added = select_seeded_components(selected & ~is_target, is_stroke)
        margin = int(_MARGIN_PATCHES * self._patch_side) + 1
        box = compute_pixel_box(added, view.size).pad(margin).translate(view.x, view.y).intersect(view)
        max_distance = float(compute_distance_to(roles == PixelRole.TARGET)[roles == PixelRole.STROKE].max())
        clearance = np.inf if is_click else max_distance * view.width / roles.shape[1]
        return PatchPropagation(added | is_target, color_mismatch, box, clearance)

    def refine_mask(
        self, propagation: PatchPropagation, window: PyramidWindow, rgb: RgbArray, roles: LabelMap
    ) -> Mask:
        """Return the cells of `window` that have the stroke's label afterwards."""
        coverage, color_mismatch = (
            resample_channels(channel[None].astype(np.float32), self._view, window.box, window.shape)[0]
            for channel in (propagation.patches, propagation.color_mismatch)
        )
        distance = compute_signed_distance(coverage > 0.5) * (window.stride / self._patch_side)
        logits: FloatArray = _LOGIT_PER_PATCH * (distance - _LEAKAGE_PATCHES).clip(*_DISTANCE_RANGE_PATCHES)
        logits -= _COLOR_MISMATCH_LOGIT * color_mismatch**2
        clearances = compute_distance_to(roles == PixelRole.STROKE) * (window.stride / propagation.clearance)
        logits -= _DISTANCE_LOGIT * (clearances - _UNPENALIZED_CLEARANCES).clip(0, 10)
        logits[roles == PixelRole.TARGET], logits[roles == PixelRole.LOCKED] = _FIXED_LOGIT, -_FIXED_LOGIT
        seeds = np.where(roles == PixelRole.STROKE, np.uint8(1), np.uint8(UNLABELED))
        labels, _ = SeededRefiner(rgb).solve(
            np.stack([-logits, logits]) / 2, seeds, np.zeros(window.shape, bool), 0
        )
        return labels.view(bool)

    def _compute_color_mismatch(self, roles: LabelMap) -> FloatArray:
        """Return values near 1 for free pixels whose color is common, but absent under the stroke.

        Deep features leak far into a uniform background, where only color separates it from the object.
        """
        indices, similarity = self._palette.indices, self._palette.compute_similarity(_COLOR_SIGMA)
        free_density, stroke_density = (
            similarity @ np.bincount(colors, minlength=len(similarity)) / max(1, len(colors))
            for colors in (indices[roles == PixelRole.FREE], indices[roles == PixelRole.STROKE])
        )
        mismatch_by_color = free_density / (free_density + 0.1 + 5 * stroke_density)
        mismatch: FloatArray = mismatch_by_color[indices] * (roles == PixelRole.FREE)
        return mismatch

    def _find_uniform_area(self, roles: LabelMap) -> Mask:
        """Return the area of one color around the stroke, if it has a sharp boundary on all sides.

        The stroke must be well inside it. A stroke at its edge is on another object of the same color, such
        as a white tail against the sky.
        """
        colors, indices = self._palette.colors, self._palette.indices
        is_stroke, is_free = roles == PixelRole.STROKE, roles == PixelRole.FREE
        differences = np.linalg.norm(colors - np.median(colors[indices[is_stroke]], axis=0), axis=1)[indices]
        strict, loose = (
            select_seeded_components(is_free & (differences < tolerance), is_stroke)
            for tolerance in (_STRICT_COLOR_TOLERANCE, _LOOSE_COLOR_TOLERANCE)
        )
        distance = compute_distance_to(~strict)
        is_well_inside = _MAX_INTERIOR_DISTANCE_RATIO * distance[is_stroke].max() >= distance.max()
        is_sharp = np.count_nonzero(strict) > _MIN_STRICT_AREA_FRACTION * np.count_nonzero(loose)
        return strict & bool(is_well_inside and is_sharp)

    def _pool_patches(self, values: Array) -> FloatArray:
        means: Array = cv2.resize(
            values.astype(np.float32), self._graph.shape[::-1], interpolation=cv2.INTER_AREA
        )
        return means
