import itertools

import numpy as np
import pytest

from coseg.solvers.astar import solve_astar
from coseg.solvers.belief_propagation import propagate_beliefs
from coseg.solvers.chain import solve_chain


def create_problem(seed, variable_count, state_count, bonus=0.0):
    rng = np.random.default_rng(seed)
    pairwise = rng.random((variable_count, variable_count, state_count, state_count))
    pairwise = (pairwise + pairwise.transpose(1, 0, 3, 2)) / 2
    unary = rng.random((variable_count, state_count))
    unary[rng.random(unary.shape) < 0.2] = -np.inf
    expected = rng.integers(state_count, size=variable_count)
    variables = np.arange(variable_count)
    unary[variables, expected] = 0.5
    pairwise[variables[:, None], variables, expected[:, None], expected] += bonus
    return unary, pairwise, expected


def compute_score(unary, pairwise, states, edges=None):
    edges = itertools.combinations(range(len(states)), 2) if edges is None else edges
    unary_score = sum(unary[i, state] for i, state in enumerate(states))
    return unary_score + sum(pairwise[i, j, states[i], states[j]] for i, j in edges)


@pytest.mark.parametrize(("variable_count", "state_count"), [(1, 3), (2, 5), (4, 4), (6, 3), (3, 1)])
def test_astar_matches_brute_force(variable_count, state_count):
    for seed in range(10):
        unary, pairwise, _ = create_problem(seed, variable_count, state_count)
        best = max(
            itertools.product(range(state_count), repeat=variable_count),
            key=lambda x: compute_score(unary, pairwise, x),
        )
        assert tuple(solve_astar(unary, pairwise)) == best


def test_astar_expands_ties_depth_first():
    assert solve_astar(np.zeros((12, 10)), np.ones((12, 12, 10, 10))).tolist() == [0] * 12


def test_chain_solver_matches_brute_force():
    edges = [(i, i + 1) for i in range(4)]
    for seed in range(10):
        unary, pairwise, _ = create_problem(seed, 5, 3)
        best = max(
            itertools.product(range(3), repeat=5), key=lambda x: compute_score(unary, pairwise, x, edges)
        )
        assert tuple(solve_chain(unary, pairwise)) == best


def test_belief_propagation_approximates_astar():
    ratios = []
    for seed in range(40):
        unary, pairwise, _ = create_problem(seed, 6, 6)
        approximate, exact = propagate_beliefs(unary, pairwise)[0], solve_astar(unary, pairwise)
        ratios.append(compute_score(unary, pairwise, approximate) / compute_score(unary, pairwise, exact))
    assert min(ratios) > 0.93
    assert np.mean(np.isclose(ratios, 1)) >= 0.7


def test_belief_propagation_is_exact_on_chain():
    for seed in range(10):
        unary, pairwise, _ = create_problem(seed, 8, 5)
        pairwise[abs(np.subtract.outer(range(8), range(8))) != 1] = 0
        assert propagate_beliefs(unary, pairwise)[0].tolist() == solve_astar(unary, pairwise).tolist()


def test_belief_propagation_recovers_solution_within_iteration_limit():
    unary, pairwise, expected = create_problem(0, 40, 10, bonus=0.4)
    assert propagate_beliefs(unary, pairwise, max_iterations=6)[0].tolist() == expected.tolist()


def test_warm_start_affects_result_and_is_not_modified():
    pairwise = np.tile(np.eye(2), (8, 8, 1, 1))
    _, messages = propagate_beliefs(np.tile([0, 1.0], (8, 1)), pairwise)
    original = messages.copy()
    weak_unary = np.tile([0.01, 0], (8, 1))
    assert propagate_beliefs(weak_unary, pairwise)[0].tolist() == [0] * 8
    assert propagate_beliefs(weak_unary, pairwise, messages)[0].tolist() == [1] * 8
    assert np.array_equal(messages, original)
