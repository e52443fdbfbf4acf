"""Three multi-instance multi-label learners."""

from collections.abc import Callable, Mapping

import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.discovery.miml.bags import Bags
from coseg.features.deep import l2_normalize
from coseg.solvers.kmeans import fit_kmeans
from coseg.solvers.ridge import solve_ridge
from coseg.solvers.softmax import softmax

RegionPredictor = Callable[[FloatArray], Array]
"""Maps (region_count, embedding_dim) embeddings to (region_count, label_count) probabilities."""
Learner = Callable[[Bags], RegionPredictor]

_EM_ITERATIONS = 3
_OPTIMIZER_STEPS = 5
_L2_PENALTY = 0.02
_RBF_COUNT = 200
_RBF_SAMPLE_SIZE = 1000
_RBF_GAMMA = 5
_MAX_NEIGHBORS = 1500
_NEIGHBOR_TEMPERATURE = 0.04


def fit_logistic(bags: Bags) -> RegionPredictor:
    """Fit softmax regression by expectation-maximization. A bag's labels are the union of its regions'."""
    inputs = _append_intercept(bags.regions)
    # The curvature of softmax is at most 1/2, so one fixed bound on the Hessian makes every step safe.
    inverse_hessian = _invert_gram(inputs, bags.weights / 2, _L2_PENALTY)
    coefficients = np.zeros((inputs.shape[1], bags.prior.shape[1]), np.float32)
    targets = bags.prior
    for _ in range(_EM_ITERATIONS):
        for _ in range(_OPTIMIZER_STEPS):
            residuals = bags.weights[:, None] * (targets - softmax(inputs @ coefficients))
            coefficients += inverse_hessian @ (inputs.T @ residuals - _L2_PENALTY * coefficients)
        targets = bags.compute_posterior(softmax(inputs @ coefficients))
    return lambda regions: softmax(_append_intercept(regions) @ coefficients)


def fit_svm(bags: Bags) -> RegionPredictor:
    """Fit mi-SVM on radial basis functions: alternate a squared hinge loss with imputing hard labels."""
    rng = np.random.default_rng(0)
    indices = rng.choice(len(bags.weights), _RBF_SAMPLE_SIZE, p=bags.weights / bags.weights.sum())
    centers = l2_normalize(fit_kmeans(bags.regions[indices], _RBF_COUNT, iterations=3))

    def compute_rbf_features(regions: FloatArray) -> FloatArray:
        return _append_intercept(np.exp(_RBF_GAMMA * (regions @ centers.T - 1)))

    inputs = compute_rbf_features(bags.regions)
    pseudoinverse = _invert_gram(inputs, bags.weights, _L2_PENALTY / 2) @ (inputs.T * bags.weights)
    scores, posterior = np.zeros_like(bags.prior), bags.prior
    for _ in range(_EM_ITERATIONS):
        signs = np.where(posterior == posterior.max(1, keepdims=True), np.float32(1), np.float32(-1))
        for _ in range(_OPTIMIZER_STEPS):
            # A region beyond the margin has its own score as the target, which gives the hinge loss.
            coefficients = pseudoinverse @ (signs * np.maximum(signs * scores, 1))
            scores = inputs @ coefficients
        posterior = bags.compute_posterior(softmax(2 * scores))
    return lambda regions: softmax(2 * compute_rbf_features(regions) @ coefficients)


def fit_nearest_neighbors(bags: Bags) -> RegionPredictor:
    """Fit a soft nearest-neighbor vote. The other bags label each region, within its own bag's labels."""
    indices = np.argsort(-bags.weights, kind="stable")[:_MAX_NEIGHBORS]
    neighbors = bags.regions[indices]

    def vote_labels(similarities: Array, labels: Array) -> Array:
        probabilities: Array = softmax(similarities / _NEIGHBOR_TEMPERATURE) @ labels[indices]
        return probabilities

    similarities = bags.regions @ neighbors.T
    similarities[bags.bag_indices[:, None] == bags.bag_indices[indices]] = -1
    posterior = bags.compute_posterior(vote_labels(similarities, bags.prior))
    return lambda regions: vote_labels(regions @ neighbors.T, posterior)


LEARNERS: Mapping[str, Learner] = {
    "logistic": fit_logistic,
    "margin": fit_svm,
    "neighbours": fit_nearest_neighbors,
}


def _append_intercept(inputs: Array) -> FloatArray:
    return np.pad(inputs, ((0, 0), (0, 1)), constant_values=1)


def _invert_gram(inputs: FloatArray, sample_weight: FloatArray, l2_penalty: float) -> FloatArray:
    gram = (inputs.T * sample_weight) @ inputs
    return solve_ridge(gram.astype(np.float64), np.eye(len(gram)), l2_penalty)
