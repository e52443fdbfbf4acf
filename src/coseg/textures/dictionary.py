"""The texton dictionary of each class, and the distances from an image's responses to it."""

from collections.abc import Sequence

import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import Array, FloatArray, RgbArray
from coseg.io.model_files import get_validated_array
from coseg.solvers.kmeans import fit_kmeans
from coseg.textures.method import TextureParameters
from coseg.textures.responses import COLOR, FILTERS, NEIGHBORHOODS, compute_responses
from coseg.textures.samples import TextureSamples
from coseg.textures.tiles import CELL_SIDE, average_blocks

_TEXTONS_PER_FOLD = 16
_POINTS_PER_CLASS = 4000
_KMEANS_ITERATIONS = 6
_RESPONSE_STRIDE = 2
_NOISE_FLOORS = {FILTERS: 0.003, NEIGHBORHOODS: 0.01, COLOR: 0.03}
"""Squared distances below these values do not discriminate between classes."""
_WHITENING_SHRINKAGE = 0.003
_BATCH_SIZE = 4096


def fit_textons(samples: TextureSamples, feature_names: Sequence[str]) -> dict[str, Array]:
    """Return `FEATURE.basis`, and `FEATURE.textons` of shape (classes, folds, textons, dimensions)."""
    images, rng = samples.labeled_tiles or samples.class_crops, np.random.default_rng(0)
    areas = sum(np.bincount(image.labels.ravel(), minlength=UNLABELED + 1) for image in images)
    probabilities = _POINTS_PER_CLASS / np.maximum(areas, 1)
    probabilities[UNLABELED] = 0
    sampled = []
    for image in images:
        indices = np.flatnonzero(rng.random(image.labels.shape) < probabilities[image.labels])
        columns = (image.labels.ravel(), image.folds.ravel(), *compute_responses(image.rgb, feature_names, 1))
        sampled.append([column[indices] for column in columns])
    labels, folds, *responses = (np.concatenate(parts) for parts in zip(*sampled, strict=True))
    class_masks = [labels == label for label in range(len(samples.names))]
    parameters: dict[str, Array] = {}
    for name, points in zip(feature_names, responses, strict=True):
        basis = _fit_half_whitening(points) if name == FILTERS else np.eye(points.shape[1], dtype=np.float32)
        textons = [_cluster_folds(points[mask] @ basis, folds[mask]) for mask in class_masks]
        parameters |= {f"{name}.basis": basis, f"{name}.textons": np.array(textons)}
    return parameters


def validate_textons(parameters: TextureParameters, feature_names: Sequence[str], class_count: int) -> None:
    blank = np.zeros((CELL_SIDE, CELL_SIDE, 3), np.uint8)
    for name, points in zip(feature_names, compute_responses(blank, feature_names, 1), strict=True):
        dimensions = points.shape[1]
        get_validated_array(parameters, f"{name}.basis", "f", dimensions, dimensions)
        get_validated_array(parameters, f"{name}.textons", "f", class_count, 2, _TEXTONS_PER_FOLD, dimensions)


def compute_texton_costs(
    parameters: TextureParameters, feature_names: Sequence[str], rgb: RgbArray, fold: int | slice = np.s_[:]
) -> FloatArray:
    """Return each cell's mean log distance to each class's nearest texton, from one `fold` or from both.

    The sides of `rgb` are multiples of `CELL_SIDE`. The shape is (features, classes, rows, columns).
    """
    costs = []
    responses = compute_responses(rgb, feature_names, _RESPONSE_STRIDE)
    for name, points in zip(feature_names, responses, strict=True):
        basis, textons = parameters[f"{name}.basis"], parameters[f"{name}.textons"][:, fold]
        squared_distances = _compute_min_squared_distances(points @ basis, textons)
        log_distances = np.log(squared_distances + np.float32(_NOISE_FLOORS[name])) / 2
        grid = log_distances.reshape(len(textons), rgb.shape[0] // _RESPONSE_STRIDE, -1)
        costs.append(average_blocks(grid, CELL_SIDE // _RESPONSE_STRIDE))
    return np.stack(costs)


def _cluster_folds(points: FloatArray, folds: Array) -> list[FloatArray]:
    subsets = (points[folds == fold] if np.any(folds == fold) else points for fold in (False, True))
    shape = (_TEXTONS_PER_FOLD, points.shape[1])
    return [np.resize(fit_kmeans(subset, _TEXTONS_PER_FOLD, _KMEANS_ITERATIONS), shape) for subset in subsets]


def _fit_half_whitening(points: FloatArray) -> FloatArray:
    """The filters are correlated; without whitening, their common component would dominate the distances."""
    variances, axes = np.linalg.eigh(np.cov(points.T))
    variances = variances.clip(0) + _WHITENING_SHRINKAGE * variances.mean() + 1e-6
    scales = variances**-0.25
    basis: FloatArray = (axes * scales / np.sqrt(variances @ scales**2)).astype(np.float32)
    return basis


def _compute_min_squared_distances(points: FloatArray, textons: FloatArray) -> FloatArray:
    """Return the squared distance to each class's nearest texton, with shape (classes, points)."""
    centers = textons.reshape(-1, points.shape[1])
    squared_norms, scaled_centers = np.square(centers).sum(axis=1, keepdims=True), -2 * centers
    minima = np.empty((len(textons), len(points)), np.float32)
    for start in range(0, len(points), _BATCH_SIZE):
        batch = np.s_[start : start + _BATCH_SIZE]
        distances = scaled_centers @ points[batch].T
        distances += squared_norms
        minima[:, batch] = distances.reshape(len(textons), -1, distances.shape[1]).min(axis=1)
    minima += np.einsum("nd,nd->n", points, points)
    return minima.clip(0)
