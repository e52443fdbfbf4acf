"""The adaptive Gaussian mixture Markov random field."""

import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import Array, FloatArray, LabelMap
from coseg.interactive.affinity import MIN_EXPONENT, compute_squared_differences
from coseg.interactive.classical.seeded import SeededMethod, sample_features
from coseg.interactive.scores import compute_cut_probabilities
from coseg.solvers.kmeans import find_nearest_centers, fit_kmeans
from coseg.solvers.potts import PottsSolver
from coseg.solvers.shortest_paths import STEP_LENGTHS

_COMPONENT_COUNT = 5
_EM_ITERATIONS = 8
_NOISE_VARIANCE = 16.0
"""Added to each variance, in squared gray levels, so that seeds of one color give a valid mixture."""


class Gmmrf(SeededMethod):
    """A graph cut whose color mixtures and contrast term are learned from the seeds (Blake et al., 2004).

    Each label's colors are modeled by a Gaussian mixture, fitted by EM. The scale of the contrast term is the
    mean squared difference between neighbors at the seeds. The weight of that term, `smoothness`, is fixed,
    whereas the paper tries to learn it by pseudo-likelihood.
    """

    smoothness = 50.0

    def compute_scores(self, seeds: LabelMap, label_count: int) -> FloatArray:
        colors = self.rgb.reshape(-1, 3).astype(np.float32) - 128
        samples = (sample_features(colors, seeds == label) for label in range(label_count))
        costs = np.stack([_compute_mixture_cost(colors, sample).reshape(seeds.shape) for sample in samples])
        differences = compute_squared_differences(self.rgb, 8).transpose(2, 0, 1)
        variance = 2 * float(differences[:, seeds != UNLABELED].mean()) + _NOISE_VARIANCE
        weights = self.smoothness / STEP_LENGTHS * np.exp(np.maximum(differences / -variance, MIN_EXPONENT))
        return compute_cut_probabilities(PottsSolver(weights).solve(costs, seeds), costs)


def _compute_mixture_cost(colors: FloatArray, samples: FloatArray) -> Array:
    """Return the negative log-likelihood of `colors` under a Gaussian mixture fitted to `samples`.

    scikit-learn's `GaussianMixture` would double the method's CPU time, and take 0.9 s to import.
    """
    centers = fit_kmeans(samples, _COMPONENT_COUNT, iterations=10)
    responsibilities = np.eye(len(centers))[find_nearest_centers(samples, centers)].T
    for _ in range(_EM_ITERATIONS):
        log_densities = _compute_log_densities(samples, samples, responsibilities)
        responsibilities = np.exp(log_densities - np.logaddexp.reduce(log_densities))
    log_densities = _compute_log_densities(colors, samples, responsibilities)
    maximum = log_densities.max(axis=0)
    cost: Array = -maximum - np.log(np.exp(np.maximum(log_densities - maximum, MIN_EXPONENT)).sum(axis=0))
    return cost


def _compute_log_densities(colors: FloatArray, samples: FloatArray, responsibilities: Array) -> FloatArray:
    """Fit each component to the weighted `samples`, and return its weighted log density at `colors`."""
    log_densities = np.empty((len(responsibilities), len(colors)), np.float32)
    for log_density, weights in zip(log_densities, responsibilities + 1e-9, strict=True):
        mean = weights @ samples / weights.sum()
        centered = samples - mean
        covariance = centered.T * weights @ centered / weights.sum() + _NOISE_VARIANCE * np.eye(3)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        whitened = whitening.astype(np.float32) @ colors.T - (whitening @ mean).astype(np.float32)[:, None]
        log_scale = np.log(weights.mean() * np.diag(whitening).prod())
        log_density[:] = log_scale - np.square(whitened).sum(axis=0) / 2
    return log_densities
