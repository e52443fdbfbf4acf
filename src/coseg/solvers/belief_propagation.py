"""Approximate MAP inference on a complete graph, by loopy belief propagation."""

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray

_DAMPING = 0.3
_RELATIVE_TOLERANCE = 1e-3
"""Convergence threshold for the change of a message, as a fraction of the range of `pairwise`."""
_MIN_IMPROVEMENT = 1e-5


def propagate_beliefs(
    unary: Array, pairwise: Array, messages: FloatArray | None = None, max_iterations: int = 50
) -> tuple[Array, FloatArray]:
    """Return states with a high score, and the max-sum messages. `astar` defines `unary` and `pairwise`.

    `messages[i, j, b]` is sent from i to j. Messages from a similar problem are a warm start, and are not
    modified.
    """
    variable_count, state_count = unary.shape
    shape = (variable_count, variable_count, state_count)
    messages = np.zeros(shape, np.float32) if messages is None else messages.copy()
    pairwise = np.ascontiguousarray(pairwise, np.float32)
    beliefs = (unary + messages.sum(0)).astype(np.float32)
    tolerance = _RELATIVE_TOLERANCE * np.ptp(pairwise)
    for _ in range(max_iterations):
        if _update_messages(pairwise, messages, beliefs) <= tolerance:
            break
    return _refine_states(unary, pairwise, beliefs.argmax(1)), messages


def _refine_states(unary: Array, pairwise: Array, states: Array) -> Array:
    """Apply greedy single-variable changes, since tied or oscillating beliefs can be inconsistent."""
    variables = np.arange(len(states))
    while True:
        pair_scores = pairwise[variables, :, states]
        pair_scores[variables, variables] = 0
        scores = unary + pair_scores.sum(0, dtype=np.float64)
        improvement = scores.max(1) - scores[variables, states]
        i = improvement.argmax()
        if improvement[i] <= _MIN_IMPROVEMENT:
            return states
        states[i] = scores[i].argmax()


@kernel
def _update_messages(pairwise: FloatArray, messages: FloatArray, beliefs: FloatArray) -> float:
    """Update every message and `beliefs` once, in place. Returns the largest change."""
    variable_count, state_count = beliefs.shape
    message = np.empty(state_count, np.float32)
    max_change = 0.0
    for i in range(variable_count):
        for j in range(variable_count):
            if i == j:
                continue
            for b in range(state_count):
                message[b] = -np.inf
            for a in range(state_count):
                cavity_belief = beliefs[i, a] - messages[j, i, a]
                for b in range(state_count):
                    message[b] = max(message[b], cavity_belief + pairwise[i, j, a, b])
            max_score = message[0]
            for b in range(state_count):
                max_score = max(max_score, message[b])
            for b in range(state_count):
                change = (1 - _DAMPING) * (message[b] - max_score - messages[i, j, b])
                messages[i, j, b] += change
                beliefs[j, b] += change
                max_change = max(max_change, abs(change))
    return max_change
