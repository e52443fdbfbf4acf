import itertools

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.csgraph import maximum_flow

from coseg.core.errors import OptionError
from coseg.solvers.boykov_kolmogorov import push_flow
from coseg.solvers.expansion import alpha_expansion
from coseg.solvers.maxflow import GridCut


def list_edges(edges):
    """Return both node indices and the weight of every edge inside the grid."""
    _, height, width = edges.shape
    entries = [
        (y * width + x, (y + dy) * width + x + dx, weights[y, x])
        for weights, (dy, dx) in zip(edges, [(0, 1), (1, 0), (1, 1), (1, -1)], strict=False)
        for y, x in np.ndindex(height, width)
        if y + dy < height and 0 <= x + dx < width
    ]
    first, second, weight = np.array(entries).reshape(-1, 3).T
    return first.astype(int), second.astype(int), weight


def compute_energies(labelings, costs, edges):
    flat = np.reshape(labelings, (-1, costs[0].size)).astype(int)
    first, second, weight = list_edges(edges)
    unary = costs.reshape(len(costs), -1)[flat, np.arange(flat.shape[1])].sum(axis=1, dtype=float)
    return unary + (flat[:, first] != flat[:, second]) @ weight


def convert_to_costs(preference):
    return np.stack([np.maximum(preference, 0), np.maximum(-preference, 0)])


def enumerate_masks(size):
    return np.array(list(itertools.product([False, True], repeat=size)))


def compute_scipy_flow(preference, edges):
    first, second, weight = list_edges(edges)
    nodes, (excess, deficit) = np.arange(preference.size), convert_to_costs(preference.ravel())
    source, sink = len(nodes), len(nodes) + 1
    tails = np.r_[first, second, np.full_like(nodes, source), nodes]
    heads = np.r_[second, first, nodes, np.full_like(nodes, sink)]
    capacities = np.r_[weight, weight, excess, deficit].astype(np.int32)
    graph = sparse.csr_array((capacities, (np.int32(tails), np.int32(heads))), shape=(sink + 1, sink + 1))
    return maximum_flow(graph, source, sink).flow_value


@pytest.mark.parametrize("direction_count", [2, 4])
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (3, 4), (5, 2)])
def test_cut_is_smallest_mask_of_minimum_energy(direction_count, shape):
    rng = np.random.default_rng(0)
    masks = enumerate_masks(np.prod(shape))
    for _ in range(30):
        preference = rng.integers(-6, 7, shape).astype(np.float32)
        edges = rng.integers(0, 4, (direction_count, *shape)).astype(np.float32)
        cost = compute_energies(masks, convert_to_costs(preference), edges)
        assert np.array_equal(GridCut(edges).solve(preference).ravel(), masks[cost == cost.min()].all(axis=0))


@pytest.mark.parametrize("direction_count", [2, 4])
@pytest.mark.parametrize("strength", [3, 30, 300])
def test_flow_matches_scipy_with_cold_and_warm_start(direction_count, strength):
    rng = np.random.default_rng(strength)
    edges = (strength * rng.random((direction_count, 40, 50)) ** 2).round().astype(np.float32)
    cut = GridCut(edges)
    for _ in range(4):
        smooth = ndimage.gaussian_filter(rng.normal(size=(40, 50)), 4)
        preference = (200 * smooth + rng.normal(0, 10, smooth.shape)).round().astype(np.float32)
        mask = cut.solve(preference)
        assert (
            cut.flow
            == compute_scipy_flow(preference, edges)
            == compute_energies(mask, convert_to_costs(preference), edges)[0]
        )
        assert np.array_equal(mask, GridCut(edges).solve(preference))


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_infinite_preferences_fix_pixels_at_any_weight_scale(scale):
    preference = np.zeros((5, 9), np.float32)
    preference[:, 0], preference[:, -1] = np.inf, -np.inf
    edges = np.full((2, 5, 9), scale, np.float32)
    edges[0, :, 5] /= 2
    cut = GridCut(edges)
    assert cut.solve(preference).sum(axis=0).tolist() == [5] * 6 + [0] * 3
    assert cut.solve(-preference).sum(axis=0).tolist() == [0] * 6 + [5] * 3
    assert cut.flow == pytest.approx(2.5 * scale, rel=1e-5)


