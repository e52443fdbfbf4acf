"""A direct solver for lattice systems with a stencil radius of up to 2, by nested dissection."""

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array
from coseg.solvers.laplacian import Laplacian

_RADIUS = 2
_MAX_LEAF_PIXELS = 100


def solve_by_dissection(matrix: Laplacian, rhs: Array, nodes: Array) -> Array:
    """Solve for each row of `rhs`. `nodes` is H x W, with each pixel's node index or -1 if it has none."""
    sparse = matrix.to_sparse()
    rhs = rhs.T.copy()
    front_indices = np.full(len(rhs), -1)
    substitutions = []

    def get_nodes(top: int, bottom: int, left: int, right: int) -> Array:
        block = nodes[max(top, 0) : bottom, max(left, 0) : right]
        return block[block >= 0]

    def eliminate_rectangle(top: int, bottom: int, left: int, right: int) -> tuple[Array, Array]:
        """Return the nodes around the rectangle, and the Schur complement to add to their matrix."""
        if (bottom - top) * (right - left) <= _MAX_LEAF_PIXELS:
            pivots, children = get_nodes(top, bottom, left, right), []
        elif bottom - top > right - left:
            split = (top + bottom - _RADIUS) // 2
            pivots = get_nodes(split, split + _RADIUS, left, right)
            children = [
                eliminate_rectangle(top, split, left, right),
                eliminate_rectangle(split + _RADIUS, bottom, left, right),
            ]
        else:
            split = (left + right - _RADIUS) // 2
            pivots = get_nodes(top, bottom, split, split + _RADIUS)
            children = [
                eliminate_rectangle(top, bottom, left, split),
                eliminate_rectangle(top, bottom, split + _RADIUS, right),
            ]
        above, below = (
            get_nodes(y, y + _RADIUS, left - _RADIUS, right + _RADIUS) for y in (top - _RADIUS, bottom)
        )
        left_nodes, right_nodes = (get_nodes(top, bottom, x, x + _RADIUS) for x in (left - _RADIUS, right))
        boundary = np.concatenate([above, below, left_nodes, right_nodes])
        front_nodes, pivot_count = np.concatenate([pivots, boundary]), len(pivots)
        front_indices[front_nodes] = np.arange(len(front_nodes))
        front = np.zeros((len(front_nodes), len(front_nodes)))
        _add_rows(front, sparse.indptr, sparse.indices, sparse.data, pivots, front_indices)
        for child_boundary, schur_complement in children:
            _add_block(front, front_indices[child_boundary], schur_complement)
        front_indices[front_nodes] = -1
        coupling = front[:pivot_count, pivot_count:]
        solution = np.linalg.solve(front[:pivot_count, :pivot_count], np.hstack([coupling, rhs[pivots]]))
        multipliers, rhs[pivots] = solution[:, : len(boundary)], solution[:, len(boundary) :]
        rhs[boundary] -= coupling.T @ rhs[pivots]
        substitutions.append((pivots, boundary, multipliers.astype(np.float32)))
        return boundary, front[pivot_count:, pivot_count:] - coupling.T @ multipliers

    eliminate_rectangle(0, nodes.shape[0], 0, nodes.shape[1])
    while substitutions:
        pivots, boundary, multipliers = substitutions.pop()
        rhs[pivots] -= multipliers @ rhs[boundary]
    return rhs.T


@kernel
def _add_rows(
    front: Array, indptr: Array, indices: Array, values: Array, pivots: Array, front_indices: Array
) -> None:
    for row, node in enumerate(pivots):
        for entry in range(indptr[node], indptr[node + 1]):
            if front_indices[indices[entry]] >= 0:
                front[row, front_indices[indices[entry]]] = values[entry]


@kernel
def _add_block(front: Array, front_indices: Array, block: Array) -> None:
    for a, row in enumerate(front_indices):
        for b, column in enumerate(front_indices):
            front[row, column] += block[a, b]
