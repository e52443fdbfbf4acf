"""The training data for one output of the classifier, when a user has given examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import Array, FloatArray
from coseg.discovery.consensus.annotation import CropAnnotation
from coseg.discovery.consensus.candidates import NO_IMAGE_INDEX, CandidateRegion
from coseg.discovery.consensus.classifier import PatchClassifier
from coseg.discovery.consensus.color_subclasses import MIN_SAME_COLOR_SIMILARITY, ColorSubclasses
from coseg.discovery.consensus.instances import CropInstances, predict_coarse_instances
from coseg.discovery.consensus.region_clusters import RegionCluster, stack_embeddings
from coseg.features.deep import l2_normalize

_MIN_MERGE_SIMILARITY = 0.82
_MIN_MARGIN_OVER_COLOR_SIMILARITY = 0.1
_COLOR_WEIGHT = 0.8
# Only a close match to a rejected instance is rejected, because the reason may not have been its color.
_REJECTION_THRESHOLD = MIN_SAME_COLOR_SIMILARITY + 0.05


@dataclass(eq=False)
class ClassTrainingSet:
    """The regions of one cluster, and the classes that its instances get.

    Attributes:
        annotated_ids: The examples' classes in this cluster: several if only color distinguishes them, and
            none if no example labels it as foreground.
        labeled: Its regions in the examples.
        pseudo_labeled: Its regions in the rest of the group.
        color_subclasses: Decides the class of each instance, if there are several.
        class_id: The class of the instances that match no color subclass. 0 is background.
    """

    annotated_ids: list[int] = field(default_factory=list)
    labeled: RegionCluster = field(default_factory=list)
    pseudo_labeled: RegionCluster = field(default_factory=list)
    color_subclasses: ColorSubclasses | None = None
    class_id: int = 0

    @property
    def embedding(self) -> FloatArray:
        return l2_normalize(stack_embeddings(self.labeled).sum(axis=0))

    @property
    def is_background(self) -> bool:
        return not (self.annotated_ids or self.class_id or self.color_subclasses)

    def merge(self, source: ClassTrainingSet) -> None:
        self.annotated_ids += source.annotated_ids
        self.labeled += source.labeled

    def fit_color_subclasses(
        self,
        classifier: PatchClassifier,
        index: int,
        annotations: Sequence[CropAnnotation],
        free_ids: Iterator[int],
    ) -> None:
        """Fit which colors of this cluster, output `index` of `classifier`, belong to which annotated class.

        A discovered color subclass that no example contains gets the next of `free_ids`.
        """
        rows = [
            row
            for annotation in annotations
            for row in self._describe_instances(classifier, index, annotation)
        ]
        if not rows:
            return
        histograms, embeddings, labels = map(np.array, zip(*rows, strict=True))
        if self.color_subclasses:
            count = len(self.color_subclasses.class_ids)
            indexer = replace(self.color_subclasses, class_ids=np.arange(count))
            matches = indexer.predict(histograms, embeddings, default_id=count)
            *majorities, unmatched_id = (
                _find_majority_label(labels[matches == row]) for row in range(count + 1)
            )
            # The primary color is the requested class, unless the examples give a class to other instances.
            if majorities[0] is None and not any([*majorities, unmatched_id]):
                majorities[0] = self.class_id
            class_ids = [next(free_ids) if label is None else label for label in majorities]
            self.color_subclasses = replace(self.color_subclasses, class_ids=np.array(class_ids))
            self.class_id = unmatched_id or 0
            if set(self.annotated_ids) <= {*class_ids, self.class_id}:
                return
        # No discovered subclasses account for the annotated classes, so each instance becomes a prototype.
        self.class_id, self.color_subclasses = self.annotated_ids[0], None
        if len(set(labels)) > 1:
            thresholds = np.where(labels == 0, _REJECTION_THRESHOLD, 0)
            self.color_subclasses = ColorSubclasses(histograms, embeddings, thresholds, labels, _COLOR_WEIGHT)

    def _describe_instances(
        self, classifier: PatchClassifier, index: int, annotation: CropAnnotation
    ) -> Iterator[tuple[FloatArray, FloatArray, int]]:
        """Yield the histogram, embedding and label of each annotated instance, and of each false positive."""
        predicted = predict_coarse_instances(classifier, annotation.crop)
        labels = np.where(predicted.labels == index + 1, annotation.label_instances(predicted), UNLABELED)
        # A stroke covers too little of its object, so the predicted instance under it is used instead.
        is_used = np.isin(labels, [0] if annotation.is_mask else [0, *self.annotated_ids])
        rows = is_used & predicted.select_large()
        histograms, embeddings = predicted.compute_descriptors()
        yield from zip(histograms[rows], embeddings[rows], labels[rows], strict=True)
        if annotation.is_mask or not is_used.any():
            label_map = annotation.label_map * np.isin(annotation.label_map, self.annotated_ids)
            annotated = CropInstances.split_label_map(annotation.crop, label_map)
            yield from zip(*annotated.compute_descriptors(), annotated.labels, strict=True)


def build_training_sets(annotations: Sequence[CropAnnotation]) -> list[ClassTrainingSet]:
    """Return a training set per annotated class. Classes that differ in color but not features share one."""
    colors: dict[ClassTrainingSet, FloatArray] = {}
    labels = {label for annotation in annotations for label in annotation.patch_cluster_labels.tolist()}
    for class_id in sorted(labels - {0, UNLABELED}):
        new_set, histograms = ClassTrainingSet([class_id], class_id=class_id), []
        for annotation in annotations:
            if (patch_clusters := annotation.patch_cluster_labels == class_id).any():
                new_set.labeled.append(CandidateRegion(NO_IMAGE_INDEX, annotation.crop, patch_clusters))
                mask = (annotation.label_map == class_id).astype(np.uint16)
                (histogram,), _ = CropInstances(
                    annotation.crop, mask, np.array([class_id])
                ).compute_descriptors()
                histograms.append(histogram)
        new_color = l2_normalize(np.sum(histograms, axis=0))
        for training_set, color in colors.items():
            threshold = max(
                _MIN_MERGE_SIMILARITY, float(new_color @ color) + _MIN_MARGIN_OVER_COLOR_SIMILARITY
            )
            if new_set.embedding @ training_set.embedding > threshold:
                training_set.merge(new_set)
                break
        else:
            colors[new_set] = new_color
    return list(colors)


def _find_majority_label(labels: Array) -> int | None:
    """Return the most frequent label. A tie goes to the highest, so that a class wins over the background."""
    return int(labels.max() - np.bincount(labels)[::-1].argmax()) if len(labels) else None
