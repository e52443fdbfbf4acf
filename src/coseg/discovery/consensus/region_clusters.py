"""Clustering the candidate regions of a group. Each cluster usually becomes one class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coseg.core.types import Array
from coseg.discovery.clustering import find_recurring_clusters
from coseg.discovery.consensus.arrays import subsample
from coseg.discovery.consensus.candidates import CandidateRegion
from coseg.discovery.consensus.prototypes import refine_by_prototype
from coseg.features.deep import l2_normalize

_MAX_REFERENCE_REGIONS = 24
_STATIC_RECURRENCE_LOGIT = 3  # On a static background everything recurs, so a constant replaces that term.

type RegionCluster = list[CandidateRegion]


def cluster_regions(
    regions: Sequence[CandidateRegion], image_count: int, cluster_count: int | None
) -> list[RegionCluster]:
    """Return the recurring clusters, most frequent first: `cluster_count` of them if the regions allow it."""
    clusters = find_recurring_clusters(
        stack_embeddings(regions),
        cls_embeddings=np.stack([region.crop.cls_embedding for region in regions]),
        image_indices=np.array([region.image_index for region in regions]),
        is_dominant=np.array([region.is_dominant for region in regions]),
        border_ratios=compute_border_ratios(regions),
        image_count=image_count,
        cluster_count=cluster_count,
    )
    return [_refine_cluster([regions[index] for index in indices]) for indices in clusters]


def stack_embeddings(regions: Sequence[CandidateRegion]) -> Array:
    return np.stack([region.embedding for region in regions])


def compute_border_ratios(regions: Sequence[CandidateRegion]) -> Array:
    """Return each region's fraction of its crop's border, divided by its fraction of the crop's area."""
    return np.array(
        [region.crop.border_fractions @ region.patch_clusters / (region.area + 1e-9) for region in regions]
    )


def add_object_parts(cluster: RegionCluster) -> RegionCluster:
    """Add the salient patch clusters that differ from their object but belong to it, such as wheels.

    The object attends to an attachment, and in other crops similar features are foreground, not background.
    """
    if len(cluster) < 2:
        return cluster
    references = subsample(cluster, _MAX_REFERENCE_REGIONS)
    features = np.concatenate([l2_normalize(region.crop.patch_cluster_features) for region in references])
    is_foreground = np.concatenate([region.crop.is_salient | region.patch_clusters for region in references])
    offsets = np.cumsum([0, *(len(region.patch_clusters) for region in references[:-1])])
    completed = []
    for region in cluster:
        crop, patch_clusters = region.crop, region.patch_clusters.copy()
        candidates = crop.is_salient & ~patch_clusters
        similarity = l2_normalize(crop.patch_cluster_features[candidates]) @ features.T
        is_other_crop = [reference.crop is not crop for reference in references]
        # The highest similarity within each reference crop, averaged over those crops.
        foreground_similarity, background_similarity = (
            np.maximum.reduceat(similarity * side, offsets, axis=1)[:, is_other_crop].mean(axis=1)
            for side in (is_foreground, ~is_foreground)
        )
        # The coefficients are fitted; see "Where the constants come from" in docs/consensus.md.
        recurrence_logit = 24.8 * foreground_similarity - 21 * background_similarity
        logit = 12.5 * crop.attention_affinity[candidates] @ patch_clusters
        logit = logit + (_STATIC_RECURRENCE_LOGIT if crop.is_static.any() else recurrence_logit) - 6.5
        patch_clusters[candidates] = logit > 0
        completed.append(replace(region, patch_clusters=patch_clusters))
    return completed


def _refine_cluster(cluster: RegionCluster) -> RegionCluster:
    """Repeat prototype matching within the cluster, from one region per crop, if possible a dominant one."""
    region_by_crop = {
        region.crop: region for region in sorted(cluster, key=lambda region: region.is_dominant)
    }
    regions = region_by_crop.values()
    matches = refine_by_prototype(list(region_by_crop), [region.patch_clusters for region in regions])
    return [replace(region, patch_clusters=match) for region, match in zip(regions, matches, strict=True)]
