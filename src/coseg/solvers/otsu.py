"""Otsu's threshold for weighted values. Importing scikit-image's would slow down every default run."""

import numpy as np

from coseg.core.types import Array


def compute_otsu_threshold(values: Array, weights: Array | None = None) -> float:
    """Return the threshold that minimizes the within-class variance of N `values` with positive `weights`.

    It lies midway between two values, so that `>` and `>=` select the same ones.
    """
    if len(values) < 2:
        return float(values[0])
    order = np.argsort(values, kind="stable")
    values = values[order].astype(np.float64)
    weights = np.ones(len(values)) if weights is None else weights[order].astype(np.float64)
    lower_weights, total_weight = np.cumsum(weights)[:-1], weights.sum()
    lower_deviations = np.cumsum(weights * (values - weights @ values / total_weight))[:-1]
    split = np.argmax(lower_deviations**2 / (lower_weights * (total_weight - lower_weights)))
    return float(values[split] + values[split + 1]) / 2
