import itertools

import numpy as np
import pytest

from coseg.discovery.multisearch.weights import fit_feature_weights


@pytest.mark.parametrize("feature_count", [1, 2, 3])
@pytest.mark.parametrize("variance_penalty", [1, 100])
def test_weights_are_optimal_on_simplex_grid(feature_count, variance_penalty):
    grid = np.array([w for w in itertools.product(range(41), repeat=feature_count) if sum(w) == 40]) / 40
    for seed in range(10):
        rng = np.random.default_rng(seed)
        similarities = rng.normal(
            rng.random((feature_count, 1)), rng.random((feature_count, 1)) / 4, (feature_count, 30)
        )
        weights = fit_feature_weights(similarities, variance_penalty)
        weighted = np.vstack([weights, grid]) @ similarities
        objective = weighted.mean(1) - variance_penalty * weighted.var(1)
        assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
        assert objective[0] >= objective.max() - 1e-6


def test_weights_are_defined_for_one_pair_and_no_pairs():
    assert fit_feature_weights(np.array([[0.2], [0.7]])).tolist() == [0, 1]
    assert fit_feature_weights(np.zeros((2, 0))).tolist() == [0.5, 0.5]
