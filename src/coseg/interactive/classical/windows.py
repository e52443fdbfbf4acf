"""Laplacians that are sums of one 9 x 9 matrix for each 3 x 3 window of an image."""

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, Mask, RgbArray
from coseg.solvers.lattice import STENCIL_OFFSETS

_OFFSET_INDICES = np.zeros((3, 5), np.int64)
"""The index in `OFFSETS` of the neighbor at [dy, dx + 2]."""
_OFFSET_INDICES[STENCIL_OFFSETS[:, 0], STENCIL_OFFSETS[:, 1] + 2] = np.arange(len(STENCIL_OFFSETS))


@kernel
def compute_reconstruction_weights(
    rgb: RgbArray, active: Mask, l2_penalty: float, center_only: bool
) -> FloatArray:
    """Return the edge weights of the sum of (e_j - w)(e_j - w)^T over the windows of the `active` pixels.

    w reconstructs color j from the other eight colors of the window. These are the leave-one-out weights of
    a ridge regression on color. With H its hat matrix and R = I - H, e_j - w is row j of R divided by
    R[j, j], so one 3 x 3 factorization gives all nine.
    """
    height, width = active.shape
    weights = np.zeros((height, width, len(STENCIL_OFFSETS)), np.float32)
    colors, residuals, matrix = np.empty((3, 9)), np.empty((9, 9)), np.empty((9, 9))
    for y in range(height):
        for x in range(width):
            if not active[y, x]:
                continue
            top, left = _read_window(rgb, y, x, colors)
            _whiten_colors(colors, l2_penalty)
            center = (y - top) * 3 + x - left
            start, stop = (center, center + 1) if center_only else (0, 9)
            for j in range(start, stop):
                r, g, b = colors[0, j], colors[1, j], colors[2, j]
                scale = 1 / (8 / 9 - r * r - g * g - b * b)
                for k in range(9):
                    residuals[j, k] = (
                        -(1 / 9 + r * colors[0, k] + g * colors[1, k] + b * colors[2, k]) * scale
                    )
                residuals[j, j] = 1.0
            for a in range(8):
                for k in range(a + 1, 9):
                    total = 0.0
                    for j in range(start, stop):
                        total += residuals[j, a] * residuals[j, k]
                    matrix[a, k] = total
            _add_window(weights, top, left, matrix)
    return weights


@kernel
def compute_spline_weights(rgb: RgbArray, active: Mask, smoothing: float, l2_penalty: float) -> FloatArray:
    """Return the edge weights of the summed bending energy of the splines from colors to scores.

    A window's matrix is the upper left 9 x 9 block of the inverse of [[K, 1], [1, 0]]. K holds the Green's
    function -r, `smoothing` and the linear part, which is penalized because a uniform window does not
    determine it.
    """
    height, width = active.shape
    weights = np.zeros((height, width, len(STENCIL_OFFSETS)), np.float32)
    colors, matrix = np.empty((3, 9)), np.empty((9, 9))
    for y in range(height):
        for x in range(width):
            if not active[y, x]:
                continue
            top, left = _read_window(rgb, y, x, colors)
            for a in range(9):
                for b in range(a, 9):
                    distance = linear = 0.0
                    for c in range(3):
                        distance += (colors[c, a] - colors[c, b]) ** 2
                        linear += colors[c, a] * colors[c, b]
                    # The large offset leaves the spline's intercept effectively unpenalized.
                    matrix[a, b] = matrix[b, a] = 1e6 + (linear / l2_penalty - np.sqrt(distance)) / smoothing
                matrix[a, a] += 1.0
            _invert_in_place(matrix)
            _add_window(weights, top, left, matrix)
    return weights


@kernel
def _read_window(rgb: RgbArray, y: int, x: int, colors: Array) -> tuple[int, int]:
    """Write the window's colors to `colors`, divided by 255 and centered, and return its top and left.

    The window is centered on the pixel, or shifted inward at the image border.
    """
    top, left = min(max(y - 1, 0), rgb.shape[0] - 3), min(max(x - 1, 0), rgb.shape[1] - 3)
    for c in range(3):
        total = 0.0
        for j in range(9):
            colors[c, j] = rgb[top + j // 3, left + j % 3, c] * (1 / 255)
            total += colors[c, j]
        for j in range(9):
            colors[c, j] -= total * (1 / 9)
    return top, left


@kernel
def _whiten_colors(colors: Array, l2_penalty: float) -> None:
    """Multiply `colors` by the inverse Cholesky factor of their regularized scatter matrix."""
    rr = gg = bb = l2_penalty
    rg = rb = gb = 0.0
    for j in range(9):
        r, g, b = colors[0, j], colors[1, j], colors[2, j]
        rr, gg, bb, rg, rb, gb = rr + r * r, gg + g * g, bb + b * b, rg + r * g, rb + r * b, gb + g * b
    r_scale = 1 / np.sqrt(rr)
    rg, rb = rg * r_scale, rb * r_scale
    g_scale = 1 / np.sqrt(gg - rg * rg)
    gb = (gb - rg * rb) * g_scale
    b_scale = 1 / np.sqrt(bb - rb * rb - gb * gb)
    for j in range(9):
        colors[0, j] *= r_scale
        colors[1, j] = (colors[1, j] - rg * colors[0, j]) * g_scale
        colors[2, j] = (colors[2, j] - rb * colors[0, j] - gb * colors[1, j]) * b_scale


@kernel
def _invert_in_place(matrix: Array) -> None:
    for p in range(9):
        scale, matrix[p, p] = 1 / matrix[p, p], 1.0
        for b in range(9):
            matrix[p, b] *= scale
        for a in range(9):
            if a != p:
                factor, matrix[a, p] = matrix[a, p], 0.0
                for b in range(9):
                    matrix[a, b] -= factor * matrix[p, b]


@kernel
def _add_window(weights: FloatArray, top: int, left: int, matrix: Array) -> None:
    """Add `matrix` to the Laplacian. It is symmetric with zero row sums, so its upper triangle suffices."""
    for a in range(8):
        for b in range(a + 1, 9):
            offset_index = _OFFSET_INDICES[b // 3 - a // 3, b % 3 - a % 3 + 2]
            weights[top + a // 3, left + a % 3, offset_index] -= matrix[a, b]
