"""SPAP: spectral embedding followed by affinity propagation, which needs no cluster count."""

import numpy as np

from coseg.core.types import Array
from coseg.core.validation import validate_arguments
from coseg.solvers.kmeans import compute_squared_distances

_DAMPING = 0.8
_MAX_ITERATIONS = 200
_CONVERGENCE_ITERATIONS = 20
_TIE_BREAK_FRACTION = 1e-3
_MIN_GAIN_RATIO = 1.001
"""A new exemplar must gain this multiple of its cost, so that rounding cannot make the local search cycle."""


@validate_arguments
def spap(points: Array, sigma: float = 1.0, max_dimensions: int = 16, preference: float = -2.0) -> Array:
    """Cluster points, and choose the number of clusters automatically.

    The method is from the appendix of "Saliency based multiple object cosegmentation by ensemble MIML
    learning", with the signs of its equations 9 and 12 corrected. It takes O(N^3) time and O(N^2) memory.

    Args:
        points: N x D.
        sigma: The width of the Gaussian affinity. Points that are much farther apart are unrelated.
        max_dimensions: The maximum dimension of the embedding.
        preference: The negative cost of a cluster, in squared distances of the embedding, where unrelated
            points are 2 apart. A lower value gives fewer clusters.

    Returns:
        N consecutive integer cluster ids, starting at 0.

    Raises:
        OptionError: An argument has the wrong type.
    """
    affinity = np.exp(-compute_squared_distances(points, points) / (2 * sigma**2))
    embedding = _compute_spectral_embedding(affinity, max_dimensions)
    return cluster_by_affinity(-compute_squared_distances(embedding, embedding), preference)


def cluster_by_affinity(similarity: Array, preference: float) -> Array:
    """Return a cluster id for each point, by affinity propagation (Frey and Dueck, 2007).

    `similarity[i, k] <= 0` scores point k as the exemplar of point i, and `preference < 0` scores any point
    as its own. For nearly equal points, which a good embedding produces, the messages oscillate between
    selecting all and none of them. A local search on the same objective therefore finishes the result.
    Importing scikit-learn's implementation would add a tenth to a typical `miml` run.
    """
    point_count = len(similarity)
    if point_count < 2:
        return np.zeros(point_count, np.intp)
    similarity = np.array(similarity, np.float32)
    np.fill_diagonal(similarity, preference)
    # Equal points would never agree on an exemplar, so lower indices are slightly favored.
    bias = _TIE_BREAK_FRACTION * np.abs(similarity).max() * np.arange(point_count) / point_count
    similarity -= bias.astype(np.float32)
    responsibility, availability = np.zeros_like(similarity), np.zeros_like(similarity)
    exemplars: list[int] = []
    stable_count = 0
    for _ in range(_MAX_ITERATIONS):
        responsibility += (1 - _DAMPING) * (
            _compute_responsibility(similarity, availability) - responsibility
        )
        availability += (1 - _DAMPING) * (_compute_availability(responsibility) - availability)
        previous, exemplars = (
            exemplars,
            np.flatnonzero(responsibility.diagonal() + availability.diagonal() > 0).tolist(),
        )
        stable_count = stable_count + 1 if exemplars and previous == exemplars else 0
        if stable_count == _CONVERGENCE_ITERATIONS:
            break
    np.fill_diagonal(similarity, 0)
    labels: Array = similarity[:, _refine_exemplars(similarity, preference, exemplars or [0])].argmax(1)
    return labels


def _compute_responsibility(similarity: Array, availability: Array) -> Array:
    rows, scores = np.arange(len(similarity)), similarity + availability
    best = scores.argmax(1)
    messages: Array = similarity - scores[rows, best][:, None]
    scores[rows, best] = -np.inf
    messages[rows, best] = similarity[rows, best] - scores.max(1)
    return messages


def _compute_availability(responsibility: Array) -> Array:
    support = np.maximum(responsibility, 0)
    np.fill_diagonal(support, responsibility.diagonal())
    support_of_others = support.sum(0) - support
    messages: Array = np.minimum(support_of_others, 0)
    np.fill_diagonal(messages, support_of_others.diagonal())
    return messages


def _compute_spectral_embedding(affinity: Array, max_dimensions: int) -> Array:
    """Return the normalized Laplacian's lowest eigenvectors, up to the largest eigengap, with unit rows."""
    scale = 1 / np.sqrt(affinity.sum(1, dtype=np.float64))
    eigenvalues, eigenvectors = np.linalg.eigh(np.eye(len(affinity)) - scale[:, None] * affinity * scale)
    # With a final eigenvalue of 1, points that are all unrelated get one dimension each.
    eigengaps = np.diff(np.append(eigenvalues, 1.0)[: max_dimensions + 1])
    rows = eigenvectors[:, : int(eigengaps.argmax()) + 1]
    embedding: Array = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return embedding


def _refine_exemplars(similarity: Array, preference: float, exemplars: list[int]) -> list[int]:
    """Remove or add one exemplar at a time while that increases the net similarity."""
    while True:
        scores = similarity[:, exemplars]
        best_scores = scores.max(1)
        if len(exemplars) > 1:
            second_scores = np.partition(scores, -2, axis=1)[:, -2]
            losses = np.bincount(scores.argmax(1), best_scores - second_scores, len(exemplars))
            if losses.min() < -preference:
                del exemplars[int(losses.argmin())]
                continue
        gains = np.maximum(similarity - best_scores[:, None], 0).sum(0)
        if gains.max() <= -preference * _MIN_GAIN_RATIO:
            return exemplars
        exemplars.append(int(gains.argmax()))
