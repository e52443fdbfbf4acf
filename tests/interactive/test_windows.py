"""Compare the window Laplacians with a direct, per-window implementation of their definitions."""

import numpy as np
import pytest

from coseg.interactive.classical.windows import compute_reconstruction_weights, compute_spline_weights
from coseg.solvers.lattice import assemble_system

RGB = np.random.default_rng(0).integers(90, 130, (6, 7, 3), np.uint8)
RGB[:3, :4] = 100
RGB.flags.writeable = False
ALL_ACTIVE = np.ones(RGB.shape[:2], bool)


def sum_window_matrices(compute_window_matrix):
    indices, total = np.arange(42).reshape(6, 7), np.zeros((42, 42))
    for y, x in np.ndindex(6, 7):
        top, left = np.clip(y - 1, 0, 3), np.clip(x - 1, 0, 4)
        window = indices[top : top + 3, left : left + 3].ravel()
        center = window.tolist().index(indices[y, x])
        total[np.ix_(window, window)] += compute_window_matrix(RGB.reshape(-1, 3)[window] / 255, center)
    return total


def assemble_dense_laplacian(edge_weights):
    zeros = np.zeros((1, 6, 7), np.float32)
    return assemble_system(edge_weights, zeros[0], zeros)[0].to_sparse().toarray()


@pytest.mark.parametrize("center_only", [False, True])
def test_reconstruction_weights_match_definition(center_only):
    def compute_window_matrix(colors, center):
        matrix = np.zeros((9, 9))
        for j in [center] if center_only else range(9):
            differences = np.delete(colors, j, axis=0) - colors[j]
            weights = np.linalg.solve(differences @ differences.T + 1e-4 * np.eye(8), np.ones(8))
            residual = np.insert(-weights / weights.sum(), j, 1)
            matrix += np.outer(residual, residual)
        return matrix

    assert np.allclose(
        assemble_dense_laplacian(compute_reconstruction_weights(RGB, ALL_ACTIVE, 1e-4, center_only)),
        sum_window_matrices(compute_window_matrix),
        atol=1e-3,
    )


def test_spline_weights_match_definition():
    def compute_window_matrix(colors, _):
        green = -np.linalg.norm(colors[:, None] - colors, axis=2) + 0.01 * np.eye(9)
        linear = np.column_stack([np.ones(9), colors])
        system = np.block([[green, linear], [linear.T, -np.diag([0, 0.02, 0.02, 0.02])]])
        return 0.01 * np.linalg.inv(system)[:9, :9]

    assert np.allclose(
        assemble_dense_laplacian(compute_spline_weights(RGB, ALL_ACTIVE, 0.01, 0.02)),
        sum_window_matrices(compute_window_matrix),
        atol=1e-4,
    )
