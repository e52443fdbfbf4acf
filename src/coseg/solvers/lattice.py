"""Quadratic energies on a pixel lattice, as sparse symmetric systems."""

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray
from coseg.solvers.aggregation import generate_aggregation_levels
from coseg.solvers.dissection import solve_by_dissection
from coseg.solvers.laplacian import Laplacian
from coseg.solvers.multigrid import MultigridSolver
from coseg.solvers.tiling import generate_tile_levels

STENCIL_OFFSETS = np.array(
    [(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (1, -2), (1, 2), (2, -2), (2, -1), (2, 0), (2, 1), (2, 2)]
)
"""(dy, dx) to a pixel's forward neighbors. The first 2, 4 and 12 form 5-, 9- and 25-point stencils."""


def minimize_quadratic_energy(
    edge_weights: FloatArray,
    data_weights: FloatArray,
    targets: FloatArray,
    guide: Array,
    initial_guess: FloatArray | None,
    tolerance: float,
) -> FloatArray:
    """Minimize `sum(edge_weights * (f[p] - f[q])**2) + sum(data_weights * (f - target)**2)` per channel.

    Args:
        edge_weights: H x W x K. Entry `[y, x, k]` joins a pixel to its neighbor at `OFFSETS[k]`.
        data_weights: H x W. Infinity fixes a pixel to its target.
        targets: C x H x W.
        guide: H x W x 3. Negative edge weights are assumed to come from windows in which linear functions of
            this image have almost no energy, and multigrid preserves those functions on its coarse levels.
        initial_guess: C x H x W, for conjugate gradients. `None` selects a direct solver, which needs more
            memory but handles ill-conditioned systems.
        tolerance: The step size at which conjugate gradients stop.

    Returns:
        C x H x W float32 values.
    """
    is_free = np.isfinite(data_weights)
    matrix, rhs_rows = assemble_system(edge_weights, data_weights, targets)
    solution = targets.copy()
    if initial_guess is None:
        nodes = np.where(is_free, is_free.cumsum().reshape(is_free.shape) - 1, -1)
        solution[:, is_free] = solve_by_dissection(matrix, rhs_rows, nodes)
        return solution
    if edge_weights.min() < 0:
        solver = MultigridSolver(matrix, generate_tile_levels(matrix, is_free, data_weights > 1, guide))
    else:
        solver = MultigridSolver(matrix, generate_aggregation_levels(matrix))
    for channel, rhs, guess in zip(solution, rhs_rows, initial_guess, strict=True):
        channel[is_free] = solver.solve(rhs, guess[is_free], tolerance)[0]
    return solution


def assemble_system(
    edge_weights: FloatArray, data_weights: FloatArray, targets: FloatArray
) -> tuple[Laplacian, Array]:
    """Return the matrix of `minimize_quadratic_energy` on the free pixels, and each right-hand side."""
    indptr, indices, weights, row_sums, rhs_rows = _assemble_csr(
        edge_weights, STENCIL_OFFSETS, data_weights, targets
    )
    return Laplacian(indptr, indices, weights, row_sums), rhs_rows


def compute_degrees(edge_weights: FloatArray) -> FloatArray:
    """Return the H x W sums of the weights of each pixel's edges."""
    height, width, offset_count = edge_weights.shape
    degrees = np.zeros((height, width), np.float32)
    for k, (dy, dx) in enumerate(STENCIL_OFFSETS[:offset_count].tolist()):
        left_margin, right_margin = max(0, -dx), max(0, dx)
        inner = edge_weights[: height - dy, left_margin : width - right_margin, k]
        degrees[: height - dy, left_margin : width - right_margin] += inner
        degrees[dy:, right_margin : width - left_margin] += inner
    return degrees


@kernel
def _assemble_csr(
    edge_weights: FloatArray, offsets: Array, data_weights: FloatArray, targets: FloatArray
) -> tuple[Array, Array, Array, Array, Array]:
    height, width, offset_count = edge_weights.shape
    nodes = np.empty((height, width), np.int32)
    node_count = 0
    for y in range(height):
        for x in range(width):
            nodes[y, x] = node_count if data_weights[y, x] < np.inf else -1
            node_count += data_weights[y, x] < np.inf
    indptr = np.zeros(node_count + 1, np.uint32)
    indices = np.empty(node_count * offset_count, np.uint32)
    weights = np.empty(len(indices), np.float32)
    row_sums, rhs_rows = np.zeros(node_count), np.zeros((len(targets), node_count))
    edge_count = 0
    for y in range(height):
        for x in range(width):
            i = nodes[y, x]
            for k in range(offset_count):
                neighbor_y, neighbor_x, weight = y + offsets[k, 0], x + offsets[k, 1], edge_weights[y, x, k]
                if weight == 0 or neighbor_y >= height or neighbor_x < 0 or neighbor_x >= width:
                    continue
                j = nodes[neighbor_y, neighbor_x]
                if i >= 0 and j >= 0:
                    indices[edge_count], weights[edge_count] = j, weight
                    edge_count += 1
                elif i >= 0 or j >= 0:
                    row_sums[max(i, j)] += weight
                    for channel in range(len(targets)):
                        target = targets[channel, y, x] if i < 0 else targets[channel, neighbor_y, neighbor_x]
                        rhs_rows[channel, max(i, j)] += np.float64(weight) * target
            if i >= 0:
                indptr[i + 1] = edge_count
                row_sums[i] += data_weights[y, x]
                for channel in range(len(targets)):
                    rhs_rows[channel, i] += np.float64(data_weights[y, x]) * targets[channel, y, x]
    return indptr, indices[:edge_count], weights[:edge_count], row_sums, rhs_rows
