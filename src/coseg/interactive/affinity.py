"""Pixel graphs whose edge weights decrease with the color difference between neighbors."""

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, RgbArray
from coseg.solvers.lattice import STENCIL_OFFSETS

MIN_EXPONENT = -30
"""The lower bound of arguments to `exp`, which keeps float32 results out of the slow subnormal range."""
_MIN_WEIGHT = 1e-5
"""Added to every edge weight, so that every pixel is connected to a seed."""


def compute_squared_differences(rgb: RgbArray, connectivity: int) -> FloatArray:
    """Return the squared color distance from each pixel to its neighbors at `OFFSETS`.

    The shape is (height, width, connectivity / 2). The value is 0 for a neighbor outside the image.
    """
    return _compute_squared_differences(rgb, STENCIL_OFFSETS[: connectivity // 2])


def compute_gaussian_weights(rgb: RgbArray, connectivity: int, variance: float) -> FloatArray:
    """Return the edge weights exp(-d / variance), where d is from `compute_squared_differences`."""
    weights = compute_squared_differences(rgb, connectivity)
    weights *= -1 / variance
    np.exp(np.maximum(weights, MIN_EXPONENT, out=weights), out=weights)
    weights += _MIN_WEIGHT
    return weights


@kernel
def _compute_squared_differences(rgb: RgbArray, offsets: Array) -> FloatArray:
    height, width = rgb.shape[:2]
    distances = np.zeros((height, width, len(offsets)), np.float32)
    for y in range(height):
        for k in range(len(offsets)):
            dy, dx = offsets[k, 0], offsets[k, 1]
            for x in range(max(0, -dx), width - max(0, dx) if y + dy < height else 0):
                for c in range(3):
                    distances[y, x, k] += (np.float32(rgb[y, x, c]) - np.float32(rgb[y + dy, x + dx, c])) ** 2
    return distances
