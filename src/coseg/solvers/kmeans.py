"""k-means: Lloyd's algorithm and two initializations."""

from typing import Literal

import numpy as np

from coseg.core.types import Array, FloatArray

_MIN_NORM = np.float32(1e-12)


def fit_kmeans(points: Array, n_clusters: int, iterations: int = 25) -> FloatArray:
    """Cluster `points` (N x D) from a k-means++ initialization with a fixed seed.

    Returns:
        `n_clusters` x D centers, or one for each distinct point if there are fewer.
    """
    points = np.asarray(points, np.float32)
    return refine_centers(points, _sample_initial_centers(points, n_clusters), iterations)[0]


def refine_centers(
    points: FloatArray,
    initial_centers: FloatArray,
    iterations: int,
    metric: Literal["euclidean", "cosine"] = "euclidean",
) -> tuple[FloatArray, Array]:
    """Run Lloyd's algorithm on `points` (N x D) until it converges, for at most `iterations`.

    Returns:
        The K x D centers and the N labels of the last assignment. Each center is the mean of its points,
        unnormalized for either `metric`. An empty cluster keeps its previous center.
    """
    centers = initial_centers.copy()
    assign_labels = find_nearest_centers if metric == "euclidean" else _find_most_similar_centers
    labels = np.full(len(points), -1)
    for _ in range(iterations):
        previous_labels, labels = labels, assign_labels(points, centers)
        if np.array_equal(previous_labels, labels):
            break
        membership = np.zeros((len(centers), len(points)), np.float32)
        membership[labels, np.arange(len(points))] = 1
        sizes = np.bincount(labels, minlength=len(centers)).astype(np.float32)[:, None]
        np.divide(membership @ points, sizes, out=centers, where=sizes > 0)
    return centers, labels


def select_farthest_points(points: FloatArray, count: int, first_index: int = 0) -> FloatArray:
    """Return `count` rows of `points` by farthest-first traversal, which gives outliers their own centers.

    The last distinct point is repeated if there are fewer than `count`.
    """
    half_norms = np.einsum("ij,ij->i", points, points) / 2
    min_distances = np.full(len(points), np.inf, np.float32)
    indices = [first_index]
    for _ in range(count - 1):
        last_index = indices[-1]
        distances = half_norms - points @ points[last_index] + half_norms[last_index]
        farthest_index = int(np.minimum(min_distances, distances, out=min_distances).argmax())
        indices.append(farthest_index if min_distances[farthest_index] > 0 else last_index)
    return points[indices]


def find_nearest_centers(points: Array, centers: Array) -> Array:
    """Return the index of the nearest row of `centers` for each row of `points`."""
    scores = points @ centers.T
    scores -= np.square(centers).sum(1) / 2
    indices: Array = scores.argmax(1)
    return indices


def compute_squared_distances(first: Array, second: Array) -> Array:
    """Return the squared Euclidean distance from each row of `first` to each row of `second`."""
    distances: Array = np.square(first).sum(1)[:, None] - 2 * first @ second.T + np.square(second).sum(1)
    return np.maximum(distances, 0, out=distances)


def _find_most_similar_centers(points: Array, centers: Array) -> Array:
    norms = np.sqrt(np.einsum("ij,ij->i", centers, centers))
    indices: Array = (points @ (centers / np.maximum(norms, _MIN_NORM)[:, None]).T).argmax(1)
    return indices


def _sample_initial_centers(points: FloatArray, count: int) -> FloatArray:
    """k-means++ (Arthur and Vassilvitskii, 2007)."""
    rng = np.random.default_rng(0)
    indices = [int(rng.integers(len(points)))]
    min_distances = np.full(len(points), np.inf)
    while len(indices) < count:
        offsets = points - points[indices[-1]]
        min_distances = np.minimum(min_distances, np.einsum("ij,ij->i", offsets, offsets))
        if not min_distances.any():
            break
        indices.append(int(rng.choice(len(points), p=min_distances / min_distances.sum())))
    return points[indices]
