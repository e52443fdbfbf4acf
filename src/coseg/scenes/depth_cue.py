"""A learned depth model: linear regression from deep features to log depth.

The geometry of `depth.py` fails where an object's base is occluded or outside the image, with different
errors in each image. A regression on that geometry's depths for the training masks keeps their consistent
part. It needs no measured depth.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, LabelMap
from coseg.io.images import fit_size
from coseg.scenes.depth import DEPTH_MAP_SIDE, estimate_depth
from coseg.scenes.grammar import Grammar
from coseg.solvers.ridge import solve_ridge

_MIN_IMAGES = 6
_MIN_LABELED_FRACTION = 0.5
_MAX_PATCHES = 50_000
_L2_PENALTY = 1.0
_WALL_AND_CEILING_WEIGHT = 0.2
"""Their base is rarely visible, so their geometric depths are less reliable."""
_MAX_NOISE_AREA = 10
# A depth cue is stored as a square of int8 values.
_STORED_SIDE = 40
_LEVELS_PER_LOG_DEPTH = 64


@dataclass(frozen=True, eq=False)
class DepthExample:
    """A downscaled training mask, and the features of a random subset of the image's patches."""

    mask: LabelMap
    grid_shape: tuple[int, ...]
    patch_indices: Array
    features: Array

    @classmethod
    def from_mask(
        cls, mask: LabelMap, grid_shape: tuple[int, ...], indices: Array, features: Array
    ) -> DepthExample:
        size = fit_size((mask.shape[1], mask.shape[0]), DEPTH_MAP_SIDE)
        downscaled: Array = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return cls(downscaled, grid_shape, indices, features)

    def pool_patches(self, values: Array) -> Array:
        means = cv2.resize(values.astype(np.float32), self.grid_shape[::-1], interpolation=cv2.INTER_AREA)
        return means.ravel()[self.patch_indices]


def fit_depth_regression(
    examples: Sequence[DepthExample], names: Sequence[str], grammar: Grammar
) -> FloatArray | None:
    """Return coefficients for log depth up to a constant per image, or `None` if there are too few labels."""
    examples = [example for example in examples if np.mean(example.mask > 0) > _MIN_LABELED_FRACTION]
    if len(examples) < _MIN_IMAGES:
        return None
    is_wall_or_ceiling = [grammar.is_wall_or_ceiling(name) for name in names]
    class_weights = np.append(0, np.where(is_wall_or_ceiling, _WALL_AND_CEILING_WEIGHT, 1))
    patch_count, embedding_dim = math.ceil(_MAX_PATCHES / len(examples)), examples[0].features.shape[1]
    scatter = np.zeros((embedding_dim + 1, embedding_dim + 1), np.float32)
    for example in examples:
        log_depths = example.pool_patches(
            np.log(estimate_depth(*_label_regions(example.mask, names), grammar))
        )
        weights = example.pool_patches(class_weights[example.mask])[:patch_count, None] + np.float32(1e-6)
        rows = np.column_stack([example.features[:patch_count], log_depths[:patch_count]])
        rows = (rows - (weights * rows).sum(axis=0) / weights.sum()) * np.sqrt(weights)
        scatter += rows.T @ rows
    return solve_ridge(scatter[:-1, :-1], scatter[:-1, -1], _L2_PENALTY)


def encode_depth_cue(log_depths: FloatArray) -> bytes:
    square: Array = cv2.resize(log_depths - log_depths.mean(), (_STORED_SIDE, _STORED_SIDE))
    return bytes(np.rint(_LEVELS_PER_LOG_DEPTH * square).clip(-127, 127).astype(np.int8))


def decode_depth_cue(encoded: bytes, shape: tuple[int, ...]) -> FloatArray:
    square = np.frombuffer(encoded, np.int8).reshape(_STORED_SIDE, _STORED_SIDE)
    log_depths: Array = cv2.resize(square / np.float32(_LEVELS_PER_LOG_DEPTH), shape[::-1])
    return log_depths


def _label_regions(mask: LabelMap, names: Sequence[str]) -> tuple[Array, dict[int, str]]:
    """Return a map of connected regions, and their class names.

    Unlabeled pixels and tiny components join the nearest region, or they would separate touching objects.
    """
    regions, labels = np.zeros(mask.shape, np.int32), dict[int, str]()
    for class_id in np.unique(mask[mask > 0]).tolist():
        _, components, stats, _ = cv2.connectedComponentsWithStats((mask == class_id).view(np.uint8))
        for component in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] > _MAX_NOISE_AREA) + 1:
            labels[len(labels) + 1] = names[class_id - 1]
            regions[components == component] = len(labels)
    gaps = (regions == 0).view(np.uint8)
    _, nearest = cv2.distanceTransformWithLabels(gaps, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.append(0, regions[regions > 0])[nearest], labels
