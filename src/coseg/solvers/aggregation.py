"""Multigrid coarsening by aggregating strongly connected nodes, which preserves sharp image edges."""

from collections.abc import Iterator

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array
from coseg.solvers.laplacian import Laplacian, MultigridLevel

_MAX_AGGREGATE_SIZE = 4
_INITIAL_CONDITION_BOUND = 4.4
_DIAGONAL_DOMINANCE = 0.8
_EXCLUDED = -1
_UNASSIGNED = -2


def generate_aggregation_levels(matrix: Laplacian) -> Iterator[MultigridLevel]:
    """Yield successively coarser levels of a `matrix` with positive weights."""
    condition_bound = _INITIAL_CONDITION_BOUND
    while True:
        aggregates, aggregate_count = _aggregate_nodes(*matrix, matrix.compute_diagonal(), condition_bound)
        if 3 * aggregate_count >= 2 * len(aggregates):
            condition_bound *= 2  # Coarsening has stalled, so accept weaker aggregates.
        matrix = Laplacian(*_contract_graph(*matrix, aggregates, aggregate_count))
        yield MultigridLevel(matrix, aggregates.reshape(-1, 1), np.ones((len(aggregates), 1), np.float32))


@kernel
def _aggregate_nodes(
    indptr: Array, indices: Array, weights: Array, row_sums: Array, diagonal: Array, condition_bound: float
) -> tuple[Array, int]:
    """Return each node's aggregate, or `_EXCLUDED` where smoothing suffices, and the number of aggregates.

    Two parts are merged if their connection is strong relative to the harmonic sum of their diagonal
    entries, because smoothing then removes the difference between them.
    """
    aggregate_count = 0
    aggregates = np.empty(len(row_sums), np.int32)
    for i in range(len(row_sums)):
        aggregates[i] = _EXCLUDED if row_sums[i] > _DIAGONAL_DOMINANCE * diagonal[i] else _UNASSIGNED
    connection = np.zeros(len(row_sums))
    members = np.empty(_MAX_AGGREGATE_SIZE, np.int64)
    for i in range(len(row_sums)):
        if aggregates[i] != _UNASSIGNED:
            continue
        size, diagonal_sum, best_node = 0, 0.0, i
        while best_node >= 0:
            members[size], aggregates[best_node] = best_node, aggregate_count
            size, diagonal_sum = size + 1, diagonal_sum + diagonal[best_node]
            if size == _MAX_AGGREGATE_SIZE:
                break
            for edge in range(indptr[best_node], indptr[best_node + 1]):
                connection[indices[edge]] += weights[edge]
            best_node, best_quality = -1, 1 / condition_bound
            for member in range(size):
                for edge in range(indptr[members[member]], indptr[members[member] + 1]):
                    j = indices[edge]
                    if aggregates[j] == _UNASSIGNED:
                        quality = connection[j] * (1 / diagonal_sum + 1 / diagonal[j])
                        if quality > best_quality:
                            best_node, best_quality = j, quality
        for member in range(size):
            for edge in range(indptr[members[member]], indptr[members[member] + 1]):
                connection[indices[edge]] = 0.0
        if size == 1:
            aggregates[i] = _UNASSIGNED
        else:
            aggregate_count += 1
    # An unassigned node joins the aggregate to which it has the heaviest edge.
    final_aggregates = aggregates.copy()
    for i in range(len(row_sums)):
        for edge in range(indptr[i], indptr[i + 1]):
            j = np.int64(indices[edge])
            singleton, neighbor = (i, j) if aggregates[i] == _UNASSIGNED else (j, i)
            can_join = aggregates[singleton] == _UNASSIGNED and aggregates[neighbor] >= 0
            if can_join and weights[edge] > connection[singleton]:
                connection[singleton], final_aggregates[singleton] = weights[edge], aggregates[neighbor]
    for i in range(len(row_sums)):
        if aggregates[i] == _UNASSIGNED and connection[i] * condition_bound < diagonal[i]:
            final_aggregates[i] = aggregate_count
            aggregate_count += 1
    return final_aggregates, aggregate_count


@kernel
def _contract_graph(
    indptr: Array, indices: Array, weights: Array, row_sums: Array, aggregates: Array, aggregate_count: int
) -> tuple[Array, Array, Array, Array]:
    """Return the `Laplacian` fields of the graph whose nodes are the aggregates."""
    coarse_row_sums = np.zeros(aggregate_count)
    row_ends = np.zeros(aggregate_count + 1, np.uint32)
    for i in range(len(row_sums)):
        a = aggregates[i]
        if a >= 0:
            coarse_row_sums[a] += row_sums[i]
        for edge in range(indptr[i], indptr[i + 1]):
            b = aggregates[indices[edge]]
            if a != b:
                if min(a, b) < 0:
                    coarse_row_sums[max(a, b)] += weights[edge]
                else:
                    row_ends[min(a, b) + 1] += 1
    for a in range(aggregate_count):
        row_ends[a + 1] += row_ends[a]
    coarse_indices = np.empty(row_ends[aggregate_count], np.uint32)
    coarse_weights = np.empty(len(coarse_indices), np.float32)
    for i in range(len(row_sums)):
        for edge in range(indptr[i], indptr[i + 1]):
            a, b = aggregates[i], aggregates[indices[edge]]
            a, b = min(a, b), max(a, b)
            if 0 <= a < b:
                coarse_indices[row_ends[a]], coarse_weights[row_ends[a]] = b, weights[edge]
                row_ends[a] += 1
    coarse_indptr, entry_ends = np.zeros(aggregate_count + 1, np.uint32), np.zeros(aggregate_count, np.uint32)
    read_index = edge_count = 0
    for a in range(aggregate_count):
        while read_index < row_ends[a]:
            b = coarse_indices[read_index]
            if entry_ends[b] > coarse_indptr[a]:
                coarse_weights[entry_ends[b] - 1] += coarse_weights[read_index]
            else:
                coarse_indices[edge_count], coarse_weights[edge_count] = b, coarse_weights[read_index]
                edge_count += 1
                entry_ends[b] = edge_count
            read_index += 1
        coarse_indptr[a + 1] = edge_count
    coarse_indices, coarse_weights = coarse_indices[:edge_count].copy(), coarse_weights[:edge_count].copy()
    return coarse_indptr, coarse_indices, coarse_weights, coarse_row_sums
