"""Conjugate gradients with a multigrid preconditioner.

Each coarse system gets two conjugate-gradient iterations (Notay's K-cycle), so that the iteration count does
not grow with the number of levels.
"""

from collections.abc import Iterator

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray
from coseg.solvers.laplacian import Laplacian, MultigridLevel

_MAX_DIRECT_NODES = 300
_MAX_ITERATIONS = 2000
_MIN_K_CYCLE_RATIO = 2.5
"""With less coarsening than this, a second coarse iteration would make the cost grow with the depth."""


class MultigridSolver:
    """A solver for `matrix`, which consumes `levels` until one is small enough to invert."""

    def __init__(self, matrix: Laplacian, levels: Iterator[MultigridLevel]) -> None:
        self._matrix = (*matrix[:3], matrix.compute_diagonal())
        self._coarse_solver: MultigridSolver | None = None
        if len(matrix.row_sums) <= _MAX_DIRECT_NODES:
            self._inverse = _invert_matrix(*self._matrix)
            return
        level = next(levels)
        self._prolongation, self._coarse_count = level[1:], len(level.matrix.row_sums)
        self._coarse_solver = MultigridSolver(level.matrix, levels)
        self._coarse_iterations = 2 if _MIN_K_CYCLE_RATIO * self._coarse_count < len(matrix.row_sums) else 1

    def solve(self, rhs: Array, initial_guess: Array, tolerance: float) -> tuple[Array, int]:
        """Return the solution and the iteration count. Stops after two steps smaller than `tolerance`."""
        x = initial_guess.astype(np.float64)
        residual = _compute_residual(*self._matrix, rhs, x)
        direction, product = np.zeros((2, len(x)))
        energy, previous_change = 0.0, np.inf
        for iteration in range(1, _MAX_ITERATIONS + 1):
            preconditioned = self._apply_cycle(residual)
            energy, change = _update_solution(*preconditioned, direction, product, energy, x, residual)
            if max(change, previous_change) < tolerance:
                return x, iteration
            previous_change = change
        raise ArithmeticError(f"Conjugate gradients did not converge in {_MAX_ITERATIONS} iterations.")

    def _apply_cycle(self, rhs: Array) -> tuple[Array, Array]:
        """Return an approximate solution and its product with the matrix."""
        if self._coarse_solver is None:
            return self._inverse @ rhs, rhs
        correction, direction, product, residual = np.zeros((4, self._coarse_count))
        x = _smooth_and_restrict(*self._matrix, rhs, *self._prolongation, residual)
        energy = 0.0
        for _ in range(self._coarse_iterations):
            preconditioned = self._coarse_solver._apply_cycle(residual)
            energy, _ = _update_solution(*preconditioned, direction, product, energy, correction, residual)
        return x, _prolong_and_smooth(*self._matrix, rhs, *self._prolongation, correction, x)


def _invert_matrix(indptr: Array, indices: Array, weights: Array, diagonal: Array) -> Array:
    upper = np.zeros((len(diagonal), len(diagonal)))
    upper[np.repeat(np.arange(len(diagonal)), np.diff(indptr)), indices] = weights
    return np.linalg.inv(np.diag(diagonal) - upper - upper.T)


@kernel
def _compute_residual(
    indptr: Array, indices: Array, weights: Array, diagonal: Array, rhs: Array, x: Array
) -> Array:
    residual = rhs.copy()
    for i in range(len(x)):
        residual[i] -= diagonal[i] * x[i]
        for edge in range(indptr[i], indptr[i + 1]):
            residual[i] += weights[edge] * x[indices[edge]]
            residual[indices[edge]] += weights[edge] * x[i]
    return residual


@kernel
def _smooth_and_restrict(
    indptr: Array,
    indices: Array,
    weights: Array,
    diagonal: Array,
    rhs: Array,
    coarse_indices: Array,
    basis: FloatArray,
    coarse_residual: Array,
) -> Array:
    """Return a backward Gauss-Seidel sweep from zero, and restrict its residual into `coarse_residual`."""
    x, residual = np.empty(len(rhs)), np.empty(len(rhs))
    for i in range(len(rhs) - 1, -1, -1):
        value = rhs[i]
        # The nearest neighbor was written most recently, so reading it last hides the store latency.
        for edge in range(np.int64(indptr[i + 1]) - 1, np.int64(indptr[i]) - 1, -1):
            value += weights[np.uint64(edge)] * x[indices[np.uint64(edge)]]
        value *= 1 / diagonal[i]
        x[i], residual[i] = value, 0.0
        for forward_edge in range(indptr[i], indptr[i + 1]):
            residual[indices[forward_edge]] += weights[forward_edge] * value
    for i in range(len(rhs)):
        for k in range(coarse_indices.shape[1]):
            if coarse_indices[i, k] >= 0:
                coarse_residual[coarse_indices[i, k]] += basis[i, k] * residual[i]
    return x


@kernel
def _prolong_and_smooth(
    indptr: Array,
    indices: Array,
    weights: Array,
    diagonal: Array,
    rhs: Array,
    coarse_indices: Array,
    basis: FloatArray,
    correction: Array,
    x: Array,
) -> Array:
    """Add `correction` to `x` and sweep forward. Returns `matrix @ x`, which reuses the sweep's sums."""
    for i in range(len(rhs)):
        for k in range(coarse_indices.shape[1]):
            if coarse_indices[i, k] >= 0:
                x[i] += basis[i, k] * correction[coarse_indices[i, k]]
    product = rhs.copy()
    for i in range(len(rhs)):
        upper_sum = 0.0
        for edge in range(indptr[i], indptr[i + 1]):
            upper_sum += weights[edge] * x[indices[edge]]
        value = (product[i] + upper_sum) * (1 / diagonal[i])
        x[i], product[i] = value, rhs[i] + upper_sum
        for edge in range(indptr[i], indptr[i + 1]):
            product[indices[edge]] += weights[edge] * value
    for i in range(len(rhs)):
        upper_sum = 0.0
        for edge in range(indptr[i], indptr[i + 1]):
            upper_sum += weights[edge] * x[indices[edge]]
        product[i] -= upper_sum
    return product


@kernel
def _update_solution(
    preconditioned: Array,
    preconditioned_product: Array,
    direction: Array,
    product: Array,
    energy: float,
    x: Array,
    residual: Array,
) -> tuple[float, float]:
    """Do one flexible conjugate-gradient step in place. Returns its energy and the largest change."""
    beta = 0.0
    if energy > 0:
        for i in range(len(x)):
            beta += preconditioned[i] * product[i]
        beta /= energy
    energy = slope = max_component = 0.0
    for i in range(len(x)):
        direction[i] = preconditioned[i] - beta * direction[i]
        product[i] = preconditioned_product[i] - beta * product[i]
        energy += direction[i] * product[i]
        slope += direction[i] * residual[i]
        max_component = max(max_component, abs(direction[i]))
    alpha = slope / energy if energy > 0 else 0.0
    for i in range(len(x)):
        x[i] += alpha * direction[i]
        residual[i] -= alpha * product[i]
    return energy, abs(alpha) * max_component
