"""Adaptive feature weights (equation 7)."""

from itertools import combinations

import numpy as np

from coseg.core.types import Array

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-6


def fit_feature_weights(similarities: Array, variance_penalty: float = 100.0) -> Array:
    """Maximize the mean of the weighted similarities minus `variance_penalty` times their variance.

    This is equation 7 of Li, Zhang and Tao (2016), with means in both terms. It is quadratic along any line,
    so two features have a closed form. More are solved by exchanging weight between each pair in turn. The
    paper suggests fixing the ratio of the other weights instead, which can stall once one of them is 0.

    Args:
        similarities: (feature_count, pair_count), between pairs of targets.
        variance_penalty: The paper's lambda.

    Returns:
        (feature_count,) non-negative weights that sum to 1.
    """
    feature_count = len(similarities)
    weights = np.full(feature_count, 1 / feature_count)
    if not similarities.size:
        return weights
    means, covariance = similarities.mean(1), np.atleast_2d(np.cov(similarities, bias=True))
    identity = np.eye(feature_count)
    for _ in range(_MAX_ITERATIONS):
        previous = weights.copy()
        for i, j in combinations(range(feature_count), 2):
            direction = identity[i] - identity[j]
            gradient = direction @ (means - 2 * variance_penalty * covariance @ weights)
            curvature = 2 * variance_penalty * direction @ covariance @ direction
            weights += direction * np.clip(gradient / max(curvature, 1e-9), -weights[i], weights[j])
        if np.abs(weights - previous).max() < _TOLERANCE:
            break
    return weights
