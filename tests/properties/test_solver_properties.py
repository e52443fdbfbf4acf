"""Property tests of the solvers, on generated problems with many ties, zeros and single-row grids."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse.csgraph import dijkstra

from coseg.solvers.astar import solve_astar
from coseg.solvers.belief_propagation import propagate_beliefs
from coseg.solvers.chain import solve_chain
from coseg.solvers.expansion import alpha_expansion
from coseg.solvers.kmeans import compute_squared_distances, find_nearest_centers, fit_kmeans
from coseg.solvers.lattice import minimize_quadratic_energy
from coseg.solvers.linkage import build_dendrogram
from coseg.solvers.maxflow import GridCut
from coseg.solvers.shortest_paths import find_shortest_paths
from coseg.solvers.spap import cluster_by_affinity, spap
from tests.solvers.test_lattice import build_adjacency
from tests.solvers.test_map_inference import compute_score
from tests.solvers.test_maxflow import compute_energies, compute_scipy_flow, convert_to_costs


def sample_arrays(shape, *values):
    return arrays(np.float32, shape, elements=st.sampled_from(values))


def sample_grid_shapes(max_side):
    return array_shapes(min_dims=2, max_dims=2, max_side=max_side)


DIRECTION_COUNTS = st.sampled_from([2, 4])
POINT_SETS = st.tuples(st.integers(1, 25), st.integers(1, 3)).flatmap(
    lambda shape: sample_arrays(shape, *range(-6, 7))
)


@given(st.data(), sample_grid_shapes(12), DIRECTION_COUNTS)
def test_warm_started_cut_energy_equals_max_flow(data, shape, direction_count):
    edges = data.draw(sample_arrays((direction_count, *shape), 0, 1, 2, 7, 500))
    cut = GridCut(edges)
    for preference in data.draw(
        st.lists(sample_arrays(shape, 0, 1, -1, 9, -9, 900, -900), min_size=1, max_size=4)
    ):
        cost = compute_energies(cut.solve(preference), convert_to_costs(preference), edges)[0]
        assert cost == compute_scipy_flow(preference, edges)


@given(st.data(), sample_grid_shapes(14), DIRECTION_COUNTS, st.integers(2, 5))
def test_expansion_never_increases_energy_or_uses_forbidden_label(data, shape, direction_count, count):
    costs = data.draw(sample_arrays((count, *shape), 0, 1, 3, 20, np.inf))
    edges = data.draw(sample_arrays((direction_count, *shape), 0, 1, 5))
    start = data.draw(sample_arrays(shape, *range(count))).astype(np.uint8)
    np.put_along_axis(costs, start[None], 4, axis=0)
    before, after = compute_energies([start, alpha_expansion(costs, edges, start)], costs, edges)
    assert after <= before < np.inf


@given(st.data(), sample_grid_shapes(40), st.sampled_from([2, 4, 12]), st.booleans())
def test_lattice_solution_has_small_residual(data, shape, offset_count, is_direct):
    edges = data.draw(sample_arrays((*shape, offset_count), 1, 1 / 128, 30))
    data_weights = data.draw(sample_arrays(shape, 0, 0.5, 1e4, np.inf))
    assume(data_weights.any())
    targets = data.draw(sample_arrays((1, *shape), 0, 1, 0.25))
    start = None if is_direct else np.zeros_like(targets)

    solution = (
        minimize_quadratic_energy(edges, data_weights, targets, np.zeros((*shape, 3), np.uint8), start, 1e-7)
        .ravel()
        .astype(float)
    )

    weights, free, flat_targets = build_adjacency(edges), np.isfinite(data_weights).ravel(), targets.ravel()
    free_weights = data_weights.ravel()[free]
    expected = ((weights @ solution)[free] + free_weights * flat_targets[free]) / (
        weights.sum(axis=1)[free] + free_weights
    )
    assert np.array_equal(solution[~free], flat_targets[~free])
    assert np.allclose(solution[free], expected, atol=1e-4)


@given(st.data(), sample_grid_shapes(10))
def test_shortest_paths_match_scipy(data, shape):
    lengths, sources = data.draw(sample_arrays((4, *shape), 1, 2, 50)), data.draw(arrays(bool, shape))
    assume(sources.any())
    expected = dijkstra(
        build_adjacency(lengths.transpose(1, 2, 0)), indices=np.flatnonzero(sources), min_only=True
    )
    distances, predecessors = find_shortest_paths(lengths, sources, np.inf)
    assert np.array_equal(distances.ravel(), expected)
    assert np.array_equal(predecessors < 0, sources.ravel())


@st.composite
def sample_map_problems(draw):
    count, states = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    unary = draw(sample_arrays((count, states), 0, 1, -3, 5, -np.inf)).astype(float)
    unary[np.isinf(unary).all(axis=1), -1] = 0
    half = draw(sample_arrays((count, count, states, states), 0, 1, -2, 4))
    return unary, half + half.transpose(1, 0, 3, 2)


@given(sample_map_problems())
def test_exact_map_solvers_match_brute_force(problem):
    count, states = problem[0].shape
    assignments = list(itertools.product(range(states), repeat=count))
    for solver, edges in (solve_astar, None), (solve_chain, list(itertools.pairwise(range(count)))):
        assert compute_score(*problem, solver(*problem), edges) == max(
            compute_score(*problem, assignment, edges) for assignment in assignments
        )


@given(sample_map_problems())
def test_belief_propagation_result_is_local_maximum(problem):
    solution = propagate_beliefs(*problem)[0].tolist()
    changes = ([*solution[:i], state, *solution[i + 1 :]] for i, state in np.ndindex(problem[0].shape))
    assert (
        -np.inf
        < compute_score(*problem, solution)
        == max(compute_score(*problem, assignment) for assignment in changes)
    )


@given(POINT_SETS, st.integers(1, 6))
def test_kmeans_centers_are_cluster_means(points, count):
    centers = fit_kmeans(points, count, iterations=200)
    labels = find_nearest_centers(points, centers)
    assert len(centers) == min(count, len(np.unique(points, axis=0)))
    for label in set(labels):
        assert centers[label] == pytest.approx(points[labels == label].mean(axis=0), abs=1e-4)


@given(POINT_SETS)
def test_clusterings_group_equal_points_and_use_consecutive_ids(points):
    distances = compute_squared_distances(points, points)
    for labels in spap(points), cluster_by_affinity(-distances, -10):
        assert (labels[:, None] == labels)[distances == 0].all()
        assert set(labels) == set(range(labels.max() + 1))


@given(POINT_SETS)
def test_linkage_similarity_is_mean_over_child_pairs(points):
    similarity = points @ points.T
    nodes = [build_dendrogram(similarity)]
    assert sorted(nodes[0].members) == list(range(len(points)))
    for cluster in nodes:
        nodes += cluster.children
        if cluster.children:
            between = similarity[np.ix_(*(child.members for child in cluster.children))]
            assert cluster.similarity == pytest.approx(between.mean(), abs=1e-3)
            assert cluster.similarity <= min(child.similarity for child in cluster.children) + 1e-3
