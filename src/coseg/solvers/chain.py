"""Exact MAP inference on a chain, by the Viterbi algorithm. `astar` defines the arguments."""

import numpy as np

from coseg.core.types import Array


def solve_chain(unary: Array, pairwise: Array) -> Array:
    """Return the states with the highest score, using only the blocks `pairwise[i, i + 1]`."""
    scores, backpointers = unary[0], []
    for i in range(1, len(unary)):
        transitions = scores[:, None] + pairwise[i - 1, i]
        backpointers.append(transitions.argmax(0))
        scores = transitions.max(0) + unary[i]
    states = [scores.argmax()]
    for previous_states in reversed(backpointers):
        states.append(previous_states[states[-1]])
    return np.array(states[::-1])
