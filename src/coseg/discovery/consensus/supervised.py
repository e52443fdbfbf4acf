"""Fitting the classes that a user's examples ask for, with the discovered clusters as pseudo-labels.

Two images say little about a class as diverse as dogs, but the group says much. So the clusters are
discovered as usual. The examples select among them, give them ids, add what they miss and correct errors.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import Array
from coseg.discovery.consensus.annotation import CropAnnotation
from coseg.discovery.consensus.candidates import NO_IMAGE_INDEX, CandidateRegion, find_matching_regions
from coseg.discovery.consensus.class_model import ClassModel
from coseg.discovery.consensus.classifier import RESPONSE_THRESHOLD, PatchClassifier
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.discovery.consensus.region_clusters import RegionCluster
from coseg.discovery.consensus.training_sets import ClassTrainingSet, build_training_sets
from coseg.features.deep import l2_normalize
from coseg.refinement.graph_cut import refine_labels

_MIN_MATCH_RESPONSE = 0.3
_MIN_FRACTION_OF_BEST_RESPONSE = 0.6
_MIN_PSEUDO_LABEL_SIMILARITY = 0.5
_MIN_PSEUDO_LABEL_AREA_FRACTION = 0.15
_MIN_FALSE_POSITIVE_SCORE = 0.2
_MIN_REJECTED_FRACTION = 0.6
_MAX_NEGATIVE_CLUSTER_SIMILARITY = 0.75  # A negative that is closer to a class cannot be its own cluster.
_MIN_HARD_NEGATIVE_SIMILARITY = 0.85
_MAX_SUPPORT_VECTORS = 1200
_MAX_RESIDUAL_MASKS = 8


def fit_to_annotations(
    crops: Sequence[CropFeatures],
    annotations: Sequence[CropAnnotation],
    discovered: ClassModel | None,
    clusters: Sequence[RegionCluster],
    others_from: int | None,
) -> ClassModel | None:
    """Fit a model of the annotated classes.

    Args:
        crops: All crops of the sample.
        annotations: The user's labels.
        discovered: The model that `discover_classes` returned for the sample.
        clusters: The clusters that it returned.
        others_from: The first class id for clusters that no annotation labels; see `Teachable.learn_from`.

    Returns:
        The model, or `None` if nothing is annotated and nothing recurs.
    """
    annotated = build_training_sets(annotations)
    free_ids = itertools.count(others_from or 1) if others_from or not annotated else itertools.repeat(0)
    unannotated = (
        _match_clusters(annotated, annotations, discovered, clusters, free_ids) if discovered else []
    )
    training_sets = annotated + unannotated
    if not training_sets:
        return None
    indexed_crops = [(NO_IMAGE_INDEX, crop) for crop in crops]
    for training_set in annotated:
        if not training_set.pseudo_labeled:
            matches = find_matching_regions(
                indexed_crops, training_set.embedding, _MIN_PSEUDO_LABEL_SIMILARITY
            )
            training_set.pseudo_labeled = matches

    annotations = [_unlabel_hard_negatives(annotation, annotated, discovered) for annotation in annotations]
    classifier = _fit_classifier(training_sets, annotations)
    # A correction affects only very similar features. One iteration of self-training propagates it further.
    for training_set, regions in zip(training_sets, _predict_regions(classifier, crops), strict=True):
        training_set.pseudo_labeled = regions or training_set.pseudo_labeled
    classifier = _fit_classifier(training_sets, annotations)
    classifier = _fit_pixel_residuals(classifier, training_sets, annotations)

    for index, training_set in enumerate(annotated):
        training_set.fit_color_subclasses(classifier, index, annotations, free_ids)
    class_ids = np.array([training_set.class_id for training_set in training_sets])
    subclasses = [training_set.color_subclasses for training_set in training_sets]
    model = ClassModel(
        classifier, class_ids, {index: value for index, value in enumerate(subclasses) if value}
    )
    if not discovered:
        return model
    # The location prior describes the first discovered cluster, which may not be the first annotated one.
    responses = _compute_mean_responses(
        discovered, training_sets[0].labeled or training_sets[0].pseudo_labeled
    )
    keeps_prior = responses.argmax() == 0 and responses[0] > _MIN_MATCH_RESPONSE
    location_prior = discovered.location_prior if keeps_prior else None
    return replace(model, background=discovered.background, location_prior=location_prior)


def _match_clusters(
    annotated: list[ClassTrainingSet],
    annotations: Sequence[CropAnnotation],
    discovered: ClassModel,
    clusters: Sequence[RegionCluster],
    free_ids: Iterator[int],
) -> list[ClassTrainingSet]:
    """Use each cluster as pseudo-labels for the `annotated` sets that match it. Return sets for the rest.

    A cluster that is background is still fitted, so that it is not confused with a class. Sets that match
    the same cluster with color subclasses are merged, which shortens `annotated`.
    """
    responses = {
        training_set: _compute_mean_responses(discovered, training_set.labeled) for training_set in annotated
    }
    unannotated = []
    for index, cluster in enumerate(clusters):
        subclasses = discovered.color_subclasses.get(index)
        rejected = _find_rejected_regions(discovered.classifier, index, annotations)
        matched = [
            training_set
            for training_set, response in responses.items()
            if response[index] > max(_MIN_MATCH_RESPONSE, _MIN_FRACTION_OF_BEST_RESPONSE * response.max())
        ]
        if matched and subclasses:
            matched[0].color_subclasses = subclasses
            for duplicate in matched[1:]:
                matched[0].merge(duplicate)
                annotated.remove(duplicate)
                del responses[duplicate]
            _distribute_regions(cluster, matched[:1])
        elif matched:
            negatives = [
                region
                for region in rejected
                if max(region.embedding @ match.embedding for match in matched)
                < _MAX_NEGATIVE_CLUSTER_SIMILARITY
            ]
            negative_sets = [ClassTrainingSet(labeled=negatives)] if negatives else []
            _distribute_regions(cluster, matched + negative_sets)
            unannotated += negative_sets
        elif rejected:
            unannotated.append(ClassTrainingSet(pseudo_labeled=cluster))
        elif subclasses:
            subclasses = replace(
                subclasses, class_ids=np.array([next(free_ids) for _ in subclasses.class_ids])
            )
            unannotated.append(ClassTrainingSet(pseudo_labeled=cluster, color_subclasses=subclasses))
        else:
            unannotated.append(ClassTrainingSet(pseudo_labeled=cluster, class_id=next(free_ids)))
    return unannotated


def _compute_mean_responses(model: ClassModel, regions: RegionCluster) -> Array:
    """Return the mean response to `regions` of each cluster of `model`."""
    means = []
    for region in regions:
        responses = model.classifier.compute_responses(region.crop.patch_cluster_features)
        means.append(
            np.average(responses, axis=0, weights=region.crop.patch_cluster_areas * region.patch_clusters)
        )
    return np.asarray(np.mean(means, axis=0))


def _find_rejected_regions(
    classifier: PatchClassifier, index: int, annotations: Sequence[CropAnnotation]
) -> RegionCluster:
    """Find the predictions of cluster `index` that are mostly annotated as background."""
    regions = []
    for annotation in annotations:
        crop, labels = annotation.crop, annotation.patch_cluster_labels
        is_predicted = crop.pool_patches(classifier.predict(crop).scores[index]) > _MIN_FALSE_POSITIVE_SCORE
        region = CandidateRegion(NO_IMAGE_INDEX, crop, is_predicted & (labels != UNLABELED))
        rejected = region.intersect(labels == 0)
        if rejected.area > _MIN_REJECTED_FRACTION * region.area:
            regions.append(rejected)
    return regions


def _distribute_regions(cluster: RegionCluster, training_sets: Sequence[ClassTrainingSet]) -> None:
    """Add each patch cluster of `cluster` to the pseudo-labels of the most similar training set."""
    embeddings = np.stack([training_set.embedding for training_set in training_sets])
    for region in cluster:
        nearest = (region.crop.patch_cluster_features @ embeddings.T).argmax(axis=1)
        for index, training_set in enumerate(training_sets):
            subregion = region.intersect(nearest == index)
            if subregion.area > _MIN_PSEUDO_LABEL_AREA_FRACTION * region.area:
                training_set.pseudo_labeled.append(subregion)


def _unlabel_hard_negatives(
    annotation: CropAnnotation, annotated: Sequence[ClassTrainingSet], discovered: ClassModel | None
) -> CropAnnotation:
    """Unlabel background with the features of a class, such as an opposing player. Color rejects it later."""
    features, labels = annotation.crop.patch_cluster_features, annotation.patch_cluster_labels
    is_similar = np.zeros(len(features), bool)
    for training_set in annotated:
        is_similar |= l2_normalize(features) @ training_set.embedding > _MIN_HARD_NEGATIVE_SIMILARITY
        if discovered and training_set.color_subclasses:
            index = _compute_mean_responses(discovered, training_set.labeled).argmax()
            is_similar |= discovered.classifier.compute_responses(features)[:, index] > RESPONSE_THRESHOLD
    return replace(annotation, patch_cluster_labels=np.where(is_similar & (labels == 0), UNLABELED, labels))


def _fit_classifier(
    training_sets: Sequence[ClassTrainingSet], annotations: Sequence[CropAnnotation]
) -> PatchClassifier:
    """Fit the ridge regression to the regions, then a kernel correction to the annotated patch clusters."""
    # An example and the sample hold separate objects for the same crop, so crops are matched by content.
    annotation_by_features = {item.crop.patch_cluster_features.tobytes(): item for item in annotations}

    def apply_annotation(region: CandidateRegion, class_ids: list[int]) -> CandidateRegion:
        annotation = annotation_by_features.get(region.crop.patch_cluster_features.tobytes())
        if annotation is None:
            return region
        labels = annotation.patch_cluster_labels
        is_consistent = np.isin(labels, [UNLABELED] if class_ids else [0, UNLABELED])
        patch_clusters = (region.patch_clusters & is_consistent) | np.isin(labels, class_ids)
        return replace(region, crop=annotation.crop, patch_clusters=patch_clusters)

    clusters = []
    for training_set in training_sets:
        regions = training_set.labeled + training_set.pseudo_labeled
        regions = [apply_annotation(region, training_set.annotated_ids) for region in regions]
        clusters.append([region for region in regions if region.patch_clusters.any()] or regions)
    classifier = PatchClassifier.fit(clusters)

    labels = np.concatenate([annotation.reliable_labels for annotation in annotations])
    features = np.concatenate([annotation.crop.patch_cluster_features for annotation in annotations])
    features, labels = features[labels != UNLABELED], labels[labels != UNLABELED]
    responses = classifier.compute_responses(features)
    targets = np.zeros_like(responses)
    for index, training_set in enumerate(training_sets):
        if training_set.is_background:
            # A background cluster is not in error when it responds to what is annotated as background.
            targets[:, index] = (labels == 0) & (responses[:, index] > RESPONSE_THRESHOLD)
        else:
            targets[:, index] = np.isin(labels, training_set.annotated_ids)
    worst = np.argsort(-np.abs(targets - responses).max(axis=1), kind="stable")[:_MAX_SUPPORT_VECTORS]
    return classifier.fit_corrections(features[worst], targets[worst])


def _predict_regions(classifier: PatchClassifier, crops: Sequence[CropFeatures]) -> list[RegionCluster]:
    clusters: list[RegionCluster] = [[] for _ in classifier.intercepts]
    for crop in crops:
        pooled = np.stack([crop.pool_patches(scores) for scores in classifier.predict(crop).scores])
        for index, cluster in enumerate(clusters):
            if (patch_clusters := (pooled[index] > 0) & (pooled.argmax(axis=0) == index)).any():
                cluster.append(CandidateRegion(NO_IMAGE_INDEX, crop, patch_clusters))
    return clusters


def _fit_pixel_residuals(
    classifier: PatchClassifier,
    training_sets: Sequence[ClassTrainingSet],
    annotations: Sequence[CropAnnotation],
) -> PatchClassifier:
    """Shift each patch cluster's response by the fraction of it that the graph cut still labels wrongly.

    The cut can lose a patch cluster that scores well, such as a small dark head, or add background to it.
    """
    features, residuals = [], []
    for annotation in [annotation for annotation in annotations if annotation.is_mask][:_MAX_RESIDUAL_MASKS]:
        crop = annotation.crop
        predicted = refine_labels(crop.rgb, classifier.predict(crop).scores)
        errors = np.zeros((len(crop.patch_cluster_features), len(training_sets)), np.float32)
        for index, training_set in enumerate(training_sets):
            # An instance of another color is meant to be segmented first, and rejected afterward.
            if training_set.annotated_ids and not training_set.color_subclasses:
                expected = annotation.compute_coverage(
                    np.isin(annotation.label_map, training_set.annotated_ids)
                )
                errors[:, index] = expected - annotation.compute_coverage(predicted == index + 1)
        features.append(crop.patch_cluster_features)
        residuals.append(errors)
    return (
        classifier.fit_residuals(np.concatenate(features), np.concatenate(residuals))
        if features
        else classifier
    )
