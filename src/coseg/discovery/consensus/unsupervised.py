"""Discovering the classes of a group without labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coseg.core.constants import MAX_CLASSES
from coseg.discovery.consensus.arrays import subsample
from coseg.discovery.consensus.candidates import find_candidate_regions
from coseg.discovery.consensus.class_model import ClassModel
from coseg.discovery.consensus.classifier import PatchClassifier
from coseg.discovery.consensus.color_subclasses import find_color_subclasses
from coseg.discovery.consensus.cooccurrence import split_cooccurring_classes
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.discovery.consensus.instances import predict_coarse_instances
from coseg.discovery.consensus.region_clusters import RegionCluster, add_object_parts, cluster_regions
from coseg.discovery.consensus.static_background import (
    BackgroundModel,
    estimate_location_prior,
    merge_viewpoints,
    remove_turntable,
)
from coseg.features.deep import DeepFeatures

_MAX_COLOR_IMAGES = 24
_MAX_OCCLUSION_IMAGES = 10


def discover_classes(
    images: Sequence[Sequence[CropFeatures]], class_count: int | None, backbone: DeepFeatures
) -> tuple[ClassModel | None, list[RegionCluster]]:
    """Fit a model of the classes that recur in a sample of images.

    Args:
        images: For each image, the features of the full image and then those of its detail crops.
        class_count: The requested number of classes, or `None` to estimate it.
        backbone: Embeds masked regions, to test whether a cluster consists of two classes.

    Returns:
        The model, or `None` if nothing recurs, and the regions of each of its clusters.
    """
    max_classes = class_count or MAX_CLASSES
    full_images = [crops[0] for crops in images]
    background = BackgroundModel.fit(full_images)
    if background:
        full_images = [background.suppress_static_saliency(crop) for crop in full_images]
        images = [[full_image, *crops[1:]] for full_image, crops in zip(full_images, images, strict=True)]

    regions = find_candidate_regions(images)
    clusters = cluster_regions(regions, len(images), cluster_count=None)
    location_prior = estimate_location_prior(clusters[0], full_images) if background and clusters else None
    if location_prior is not None:
        clusters = merge_viewpoints(clusters, regions, location_prior)

    model = None
    if 0 < len(clusters) <= max_classes:
        turntable = background if location_prior is not None else None
        clusters = _split_and_complete_clusters(clusters, max_classes, backbone, turntable)
        model = _fit_class_model(clusters, max_classes)
    # The unconstrained result is preferred. Clustering is forced only if that misses the requested count.
    if class_count and (model is None or model.class_count != class_count):
        clusters = [
            add_object_parts(cluster) for cluster in cluster_regions(regions, len(images), class_count)
        ]
        model = _fit_class_model(clusters, max_classes) if clusters else None

    if model and background:
        crops = subsample(full_images, _MAX_OCCLUSION_IMAGES)
        masks = [predict_coarse_instances(model.classifier, crop).instance_map > 0 for crop in crops]
        model = replace(model, background=background.fit_occlusion(masks), location_prior=location_prior)
    return model, clusters


def _split_and_complete_clusters(
    clusters: Sequence[RegionCluster],
    max_classes: int,
    backbone: DeepFeatures,
    turntable: BackgroundModel | None,
) -> list[RegionCluster]:
    """Split co-occurring classes if `max_classes` allows it, and add attachments to the other clusters.

    `turntable` is the static background if the first cluster's object has a fixed location on it.
    """
    splits = []
    for index, cluster in enumerate(clusters):
        if turntable and index == 0:
            halves = split_cooccurring_classes(cluster, backbone, allow_rigid=True)
            splits.append([remove_turntable(cluster, halves, turntable)])
        else:
            splits.append(split_cooccurring_classes(cluster, backbone))
    if sum(map(len, splits)) > max_classes:
        splits = [[cluster] for cluster in clusters]
    # A half gets no attachments, because the other half would be attached to it again.
    return [
        add_object_parts(cluster) if result is cluster else result
        for cluster, split in zip(clusters, splits, strict=True)
        for result in split
    ]


def _fit_class_model(clusters: Sequence[RegionCluster], max_classes: int) -> ClassModel:
    """Fit the classifier, then search each cluster for color subclasses."""
    classifier = PatchClassifier.fit(clusters)
    class_ids, color_subclasses = np.arange(1, len(clusters) + 1), {}
    next_id = len(clusters) + 1
    for index, cluster in enumerate(clusters):
        crops = [region.crop for region in subsample(cluster, _MAX_COLOR_IMAGES)]
        # The search may stop early, so order the crops such that the first half spans the whole group.
        instances = (predict_coarse_instances(classifier, crop) for crop in crops[::2] + crops[1::2])
        subclasses = find_color_subclasses(instances, index + 1, next_id if next_id <= max_classes else 0)
        if subclasses:
            color_subclasses[index], class_ids[index] = subclasses, 0
            if next_id in subclasses.class_ids:
                next_id += 1
    return ClassModel(classifier, class_ids, color_subclasses)
