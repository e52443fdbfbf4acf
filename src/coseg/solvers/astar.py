"""Exact MAP inference on a complete graph, by A* search.

All three MAP solvers (A*, belief propagation and the chain solver) maximize a score. `unary[i, a]` is the
score of state a for variable i, or minus infinity if the variable lacks that state. `pairwise[i, j, a, b]`,
which equals `pairwise[j, i, b, a]`, is the score of combining it with state b for variable j. The blocks
`pairwise[i, i]` are ignored.
"""

import heapq

import numpy as np

from coseg.core.types import Array


def solve_astar(unary: Array, pairwise: Array) -> Array:
    """Return the states with the highest score. The worst case is exponential in the variable count.

    Variables are assigned in order. The upper bound gives each unassigned variable its best state, given
    the assigned variables and the most favorable state of each later one.
    """
    variable_count = len(unary)
    state_mask = np.where(np.isfinite(unary), 0, -np.inf)
    max_pairwise = (pairwise + state_mask[None, :, None, :]).max(3)
    heuristic = np.stack([max_pairwise[i, i + 1 :].sum(0) for i in range(variable_count)])
    # Entries are (-bound, -depth, states, score, remaining_unary), so ties are expanded depth-first.
    queue: list[tuple[float, int, tuple[int, ...], float, Array]] = [(0.0, 0, (), 0.0, unary)]
    while True:
        _, _, states, score, remaining_unary = heapq.heappop(queue)
        depth = len(states)
        if depth == variable_count:
            return np.array(states)
        scores = score + remaining_unary[0]
        next_unary = remaining_unary[1:] + pairwise[depth, depth + 1 :].transpose(1, 0, 2)
        bounds = scores + (next_unary + heuristic[depth + 1 :]).max(2).sum(1)
        for state in np.flatnonzero(np.isfinite(scores)).tolist():
            heapq.heappush(
                queue, (-bounds[state], -depth, (*states, state), scores[state], next_unary[state])
            )
