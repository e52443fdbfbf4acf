"""Splitting a cluster into two classes that always occur together, such as a rider and a bicycle.

In context, their patches are as similar as those of a dog's head and body. When each is masked and passed
through the backbone alone, the head and the body remain similar, but the rider and the bicycle do not.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.types import FloatArray
from coseg.discovery.clustering import compute_mean_pairwise_similarity, is_background_cluster
from coseg.discovery.consensus.arrays import resize_mask
from coseg.discovery.consensus.candidates import CandidateRegion
from coseg.discovery.consensus.region_clusters import RegionCluster, compute_border_ratios, stack_embeddings
from coseg.features.deep import DeepFeatures, l2_normalize
from coseg.io.images import Photo

_MIN_REGION_COUNT = 4
_MAX_SIMILARITY_IN_CONTEXT = 0.78
_MAX_SIMILARITY_IN_ISOLATION = 0.37
_EARLY_STOPPING_MARGIN = 0.25  # Divided by the number of trials so far.
_MIN_AREA_FRACTION = 0.15
_MIN_AREA_FRACTION_STD = 0.11
_MIN_COOCCURRENCE_RATE = 0.6
_MIN_PAIRWISE_SIMILARITY = 0.48
_MAX_TRIALS = 6
_TRIAL_PATCH_COUNT = 130
_FILL_GRAY = np.uint8(120)
_POWER_ITERATIONS = 20
_KMEANS_ITERATIONS = 5


def split_cooccurring_classes(
    cluster: RegionCluster, backbone: DeepFeatures, allow_rigid: bool = False
) -> list[RegionCluster]:
    """Return `[cluster]`, or the two clusters that it consists of, the more salient first.

    The less salient one is dropped if only it is background. With `allow_rigid`, two objects are split even
    if their relative size is constant, like that of an object and its turntable.
    """
    if len(cluster) < _MIN_REGION_COUNT:
        return [cluster]
    centers = _fit_two_means(cluster)
    pairs = []
    for region in cluster:
        is_first = region.crop.patch_cluster_features @ (centers[0] - centers[1]) > 0
        pairs.append((region.intersect(is_first), region.intersect(~is_first)))
    areas = np.array([(first.area, second.area) for first, second in pairs])
    has_both = (areas > _MIN_AREA_FRACTION * areas.sum(axis=1, keepdims=True)).all(axis=1)
    if centers[0] @ centers[1] > _MAX_SIMILARITY_IN_CONTEXT or has_both.mean() < _MIN_COOCCURRENCE_RATE:
        return [cluster]
    # Two objects vary in relative size. A cup and its saucer, or a lamp and its shade, do not.
    if not allow_rigid and np.std(areas[:, 0] / areas.sum(axis=1)) < _MIN_AREA_FRACTION_STD:
        return [cluster]
    halves = [[region for region in half if region.patch_clusters.any()] for half in zip(*pairs, strict=True)]
    # Any two parts of a diverse class differ, such as the leaves and pots of house plants. Two classes are
    # each consistent across images.
    if (
        min(compute_mean_pairwise_similarity(stack_embeddings(half)) for half in halves)
        < _MIN_PAIRWISE_SIMILARITY
    ):
        return [cluster]
    trial_indices = np.argsort(-areas.min(axis=1), kind="stable")[: min(_MAX_TRIALS, has_both.sum())]
    if _are_similar_in_isolation([pairs[index] for index in trial_indices], backbone):
        return [cluster]
    halves.sort(key=_compute_mean_peak_saliency, reverse=True)
    is_background = [is_background_cluster(compute_border_ratios(half)) for half in halves]
    return halves[:1] if is_background == [False, True] else halves


def _fit_two_means(cluster: RegionCluster) -> FloatArray:
    """Return two unit centers of the patch clusters, initialized by the main axis of variance in a region."""
    features = [region.crop.patch_cluster_features[region.patch_clusters] for region in cluster]
    areas = [region.crop.patch_cluster_areas[region.patch_clusters] / region.area for region in cluster]
    centered = np.concatenate([rows - area @ rows for rows, area in zip(features, areas, strict=True)])
    points, weights = np.concatenate(features), np.concatenate(areas)
    axis = centered[np.argmax(weights * np.square(centered).sum(axis=1))]
    for _ in range(_POWER_ITERATIONS):
        axis = l2_normalize((weights * (centered @ axis)) @ centered)
    is_first = centered @ axis > 0
    for _ in range(_KMEANS_ITERATIONS):
        centers = l2_normalize(np.stack([weights * is_first, weights * ~is_first]) @ points)
        is_first = points @ (centers[0] - centers[1]) > 0
    return centers


def _are_similar_in_isolation(
    pairs: Sequence[tuple[CandidateRegion, CandidateRegion]], backbone: DeepFeatures
) -> bool:
    similarities: list[float] = []
    for count, (first, second) in enumerate(pairs, start=1):
        similarities.append(
            float(_embed_in_isolation(first, backbone) @ _embed_in_isolation(second, backbone))
        )
        if (
            count > 1
            and np.mean(similarities) > _MAX_SIMILARITY_IN_ISOLATION + _EARLY_STOPPING_MARGIN / count
        ):
            break
    return bool(np.mean(similarities) > _MAX_SIMILARITY_IN_ISOLATION)


def _embed_in_isolation(region: CandidateRegion, backbone: DeepFeatures) -> FloatArray:
    """Return the embedding of `region` from an image in which everything else is filled with gray."""
    coverage = cv2.resize(region.patch_mask.astype(np.float32), region.crop.working_size)
    mask = coverage >= min(0.5, coverage.max())
    slices = Box(*cv2.boundingRect(mask.view(np.uint8))).slices
    rgb = np.where(mask[slices][..., None], region.crop.rgb[slices], _FILL_GRAY)
    patches = backbone(Photo(rgb), patch_count=_TRIAL_PATCH_COUNT)
    rows, columns = patches.saliency.shape
    weights = resize_mask(mask[slices], (columns, rows)) ** 2
    return l2_normalize(np.tensordot(weights, patches.features, axes=2))


def _compute_mean_peak_saliency(cluster: RegionCluster) -> float:
    peaks = [region.crop.patch_cluster_saliency[region.patch_clusters].max() for region in cluster]
    return float(np.mean(peaks))
