"""Ridge regression, in primal and dual form."""

import numpy as np

from coseg.core.types import Array, FloatArray


def fit_ridge(
    features: FloatArray, targets: Array, sample_weight: Array, l2_penalty: float
) -> tuple[FloatArray, FloatArray]:
    """Minimize the weighted mean squared error plus `l2_penalty` times the sum of squared coefficients.

    Args:
        features: N x D.
        targets: N x T.
        sample_weight: N non-negative weights. Only their ratios matter.
        l2_penalty: Applies to the coefficients, not to the intercepts.

    Returns:
        The D x T coefficients and the T intercepts.
    """
    weights = (sample_weight / sample_weight.sum()).astype(np.float32)
    row_scales = np.sqrt(weights)[:, None]
    targets = targets.astype(np.float32)
    mean = weights @ features
    scaled = (features - mean) * row_scales
    coefficients = solve_ridge(scaled.T @ scaled, scaled.T @ (targets * row_scales), l2_penalty)
    return coefficients, weights @ targets - mean @ coefficients


def solve_ridge(gram: Array, right_hand_side: Array, l2_penalty: float) -> FloatArray:
    """Solve `(gram + l2_penalty * I) @ x = right_hand_side`, adding the penalty in the dtype of `gram`.

    With `X.T @ X` and `X.T @ y`, `x` holds the coefficients. With a kernel matrix and `y`, it holds the dual
    coefficients. With an identity matrix on the right, it is the inverse, for repeated solves.
    """
    regularized = gram + l2_penalty * np.eye(len(gram), dtype=gram.dtype)
    return np.linalg.solve(regularized, right_hand_side).astype(np.float32)
