"""Clustering the regions of a group into the classes that recur. All discovery methods use this."""

from dataclasses import dataclass, field

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.solvers.linkage import DendrogramNode, build_dendrogram

MAX_OBJECT_BORDER_RATIO = 0.3

_MIN_MERGE_SIMILARITY = 0.2
"""Branches with a lower mean similarity are never in one cluster."""
_MIN_CLUSTER_SIMILARITY = 0.28
_MAX_DISTINCT_SIMILARITY = 0.73
_MIN_BRANCH_SIMILARITY_RATIO = 0.45
"""A small branch is an outlier if its similarity to a cluster is below this fraction of the cluster's own."""
_SINGLETON_SIMILARITY = 0.5
_MIN_SECONDARY_IMAGE_FRACTION = 0.35
_MAX_SMALL_GROUP_SIZE = 6

_STRICTER_THRESHOLDS = range(1, 6)
_LOOSER_THRESHOLDS = range(-1, -40, -1)
_ALWAYS_SPLIT_THRESHOLD = -99
_MIN_VALIDATING_THRESHOLD = -2
"""Below this split threshold, more clusters were requested than the data supports, so loose ones count."""


def find_recurring_clusters(
    embeddings: FloatArray,
    *,
    cls_embeddings: FloatArray,
    image_indices: Array,
    is_dominant: Mask,
    border_ratios: Array,
    image_count: int,
    cluster_count: int | None = None,
    initial_labels: Array | None = None,
) -> list[list[int]]:
    """Cluster regions by average linkage, and split the dendrogram between different classes.

    Args:
        embeddings: L2-normalized, (region_count, embedding_dim).
        cls_embeddings: For each region, the L2-normalized embedding of the image or crop that contains it.
        image_indices: The image of each region.
        is_dominant: Whether each region is the main subject of its image.
        border_ratios: Each region's fraction of the image border, divided by its fraction of the area.
        image_count: The number of images, including those without a region.
        cluster_count: The split threshold is moved until this many clusters remain, if possible. Clearly
            different clusters are never merged: the rarest are dropped instead.
        initial_labels: Regions with the same label are merged first.

    Returns:
        The region indices of each recurring cluster, by descending image count. Other regions are omitted.
    """
    roots = build_dendrogram(embeddings @ embeddings.T, initial_labels).split_below(_MIN_MERGE_SIMILARITY)

    def count_images(members: list[int] | Array) -> int:
        return len(set(image_indices[members]))

    def is_foreground(members: list[int]) -> bool:
        if count_images(np.compress(is_dominant[members], members)) >= max(2, count_images(members) / 3):
            return True
        # A cluster that is rarely the main subject must be frequent, and must not be background.
        is_frequent = count_images(members) >= _MIN_SECONDARY_IMAGE_FRACTION * image_count
        return is_frequent and not is_background_cluster(border_ratios[members])

    def split_dendrogram(threshold: float, min_size: int) -> list[list[int]]:
        splitter = _DendrogramSplitter(embeddings, cls_embeddings, threshold, min_size)
        return [
            members
            for root in roots
            for members in splitter.split(root)
            if count_images(members) >= min_size
            and (threshold < _MIN_VALIDATING_THRESHOLD or is_foreground(members))
        ]

    min_size = 2 if image_count <= _MAX_SMALL_GROUP_SIZE else 3
    clusters = split_dendrogram(0, min_size)
    if cluster_count:
        has_surplus = len(clusters) > cluster_count
        thresholds = _STRICTER_THRESHOLDS if has_surplus else _LOOSER_THRESHOLDS
        trials = [(threshold, min_size) for threshold in thresholds]
        if not has_surplus:
            trials += [(_ALWAYS_SPLIT_THRESHOLD, 2), (_ALWAYS_SPLIT_THRESHOLD, 1)]
        for trial in trials:
            if len(clusters) == cluster_count or (len(clusters) > cluster_count) != has_surplus:
                break
            candidates = split_dendrogram(*trial)
            if len(candidates) >= min(cluster_count, len(clusters)):
                clusters = candidates
    return sorted(clusters, key=count_images, reverse=True)[:cluster_count]


def is_background_cluster(border_ratios: Array) -> bool:
    """Return whether regions with these `border_ratios` typically extend past the image border."""
    return bool(np.median(border_ratios) > MAX_OBJECT_BORDER_RATIO)


