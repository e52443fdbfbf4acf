"""Splitting a cluster into two classes that share every proposal, such as a rider and a bicycle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.types import FloatArray, Mask
from coseg.discovery.atoms import AtomizedImage
from coseg.discovery.consensus.candidates import CandidateRegion
from coseg.discovery.consensus.cooccurrence import split_cooccurring_classes
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.discovery.method import Description
from coseg.discovery.prototypes import Prototypes
from coseg.features.deep import DeepFeatures, PatchFeatures, l2_normalize

_MAX_IMAGES_PER_CLUSTER = 48


@dataclass(frozen=True, eq=False)
class ClusterSplit:
    """For each class, the index of its cluster and its mean deep feature."""

    cluster_indices: Sequence[int]
    centroids: FloatArray

    def assign_classes(self, image: AtomizedImage, annotation: Mask) -> Mask:
        """Convert an (atom_count, cluster_count) `annotation` to (atom_count, class_count)."""
        class_annotation = annotation[:, self.cluster_indices]
        if len(self.cluster_indices) > annotation.shape[1]:
            similarities = (
                image.compute_features(np.eye(len(annotation), dtype=bool))["deep"] @ self.centroids.T
            )
            is_same_cluster = np.equal.outer(self.cluster_indices, self.cluster_indices)
            class_annotation &= similarities >= np.where(is_same_cluster, similarities[:, None], -1).max(2)
        return class_annotation


def split_clusters(
    prototypes: Prototypes, images: Sequence[AtomizedImage], sample: Sequence[Description], deep: DeepFeatures
) -> ClusterSplit:
    """Make one class of each cluster, or two where `split_cooccurring_classes` finds two."""
    best_embeddings = [image.compute_embeddings(image.proposals.masks[:1]) for image in images]
    membership = [(prototypes.compute_margins(embedding) > 0).any(0) for embedding in best_embeddings]
    cluster_indices, centroids = [], []
    for cluster in range(len(prototypes)):
        members = [index for index, is_member in enumerate(membership) if is_member[cluster]]
        stride = max(1, math.ceil(len(members) / _MAX_IMAGES_PER_CLUSTER))
        candidates = [_convert_best_proposal(index, sample[index]) for index in members[::stride]]
        for regions in split_cooccurring_classes(candidates, deep):
            cluster_indices.append(cluster)
            centroids.append(
                sum((region.embedding for region in regions), np.zeros(images[0].cls_embedding.shape))
            )
    return ClusterSplit(cluster_indices, l2_normalize(np.array(centroids, ndmin=2)))


def _convert_best_proposal(image_index: int, description: Description) -> CandidateRegion:
    features, saliency = description["patches"].astype(np.float32), description["saliency"]
    patches = PatchFeatures(features, saliency, description["summary"], description["binding"])
    rgb, mask = description["rgb"], description["members"][0][description["atoms"]]
    crop = CropFeatures.from_patch_features(Box.from_size((rgb.shape[1], rgb.shape[0])), rgb, patches)
    patch_coverage = cv2.resize(mask.astype(np.float32), saliency.shape[::-1], interpolation=cv2.INTER_AREA)
    coverage = crop.pool_patches(patch_coverage)
    return CandidateRegion(image_index, crop, coverage >= min(0.5, float(coverage.max())), is_dominant=True)
