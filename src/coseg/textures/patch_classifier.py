"""A linear classifier of DINOv2 patch tokens."""

from collections.abc import Sequence

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.networks.dinov2 import PATCH_SIDE
from coseg.solvers.ridge import fit_ridge
from coseg.textures.method import TextureParameters
from coseg.textures.samples import SampleImage
from coseg.textures.tiles import CELL_SIDE, average_blocks, pad_to_multiple

BLOCK_DEPTHS = (1 / 3, 1 / 2, 3 / 4)
"""The last blocks are left out: they are more semantic, but localize contours poorly."""
COEFFICIENTS_KEY = "slopes"
INTERCEPTS_KEY = "offsets"
_L2_PENALTY = 0.5

type EncodedImage = tuple[SampleImage, FloatArray]
"""An image and its patch tokens."""


class PatchTrainingSet:
    """Data for a ridge regression from a patch's tokens to the fraction of the patch that each class covers.

    All `groups` have the same total weight, and so have all classes within a group.
    """

    def __init__(self, groups: Sequence[Sequence[EncodedImage]], class_count: int) -> None:
        features, targets, folds, weights = [], [], [], []
        for group in groups:
            coverage = np.concatenate([_compute_coverage(image, class_count) for image, _ in group])
            class_coverage, fold_coverage = coverage[:, :-1], coverage[:, -1]
            labeled_fraction = class_coverage.sum(axis=1)
            is_labeled = labeled_fraction > 0
            group_features = np.concatenate([tokens.reshape(-1, tokens.shape[2]) for _, tokens in group])
            features.append(group_features[is_labeled])
            targets.append(class_coverage[is_labeled] / labeled_fraction[is_labeled, None])
            folds.append(fold_coverage[is_labeled] > labeled_fraction[is_labeled] / 2)
            weights.append((class_coverage[is_labeled] / class_coverage.sum(axis=0)).sum(axis=1))
        self._features, self._targets = np.concatenate(features), np.concatenate(targets)
        self._folds, self._weights = np.concatenate(folds), np.concatenate(weights)
        variances = self._features.var(axis=0).reshape(len(BLOCK_DEPTHS), -1)
        self._block_std = np.sqrt(variances.mean(axis=1) + 1e-6).repeat(variances.shape[1])
        self._features /= self._block_std

    def fit(self, fold: int | None = None) -> dict[str, Array]:
        """Fit the classifier to one `fold`, or to all patches."""
        rows: Array | slice = self._folds == fold if np.any(self._folds == fold) else np.s_[:]
        coefficients, intercepts = fit_ridge(
            self._features[rows], self._targets[rows], self._weights[rows], _L2_PENALTY
        )
        return {COEFFICIENTS_KEY: coefficients / self._block_std[:, None], INTERCEPTS_KEY: intercepts}


def compute_patch_costs(
    parameters: TextureParameters, tokens: FloatArray, shape: tuple[int, ...]
) -> FloatArray:
    """Return the negated class scores, interpolated at the cells of an image of `shape`."""
    scale, offset = CELL_SIDE / PATCH_SIDE, CELL_SIDE / 2 / PATCH_SIDE - 0.5
    cell_to_patch = np.array([[scale, 0, offset], [0, scale, offset]])
    size, flags = (shape[1] // CELL_SIDE, shape[0] // CELL_SIDE), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    scores = tokens @ parameters[COEFFICIENTS_KEY] + parameters[INTERCEPTS_KEY]
    channels = np.ascontiguousarray(scores.transpose(2, 0, 1))
    interpolated: Array = np.stack(
        [
            cv2.warpAffine(channel, cell_to_patch, size, None, flags, cv2.BORDER_REPLICATE)
            for channel in channels
        ]
    )
    return -interpolated


def _compute_coverage(image: SampleImage, class_count: int) -> FloatArray:
    """Return the fraction of each patch in each class and, in a last column, in the second fold."""
    labels = pad_to_multiple(image.labels, PATCH_SIDE)
    folds = pad_to_multiple(image.folds.view(np.uint8), PATCH_SIDE)
    masks = np.concatenate([labels == np.arange(class_count)[:, None, None], folds[None] > 0])
    return average_blocks(masks, PATCH_SIDE).reshape(len(masks), -1).T