def compute_mean_pairwise_similarity(vectors: Array) -> float:
    """Return the mean cosine similarity of distinct L2-normalized rows, or 0.5 for a single row."""
    count = len(vectors)
    if count <= 1:
        return _SINGLETON_SIMILARITY
    return float(np.square(vectors.sum(axis=0)).sum() - count) / (count * (count - 1))


@dataclass(frozen=True)
class _DendrogramSplitter:
    embeddings: FloatArray
    cls_embeddings: FloatArray
    threshold: float
    """The logit above which a merge is undone."""
    min_size: int
    _cache: dict[DendrogramNode, list[list[int]]] = field(default_factory=dict)

    def split(self, node: DendrogramNode) -> list[list[int]]:
        """Undo the merges of different classes. A small branch stays in a cluster that is similar to it."""
        if node not in self._cache:
            self._cache[node] = self._split_uncached(node) if len(node.members) >= self.min_size else []
        return self._cache[node]

    def _split_uncached(self, root: DendrogramNode) -> list[list[int]]:
        # Descend past small branches, to the first node whose children could both be clusters.
        path = [root]
        while path[-1].children and min(len(child.members) for child in path[-1].children) < self.min_size:
            path.append(max(path[-1].children, key=lambda child: len(child.members)))
        children = path[-1].children
        clusters = [members for child in children for members in self.split(child)]
        if len(clusters) > 2 or (children and self._compute_split_logit(children) > self.threshold):
            return clusters
        for node, larger_child in zip(path, [*path[1:], None], strict=True):
            if larger_child and len(larger_child.members) >= self.min_size:
                similarity = compute_mean_pairwise_similarity(self.embeddings[larger_child.members])
                if node.similarity < _MIN_BRANCH_SIMILARITY_RATIO * similarity:
                    continue
            if len(node.members) >= self.min_size and self._is_compact(node.members):
                return [node.members]
        return clusters

    def _is_compact(self, members: list[int]) -> bool:
        if self.threshold < _MIN_VALIDATING_THRESHOLD:
            return True
        # A few regions out of many can be similar by chance, so a small cluster needs a margin.
        margin: float = 0.6 / max(len(members), 3) * (1 - len(members) / len(self.embeddings)) ** 0.5
        return compute_mean_pairwise_similarity(self.embeddings[members]) >= _MIN_CLUSTER_SIMILARITY + margin

    def _compute_split_logit(self, children: tuple[DendrogramNode, ...]) -> float:
        """Return the logit that two branches are different classes, not two poses or breeds of one.

        No fixed similarity decides this: a cow is more similar to a sheep than some dogs are to each other.
        The features are the similarity of the branches relative to their compactness, the gap between
        them, and their size.
        """
        small, large = sorted((child.members for child in children), key=len)
        small_embeddings, large_embeddings = self.embeddings[small], self.embeddings[large]
        # Regions of one image share a class token, which is then uninformative, so take the minimum.
        region_similarity = _compute_centroid_similarity(small_embeddings, large_embeddings)
        cls_similarity = _compute_centroid_similarity(self.cls_embeddings[small], self.cls_embeddings[large])
        similarity = min(region_similarity, cls_similarity)
        neighbor_similarity = (small_embeddings @ large_embeddings.T).max(axis=1).mean()
        axis = small_embeddings.mean(axis=0) - large_embeddings.mean(axis=0)
        gap = ((small_embeddings @ axis).min() - (large_embeddings @ axis).max()) / max(axis @ axis, 1e-9)
        # Class tokens that are more compact than the regions only indicate a shared scene.
        compactness = min(
            compute_mean_pairwise_similarity(self.cls_embeddings[large]),
            compute_mean_pairwise_similarity(large_embeddings) - 0.05,
        )
        support = 4.6 * np.log(len(small)) + 9.6 * compactness
        # Two poses with many images each also have a clear gap, but no two classes are this similar.
        pose_penalty = 40 * max(0, region_similarity - _MAX_DISTINCT_SIMILARITY)
        return float(support + 5.3 * gap - 7.9 * similarity - 14.8 * neighbor_similarity - pose_penalty - 6.3)


def _compute_centroid_similarity(small: FloatArray, large: FloatArray) -> float:
    """Return the cosine similarity of two clusters' centroids, corrected for their sample sizes."""
    large_compactness = compute_mean_pairwise_similarity(large)
    # A few images of one individual are far more compact than any class, so cap the small cluster's value.
    small_compactness = min(compute_mean_pairwise_similarity(small), large_compactness + 0.1)
    scale = np.sqrt(max(small_compactness * large_compactness, 1e-3))
    return float(small.mean(axis=0) @ large.mean(axis=0) / scale)
