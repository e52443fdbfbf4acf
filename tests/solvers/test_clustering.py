import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from coseg.core.errors import OptionError
from coseg.solvers.kmeans import (
    compute_squared_distances,
    find_nearest_centers,
    fit_kmeans,
    refine_centers,
    select_farthest_points,
)
from coseg.solvers.linkage import build_dendrogram
from coseg.solvers.spap import cluster_by_affinity, spap


def create_blobs(sizes, sigma=0.3):
    expected = np.repeat(np.arange(len(sizes)), sizes)
    return 6 * np.eye(8)[expected] + np.random.default_rng(0).normal(0, sigma, (len(expected), 8)), expected


def is_same_partition(labels, expected):
    return np.array_equal(labels[:, None] == labels, expected[:, None] == expected)


@pytest.mark.parametrize("sizes", [[1], [2], [30], [20, 20], [100, 3], [40, 10, 5, 25, 3]])
@pytest.mark.parametrize("sigma", [0, 0.2])
def test_spap_infers_cluster_count(sizes, sigma):
    points, expected = create_blobs(sizes, sigma)
    assert is_same_partition(spap(points), expected)


def test_spap_does_not_split_elongated_clusters():
    x = np.linspace(0, 3, 40)
    points = np.concatenate([np.c_[x, np.zeros(40)], np.c_[x, np.full(40, 5)]])
    expected = np.repeat([0, 1], 40)
    assert is_same_partition(spap(points, sigma=1.5), expected)
    assert cluster_by_affinity(-compute_squared_distances(points, points), -2).max() > 1


def test_affinity_propagation_recovers_blobs():
    points, expected = create_blobs([15, 10, 20])
    assert is_same_partition(cluster_by_affinity(-compute_squared_distances(points, points), -30), expected)


def test_kmeans_centers_equal_blob_means():
    points, expected = create_blobs([30, 20, 25])
    centers = fit_kmeans(points, 3)
    labels = find_nearest_centers(points, centers)
    assert is_same_partition(labels, expected)
    assert np.allclose(centers[labels[0]], points[:30].mean(0), atol=1e-5)


def test_kmeans_center_count_is_limited_to_distinct_points():
    assert len(fit_kmeans(np.repeat(np.eye(2), 5, axis=0), 6)) == 2


@pytest.mark.parametrize(("metric", "expected"), [("euclidean", [0, 0, 1, 1]), ("cosine", [0, 1, 0, 1])])
def test_refine_centers_uses_metric_and_keeps_empty_cluster(metric, expected):
    points = np.float32([[2, 1], [1, 2], [20, 10], [10, 20]])
    initial_centers = np.float32([[2, 1], [10, 20], [-50, -50]])
    centers, labels = refine_centers(points, initial_centers, 10, metric)
    assert labels.tolist() == expected
    assert centers.tolist() == [*(points[labels == label].mean(0).tolist() for label in (0, 1)), [-50, -50]]
    assert initial_centers[0].tolist() == [2, 1]


def test_farthest_points_start_at_first_index_and_repeat_last_point():
    points = np.float32([[0], [1], [1], [10], [4]])
    assert select_farthest_points(points, 5, first_index=1).ravel().tolist() == [1, 10, 4, 0, 0]


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.6])
def test_split_below_matches_scipy_flat_clusters(threshold):
    points = np.random.default_rng(1).normal(size=(40, 5))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    labels = fcluster(linkage(points, "average", "cosine"), 1 - threshold, "distance")
    clusters = build_dendrogram(points @ points.T).split_below(threshold)
    expected = {frozenset(np.flatnonzero(labels == label)) for label in set(labels)}
    assert {frozenset(cluster.members) for cluster in clusters} == expected


def test_linkage_merges_groups_first_and_reports_unpenalized_similarity():
    similarity = np.array([[1, 0.9, 0.2], [0.9, 1, 0.1], [0.2, 0.1, 1]])
    root = build_dendrogram(similarity, np.array([5, 7, 5]))
    assert [child.members for child in root.children] == [[0, 2], [1]]
    assert (root.similarity, root.children[0].similarity) == pytest.approx((0.5, 0.2))


def test_spap_rejects_wrong_type():
    with pytest.raises(OptionError, match=r"^sigma must be float"):
        spap(np.eye(3), sigma="1")
