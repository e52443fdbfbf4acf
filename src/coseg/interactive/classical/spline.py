"""Spline regression."""

import numpy as np

from coseg.core.types import Array, FloatArray, LabelMap, RgbArray
from coseg.interactive.classical.seeded import SeededMethod, sample_features
from coseg.solvers.kmeans import compute_squared_distances, fit_kmeans

_SMOOTHING = 1e-3
_BATCH_SIZE = 4096
_FEATURE_DIM = 5
"""Red, green, blue, row and column."""


class SplineRegression(SeededMethod):
    """Fit one spline of color and position to the seeds (Xiang, Nie, Zhang and Zhang, 2009).

    The spline is an affine function plus the Green's function -r at `center_count` k-means centers of each
    label's seeds. Each pixel is classified independently, so the method is fast and its masks are noisy.
    """

    center_count = 32

    def compute_scores(self, seeds: LabelMap, label_count: int) -> FloatArray:
        return compute_spline_scores(self.rgb, seeds, label_count, self.center_count)


def compute_spline_scores(rgb: RgbArray, seeds: LabelMap, label_count: int, center_count: int) -> FloatArray:
    height, width = seeds.shape
    positions = np.indices((height, width), np.float32).transpose(1, 2, 0) / np.float32(max(height, width))
    features = np.concatenate([rgb / np.float32(255), positions], axis=2)
    seeded_labels = [label for label in range(label_count) if np.any(seeds == label)]
    label_centers = [
        fit_kmeans(sample_features(features, seeds == label), center_count, iterations=10)
        for label in seeded_labels
    ]
    centers = np.concatenate(label_centers)
    targets = np.eye(label_count)[np.repeat(seeded_labels, list(map(len, label_centers)))]

    def evaluate_basis(points: Array) -> Array:
        distances = np.sqrt(compute_squared_distances(points, centers))
        return np.hstack([-distances, points, np.ones_like(points[:, :1])])

    affine_dim = _FEATURE_DIM + 1
    interpolation_rows = evaluate_basis(centers.astype(np.float64))
    constraint_rows = np.hstack([interpolation_rows[:, len(centers) :].T, np.zeros((affine_dim, affine_dim))])
    # The negative entries penalize the linear coefficients, which few seeds or a gray image do not determine.
    penalties = np.diag([_SMOOTHING] * len(centers) + [-_SMOOTHING] * _FEATURE_DIM + [0])
    matrix = np.vstack([interpolation_rows, constraint_rows]) + penalties
    right_side = np.vstack([targets, np.zeros((affine_dim, label_count))])
    coefficients = np.linalg.solve(matrix, right_side).astype(np.float32)
    points = features.reshape(-1, _FEATURE_DIM)
    batches = (points[start : start + _BATCH_SIZE] for start in range(0, len(points), _BATCH_SIZE))
    scores = np.hstack([coefficients.T @ evaluate_basis(batch).T for batch in batches])
    return scores.reshape(label_count, height, width)
