import numpy as np
import pytest
from scipy import special

from coseg.solvers.otsu import compute_otsu_threshold
from coseg.solvers.ridge import fit_ridge, solve_ridge
from coseg.solvers.softmax import log_softmax, softmax


@pytest.mark.parametrize("seed", range(5))
def test_otsu_minimizes_weighted_variance(seed):
    values, weights = np.random.default_rng(seed).random((2, 30))

    def compute_variance(threshold):
        classes = values < threshold, values >= threshold
        return sum(
            weights[mask].sum() * np.cov(values[mask], aweights=weights[mask], ddof=0) for mask in classes
        )

    expected = min(map(compute_variance, np.sort(values)[1:]))
    assert compute_variance(compute_otsu_threshold(values, weights)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "expected"), [([3], 3), ([3, 3], 3), ([9, 1, 1, 2, 9], 5.5), ([0, 0, 4], 2)]
)
def test_otsu_threshold_is_midpoint(values, expected):
    assert compute_otsu_threshold(np.float32(values)) == expected


def test_ridge_recovers_coefficients_and_ignores_zero_weight_samples():
    rng = np.random.default_rng(0)
    features, expected = rng.normal(size=(200, 6)).astype(np.float32), rng.normal(size=(6, 2))
    targets, weights = features @ expected + (3, -1), np.ones(200)
    targets[:20], weights[:20] = 99, 0
    coefficients, intercepts = fit_ridge(features, targets, weights, 1e-6)
    assert coefficients == pytest.approx(expected, abs=1e-3)
    assert intercepts == pytest.approx((3, -1), abs=1e-3)
    assert np.linalg.norm(fit_ridge(features, targets, weights, 1.0)[0]) < 0.6 * np.linalg.norm(expected)


def test_primal_and_dual_ridge_match_augmented_least_squares():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(8, 5)), rng.normal(size=8)
    expected = np.linalg.lstsq(np.r_[features, 2 * np.eye(5)], np.r_[targets, np.zeros(5)])[0]
    assert solve_ridge(features.T @ features, features.T @ targets, 4) == pytest.approx(expected, abs=1e-6)
    assert features.T @ solve_ridge(features @ features.T, targets, 4) == pytest.approx(expected, abs=1e-6)


def test_softmax_matches_scipy_for_large_logits():
    logits = np.random.default_rng(0).normal(1000, 3, (2, 3, 4)).astype(np.float32)
    np.testing.assert_allclose(softmax(logits), special.softmax(logits, -1), atol=1e-6, strict=True)
    np.testing.assert_allclose(log_softmax(logits), special.log_softmax(logits, -1), atol=1e-5, strict=True)


def test_min_logit_is_relative_to_row_maximum():
    assert np.log(softmax(np.array([500.0, 100.0]), min_logit=-20)) == pytest.approx([0, -20], abs=1e-6)
