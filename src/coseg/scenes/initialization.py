"""The initial clustering of superpixels. Each function returns a cluster index per superpixel."""

import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.features.histograms import compute_region_histograms, relabel_sequential
from coseg.scenes.superpixels import Superpixels
from coseg.solvers.kmeans import compute_squared_distances, find_nearest_centers, fit_kmeans

_KMEANS_ITERATIONS = 8
_KMEANS_BASE_POINTS = 1000
_KMEANS_POINTS_PER_CLUSTER = 25
_MEAN_SHIFT_ITERATIONS = 10
_MEAN_SHIFT_POINTS = 1500
_MEAN_SHIFT_SEEDS_PER_CLUSTER = 4
_GRAPH_SCALE = 100
_GRAPH_SIGMA = 0.6
_MEAN_TO_MIN_SEGMENT_AREA = 5


def cluster_by_kmeans(embeddings: FloatArray, n_clusters: int) -> Array:
    stride = 1 + len(embeddings) // (_KMEANS_POINTS_PER_CLUSTER * n_clusters + _KMEANS_BASE_POINTS)
    return find_nearest_centers(embeddings, fit_kmeans(embeddings[::stride], n_clusters, _KMEANS_ITERATIONS))


def cluster_by_mean_shift(embeddings: FloatArray, n_clusters: int) -> Array:
    """Run mean shift with a flat kernel that contains about 1 / `n_clusters` of the points.

    scikit-learn's `MeanShift` moves one seed at a time, which makes a parse about 10 times slower.
    """
    points = embeddings[:: 1 + len(embeddings) // _MEAN_SHIFT_POINTS]
    modes = fit_kmeans(points, _MEAN_SHIFT_SEEDS_PER_CLUSTER * n_clusters, iterations=0)
    quantiles = np.quantile(compute_squared_distances(modes, points), 1 / n_clusters, axis=1)
    squared_bandwidth = np.median(quantiles) + 1e-6
    for _ in range(_MEAN_SHIFT_ITERATIONS):
        kernel = (compute_squared_distances(modes, points) <= squared_bandwidth).astype(np.float32)
        support = kernel.sum(axis=1, keepdims=True)
        np.divide(kernel @ points, support, out=modes, where=support > 0)
    # Drop each mode that is within half a bandwidth of one with more support.
    modes = modes[np.argsort(-support[:, 0], kind="stable")]
    is_duplicate = np.tril(compute_squared_distances(modes, modes) < squared_bandwidth / 4, -1).any(axis=1)
    return find_nearest_centers(embeddings, modes[~is_duplicate])


def cluster_by_graph(superpixels: Superpixels, n_clusters: int) -> Array:
    """Run Felzenszwalb and Huttenlocher's method at half resolution. `n_clusters` sets the minimum area."""
    from skimage.segmentation import felzenszwalb

    rgb, index_map = superpixels.rgb[::2, ::2], superpixels.index_map[::2, ::2]
    min_area = index_map.size // (_MEAN_TO_MIN_SEGMENT_AREA * n_clusters)
    regions, count = relabel_sequential(felzenszwalb(rgb, _GRAPH_SCALE, _GRAPH_SIGMA, min_area))
    assignments: Array = compute_region_histograms(index_map, superpixels.count, regions, count).argmax(
        axis=1
    )
    return assignments
