"""Prototypes of the recurring clusters among the salient proposals of a group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.discovery.atoms import AtomizedImage
from coseg.discovery.clustering import find_recurring_clusters
from coseg.features.deep import l2_normalize
from coseg.regions.nms import suppress_non_maxima
from coseg.regions.region_set import RegionSet

Clustering = Callable[[FloatArray], Array]
"""Maps L2-normalized rows to cluster labels."""

SAMPLE_SIZE = 160
"""The maximum number of images that are clustered."""
MAX_DISJOINT_CONTAINMENT = 0.3
"""Two regions are separate objects if they share at most this fraction of the smaller one."""
_MAX_OBJECTS_PER_IMAGE = 3
_MIN_HISTOGRAM_SIMILARITY = 0.55
_MIN_PART_SIMILARITY = 0.37
"""Two parts of a proposal with a lower cosine similarity are separate objects."""


@dataclass(frozen=True, eq=False)
class Prototypes:
    """The centroid of each cluster, by descending image count, and the similarity that a member needs."""

    centroids: FloatArray
    thresholds: FloatArray

    def __len__(self) -> int:
        return len(self.centroids)

    def compute_margins(self, embeddings: FloatArray) -> FloatArray:
        """Return (count, cluster_count) margins: positive for a member, -1 except at the nearest one."""
        similarities = embeddings @ self.centroids.T
        is_nearest = similarities == similarities.max(1, keepdims=True, initial=-1)
        return np.where(is_nearest, similarities - self.thresholds, -1)

    def compute_empty_confidence(self, image: AtomizedImage) -> float:
        """Return the confidence, from 0 to 1, that no salient proposal belongs to a cluster."""
        margins = self.compute_margins(image.compute_embeddings(image.proposals.masks[image.is_salient]))
        return float(np.clip(0.3 - 2 * margins.max(initial=-1), 0, 1))


def select_objects(image: AtomizedImage) -> RegionSet:
    """Return up to three disjoint salient proposals. If the best spans two objects, those replace it."""
    proposals = image.proposals
    containment = proposals.compute_containment()
    salient = np.flatnonzero(image.is_salient)
    # The proposals are already ranked, so each scores its negated rank.
    overlaps = containment[np.ix_(salient, salient)]
    selected = salient[
        suppress_non_maxima(overlaps, -salient, MAX_DISJOINT_CONTAINMENT, _MAX_OBJECTS_PER_IMAGE)
    ]
    # Histograms alone would split an object of two colors, such as a panda.
    if not len(selected) or not image.has_deep_features:
        return proposals[selected]
    areas = proposals.areas
    is_part = (
        (proposals.intersections[0] > 0.7 * areas) & (areas > 0.15 * areas[0]) & (areas < 0.9 * areas[0])
    )
    embeddings = image.compute_embeddings(proposals.masks)
    pairs = [
        (embeddings[i] @ embeddings[j], i, j)
        for i, j in combinations(np.flatnonzero(is_part).tolist(), 2)
        if containment[i, j] < MAX_DISJOINT_CONTAINMENT
    ]
    similarity, *parts = min(pairs, default=(np.inf,))
    return proposals[np.r_[parts, selected[1:]] if similarity < _MIN_PART_SIMILARITY else selected]


def fit_prototypes(
    images: Sequence[AtomizedImage], cluster_count: int | None, clustering: Clustering | None = None
) -> Prototypes:
    """Cluster the objects of `images` with `find_recurring_clusters`.

    Args:
        images: A sample of the group.
        cluster_count: The number of clusters, if the proposals allow it. None estimates it.
        clustering: Makes the initial, fine clusters, which separate poses and breeds.
    """
    objects = [(image, select_objects(image)) for image in images]
    embeddings = np.concatenate([image.compute_embeddings(regions.masks) for image, regions in objects])
    if not len(embeddings):
        return Prototypes(embeddings, np.zeros(0, np.float32))
    has_deep_features = images[0].has_deep_features
    image_indices = np.repeat(np.arange(len(images)), [len(regions) for _, regions in objects])
    cls_embeddings = np.stack([image.cls_embedding for image in images])[image_indices]
    clusters = find_recurring_clusters(
        embeddings,
        cls_embeddings=cls_embeddings if has_deep_features else embeddings,
        image_indices=image_indices,
        is_dominant=np.diff(image_indices, prepend=-1) > 0,
        border_ratios=np.concatenate(
            [image.compute_border_ratios(regions.masks) for image, regions in objects]
        ),
        image_count=len(images),
        cluster_count=cluster_count,
        initial_labels=clustering(embeddings) if clustering else None,
    )
    if not cluster_count and not has_deep_features:
        clusters = [
            rows for rows in clusters if _has_cross_image_match(embeddings[rows], image_indices[rows])
        ]
    objectness = np.concatenate([regions.objectness for _, regions in objects])
    sums = [objectness[rows] @ embeddings[rows] for rows in clusters]
    centroids = l2_normalize(np.reshape(sums, (-1, embeddings.shape[1])))
    medians = [
        np.median(embeddings[rows] @ centroid) for rows, centroid in zip(clusters, centroids, strict=True)
    ]
    return Prototypes(centroids, 0.7 * np.array(medians, np.float32) - 0.13)


def _has_cross_image_match(embeddings: FloatArray, image_indices: Array) -> bool:
    """Any two histograms are somewhat similar, so require a closer pair from two different images."""
    is_match = embeddings @ embeddings.T > _MIN_HISTOGRAM_SIMILARITY
    return bool(np.any(is_match & (image_indices[:, None] != image_indices)))