def test_zero_edge_weights_give_sign_of_preference():
    preference = np.array([[1e-6, -1e-6, 0, 5]], np.float32)
    assert GridCut(np.zeros((2, 1, 4), np.float32)).solve(preference).tolist() == [[True, False, False, True]]


@pytest.mark.parametrize(
    ("preference", "edges", "message"),
    [
        (np.zeros((2, 2)), np.ones((3, 2, 2)), "2 or 4"),
        (np.zeros((2, 2)), -np.ones((2, 2, 2)), "non-negative"),
        (np.zeros((2, 2)), np.full((2, 2, 2), np.nan), "finite"),
        (np.zeros((2, 3)), np.ones((2, 2, 2)), "shape"),
        (np.full((2, 2), np.nan), np.ones((2, 2, 2)), "NaN"),
        ([[0, 0], [0, 0]], np.ones((2, 2, 2)), "^preference must be ndarray"),
        (np.zeros((2, 2)), None, "^edges must be ndarray"),
    ],
)
def test_invalid_graph_raises_option_error(preference, edges, message):
    with pytest.raises(OptionError, match=message):
        GridCut(edges).solve(preference)


@pytest.mark.parametrize("direction_count", [2, 4])
@pytest.mark.parametrize("label_count", [1, 2, 4])
def test_expansion_result_is_local_minimum(direction_count, label_count):
    rng = np.random.default_rng(1)
    for _ in range(20):
        costs = rng.integers(0, 12, (label_count, 3, 4)).astype(np.float32)
        edges = rng.integers(0, 4, (direction_count, 3, 4)).astype(np.float32)
        labels = alpha_expansion(costs, edges, sweeps=20)
        for label in np.unique(labels):
            moves = np.where(enumerate_masks(12), label, labels.ravel())
            assert compute_energies(moves, costs, edges).min() == compute_energies(labels, costs, edges)[0]


def test_expansion_recovers_small_regions_from_noisy_costs():
    expected = np.zeros((60, 80), np.uint8)
    expected[5:20, 5:25], expected[35:55, 50:70], expected[35:55, 70:] = 1, 2, 3
    noise = np.random.default_rng(2).normal(0, 0.6, (5, 60, 80))
    costs = ((np.arange(5)[:, None, None] != expected) + noise).astype(np.float32)
    costs[1, 30:], costs[2:4, :30] = np.inf, np.inf
    assert (costs.argmin(axis=0) != expected).mean() > 0.15
    assert (alpha_expansion(costs, np.ones((2, 60, 80), np.float32)) != expected).mean() < 0.01


def test_expansion_counts_edges_that_leave_window():
    costs = np.zeros((3, 1, 60), np.float32)
    costs[1, 0, 30], costs[2] = -1, 9
    start = np.zeros((1, 60), np.uint8)
    edges = np.ones((2, 1, 60), np.float32)
    costs[1, 0, [0, -1]] = 9
    assert not alpha_expansion(costs, edges, start, sweeps=1).any()
    assert alpha_expansion(costs, edges / 4, start, sweeps=1)[0, 30] == 1
    assert not start.any()


@pytest.mark.parametrize("offset", [1, -1, 5, -5])
def test_push_flow_moves_excess_along_whole_line(offset):
    line = 12 + offset * np.array([-1, 0, 1])
    forward, reverse, excess = np.zeros((3, 25), np.int32)
    forward[line[:2]], reverse[line[1:]], excess[line] = 6, 6, (4, 4, -9)
    push_flow(forward, reverse, excess, offset)
    assert excess[line].tolist() == [0, 2, -3]
    assert (forward[line[:2]].tolist(), reverse[line[1:]].tolist()) == ([2, 0], [10, 12])


@pytest.mark.parametrize(
    "arguments", [{"sweeps": 1.5}, {"start": np.zeros((3, 2), np.uint8)}, {"edges": np.ones((2, 3, 2))}]
)
def test_expansion_error_names_invalid_parameter(arguments):
    with pytest.raises(OptionError) as caught:
        alpha_expansion(**{"costs": np.zeros((3, 2, 2)), "edges": np.ones((2, 2, 2))} | arguments)
    assert [caught.value.parameter] == list(arguments)
