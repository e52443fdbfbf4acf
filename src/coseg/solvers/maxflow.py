"""Minimum cut on a pixel grid."""

import math

import numpy as np

from coseg.core.errors import OptionError
from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, Mask
from coseg.core.validation import validate_arguments
from coseg.solvers.boykov_kolmogorov import push_flow, solve_max_flow

NEIGHBOR_OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1))
"""(dy, dx) for each index along the first axis of `edges`."""

_EDGE_BITS = 22
_MAX_PREFERENCE = 2 ** (_EDGE_BITS + 3) + 1
"""Exceeds the sum of a pixel's 8 edges, so clamping to it cannot change the cut."""
_COLD_START_SWEEPS = (0, 3, 5, 6, 1, 2, 4, 7, 0, 4, 2, 6, 1, 5, 3, 7)
"""Each direction twice. Varying the order prevents excess from repeating the same cycle."""
_WARM_START_SWEEPS = _COLD_START_SWEEPS[:4]


class GridCut:
    """A binary labeling problem with fixed pairwise terms, which can be solved for several unary terms.

    A pixel costs the magnitude of its preference if its label contradicts it, and two neighbors cost their
    edge weight if their labels differ. Capacities are rounded to about 2**-22 of the largest weight, and the
    cut is exact for the rounded values.

    Args:
        edges: 2 or 4 x H x W finite, non-negative weights, toward each of `NEIGHBOR_OFFSETS`. Edges that
            leave the grid are ignored.

    Raises:
        OptionError: `edges` has the wrong type or shape, or contains an invalid weight.
    """

    @validate_arguments
    def __init__(self, edges: FloatArray) -> None:
        if edges.ndim != 3 or len(edges) not in (2, 4):
            raise OptionError("edges", f"must have shape (2 or 4, height, width), not {edges.shape}.")
        max_weight = float(edges.max())
        if not (edges.min() >= 0 and math.isfinite(max_weight)):
            raise OptionError("edges", "must be finite and non-negative.")
        direction_count, height, width = edges.shape
        self._scale = 2.0 ** (_EDGE_BITS - math.frexp(max(max_weight, 1e-20))[1])
        self._sweeps: tuple[int, ...] = _COLD_START_SWEEPS
        self._offsets = tuple(
            sign * (dy * (width + 2) + dx)
            for dy, dx in NEIGHBOR_OFFSETS[:direction_count]
            for sign in (1, -1)
        )
        self._residual = np.zeros((2 * direction_count, height + 2, width + 2), np.int32)
        self._excess = np.zeros((height + 2, width + 2), np.int32)
        self._preference = np.zeros((height, width), np.int32)
        _quantize_edges(np.ascontiguousarray(edges, np.float32), self._scale, self._residual)

    @validate_arguments
    def solve(self, preference: FloatArray) -> Mask:
        """Find the mask of minimum cost, starting from the flow of the previous call.

        Args:
            preference: H x W, the cost of False minus the cost of True. An infinite value fixes the pixel.

        Returns:
            An H x W boolean mask. Ties resolve to False.

        Raises:
            OptionError: `preference` has the wrong type or shape, or contains NaN.
        """
        if preference.shape != self._preference.shape:
            raise OptionError(
                "preference", f"must have shape {self._preference.shape}, not {preference.shape}."
            )
        if np.isnan(preference.max()):
            raise OptionError("preference", "must not contain NaN.")
        _update_excess(
            np.ascontiguousarray(preference, np.float32), self._scale, self._preference, self._excess
        )
        residual, excess = self._residual.reshape(len(self._offsets), -1), self._excess.ravel()
        for direction in self._sweeps:
            if direction < len(self._offsets):
                push_flow(residual[direction], residual[direction ^ 1], excess, self._offsets[direction])
        self._sweeps = _WARM_START_SWEEPS
        return solve_max_flow(residual, excess, self._offsets).reshape(self._excess.shape)[1:-1, 1:-1].copy()

    @property
    def flow(self) -> float:
        """The maximum flow of the last `solve`, which equals the cost of its mask."""
        total_excess, remaining_excess = (
            np.maximum(values, 0).sum(dtype=np.int64) for values in (self._preference, self._excess)
        )
        return float(total_excess - remaining_excess) / self._scale


@kernel
def _quantize_edges(edges: FloatArray, scale: float, residual: Array) -> None:
    direction_count, height, width = edges.shape
    for y in range(height):
        for direction in range(direction_count):
            dy, dx = NEIGHBOR_OFFSETS[direction]
            if y + dy < height:
                for x in range(max(0, -dx), width - max(0, dx)):
                    capacity = np.int32(edges[direction, y, x] * scale + 0.5)
                    residual[2 * direction, y + 1, x + 1] = capacity
                    residual[2 * direction + 1, y + 1 + dy, x + 1 + dx] = capacity


@kernel
def _update_excess(preference: FloatArray, scale: float, quantized: Array, excess: Array) -> None:
    for y in range(preference.shape[0]):
        for x in range(preference.shape[1]):
            value = np.int32(np.rint(min(max(preference[y, x] * scale, -_MAX_PREFERENCE), _MAX_PREFERENCE)))
            excess[y + 1, x + 1] += value - quantized[y, x]
            quantized[y, x] = value
