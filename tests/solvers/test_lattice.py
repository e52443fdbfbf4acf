import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve

from coseg.interactive.affinity import compute_gaussian_weights
from coseg.interactive.classical.windows import compute_reconstruction_weights
from coseg.solvers.aggregation import generate_aggregation_levels
from coseg.solvers.lattice import STENCIL_OFFSETS, assemble_system, compute_degrees, minimize_quadratic_energy
from coseg.solvers.multigrid import MultigridSolver
from coseg.solvers.shortest_paths import find_shortest_paths
from coseg.solvers.tiling import generate_tile_levels


def create_image(height, width):
    """Return noisy regions with sharp edges."""
    rng = np.random.default_rng(0)
    regions = ndimage.gaussian_filter(rng.normal(size=(height, width, 3)), (4, 4, 0)) > 0
    rgb = (40 + 150 * regions + rng.normal(0, 6, regions.shape)).astype(np.uint8)
    rgb.flags.writeable = False
    return rgb


def compute_edge_weights(stencil, rgb):
    if stencil in (4, 8):
        return compute_gaussian_weights(rgb, stencil, 200.0)
    return compute_reconstruction_weights(
        rgb, np.ones(rgb.shape[:2], bool), 1e-4 if stencil == "all" else 1e-2, stencil != "all"
    )


def build_adjacency(edge_weights):
    height, width, _ = edge_weights.shape
    y, x, k = np.indices(edge_weights.shape).reshape(3, -1)
    v, u = y + STENCIL_OFFSETS[k, 0], x + STENCIL_OFFSETS[k, 1]
    is_inside = (v < height) & (u >= 0) & (u < width)
    entries = (
        edge_weights.ravel()[is_inside].astype(float),
        np.int32([y * width + x, v * width + u])[:, is_inside],
    )
    upper = sparse.csr_array(entries, shape=(height * width,) * 2)
    return upper + upper.T


@pytest.mark.parametrize(
    ("stencil", "is_direct"), [(4, False), (8, False), ("all", False), (8, True), ("center", True)]
)
def test_quadratic_energy_minimum_matches_direct_solver(stencil, is_direct):
    rgb = create_image(45, 58)
    edge_weights, rng = compute_edge_weights(stencil, rgb), np.random.default_rng(1)
    data_weights = rng.choice([0, 0.5, 1e4, np.inf], rgb.shape[:2], p=[0.97, 0.01, 0.01, 0.01]).astype(
        np.float32
    )
    data_weights[20:30, :40] = np.inf
    targets = rng.random((2, *data_weights.shape), np.float32)

    solution = minimize_quadratic_energy(
        edge_weights, data_weights, targets, rgb, None if is_direct else np.zeros_like(targets), 1e-7
    )

    weights, free, expected = (
        build_adjacency(edge_weights),
        np.isfinite(data_weights).ravel(),
        targets.reshape(2, -1).astype(float),
    )
    free_weights = data_weights.ravel()[free].astype(float)
    matrix = sparse.diags_array(weights.sum(axis=1)[free] + free_weights) - weights[free][:, free]
    rhs = free_weights * expected[:, free] + expected[:, ~free] @ weights[~free][:, free]
    expected[:, free] = spsolve(matrix.tocsc(), rhs.T).T
    assert np.abs(solution.reshape(2, -1) - expected).max() < 1e-4
    assert np.allclose(compute_degrees(edge_weights).ravel(), weights.sum(axis=1), atol=1e-2)


@pytest.mark.parametrize(("stencil", "max_iterations"), [(4, 45), (8, 45), ("all", 100)])
def test_multigrid_recovers_solution_within_iteration_limit(stencil, max_iterations):
    rgb = create_image(180, 200)
    data_weights = np.zeros(rgb.shape[:2], np.float32)
    data_weights[5, 5] = data_weights[170, 150] = 1e4
    matrix, _ = assemble_system(compute_edge_weights(stencil, rgb), data_weights, data_weights[None])
    levels = (
        generate_tile_levels(matrix, data_weights >= 0, data_weights > 0, rgb)
        if stencil == "all"
        else generate_aggregation_levels(matrix)
    )
    expected = ndimage.gaussian_filter(rgb[..., 0] / 255, 2).ravel()

    solution, iterations = MultigridSolver(matrix, levels).solve(
        matrix.to_sparse() @ expected, np.zeros(data_weights.size), 1e-5
    )

    assert np.abs(solution - expected).max() < 1e-3
    assert iterations <= max_iterations


@pytest.mark.parametrize("data_weights", [np.inf, 1e4, 15])
def test_system_dominated_by_data_term_is_solved(data_weights):
    """At 15, no row is dominated by its data term, and no edge is strong enough for aggregation."""
    ones = np.ones((1, 40, 40), np.float32)
    edge_weights = np.ones((40, 40, 2), np.float32)
    solution = minimize_quadratic_energy(
        edge_weights, ones[0] * np.float32(data_weights), ones, create_image(40, 40), 0 * ones, 1e-6
    )
    assert np.allclose(solution, 1, atol=1e-4)


def test_shortest_paths_match_scipy_and_respect_max_distance():
    lengths = np.random.default_rng(0).random((4, 21, 17), np.float32) + np.float32(0.01)
    sources = np.zeros((21, 17), bool)
    sources[3, 4] = sources[20, 16] = True
    graph = build_adjacency(lengths.transpose(1, 2, 0))
    expected = dijkstra(graph, indices=np.flatnonzero(sources), min_only=True)

    distances, predecessors = find_shortest_paths(lengths, sources, np.inf)

    assert np.allclose(distances.ravel(), expected, atol=1e-4)
    targets = np.flatnonzero(~sources)
    assert np.allclose(
        expected[predecessors[targets]] + graph[predecessors[targets], targets], expected[targets], atol=1e-4
    )
    assert np.allclose(find_shortest_paths(lengths, sources, 1.0)[0].ravel(), expected.clip(max=1), atol=1e-4)
