"""A user's mask or strokes on one crop, converted to labels for its patch clusters."""

from dataclasses import dataclass

import cv2
import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import Array, FloatArray, LabelMap, Mask
from coseg.discovery.consensus.arrays import dilate_mask, resize_mask
from coseg.discovery.consensus.crop_features import CropFeatures, deserialize_crops
from coseg.discovery.consensus.instances import CropInstances
from coseg.discovery.method import Example
from coseg.features.deep import l2_normalize
from coseg.features.histograms import LAB_BIN_COUNT, compute_region_histograms, quantize_lab

# Fractions of the labeled pixels of a patch cluster that are foreground.
_MIN_STROKE_FOREGROUND = 0.6
_MAX_STROKE_BACKGROUND = 0.4
_MIN_MASK_FOREGROUND = 0.3
_MIN_FRACTION_OF_MAXIMUM = 0.8  # Lowers the previous threshold for objects that fill no patch cluster.
_MIN_RELIABLE_FOREGROUND = 0.5

_MIN_PATCH_COVERAGE = 0.1
_MAX_OVERLAPPING_PATCH_FRACTION = 0.15
_MAX_ADJACENT_PATCH_FRACTION = 0.75
_MIN_INSTANCE_MAJORITY = 0.7
_MAX_BACKGROUND_FEATURE_SIMILARITY = 0.9
_MAX_BACKGROUND_COLOR_SIMILARITY = 0.95
_SURROUNDING_RADIUS = 7


@dataclass(frozen=True, eq=False)
class CropAnnotation:
    """The labels of one crop. Each is a class id, 0 for background, or `UNLABELED`.

    Attributes:
        label_map: The label of each pixel, at the crop's working size.
        patch_cluster_labels: The label of each patch cluster.
        is_mask: Whether most pixels are labeled, as they are by a mask but not by strokes.
    """

    crop: CropFeatures
    label_map: LabelMap
    patch_cluster_labels: Array
    is_mask: bool

    @classmethod
    def from_label_map(cls, crop: CropFeatures, label_map: LabelMap) -> CropAnnotation:
        """Convert a mask or strokes of any size that span `crop`."""
        resized = crop.resize_labels(label_map)
        is_mask = bool(np.count_nonzero(resized == UNLABELED) <= resized.size / 2)
        if not is_mask:
            # Nearest-neighbor downsampling would lose a thin stroke.
            rows, columns = np.nonzero(label_map != UNLABELED)
            (height, width), (source_height, source_width) = resized.shape, label_map.shape
            resized[rows * height // source_height, columns * width // source_width] = label_map[
                rows, columns
            ]
        labels = _label_patch_clusters(crop, resized, is_mask)
        for class_id in set(labels.tolist()) - {0, UNLABELED}:
            # Fitting such a class would label all of that background.
            if _resembles_background(crop, resized, labels, class_id):
                labels[labels == class_id] = UNLABELED
        return cls(crop, resized, labels, is_mask)

    @property
    def reliable_labels(self) -> Array:
        """`patch_cluster_labels` without foreground labels on mostly background, which would dilate masks."""
        labels = self.patch_cluster_labels
        is_mostly_background = self.compute_coverage(self.label_map > 0) < _MIN_RELIABLE_FOREGROUND
        return np.where((labels > 0) & is_mostly_background, UNLABELED, labels)

    def compute_coverage(self, mask: Mask) -> FloatArray:
        """Return the fraction of each patch cluster's labeled pixels that lie in `mask`."""
        is_labeled = self.label_map != UNLABELED
        ids = self.crop.resize_labels(self.crop.patch_cluster_map)[is_labeled]
        counts = compute_region_histograms(ids, len(self.patch_cluster_labels), mask[is_labeled], 2)
        coverage: Array = counts[:, 1] / np.maximum(counts.sum(axis=1), 1)
        return coverage

    def label_instances(self, instances: CropInstances) -> Array:
        """Return the label of a clear majority of each instance's labeled pixels, or else `UNLABELED`."""
        label_map = cv2.resize(
            self.label_map, instances.crop.working_size, interpolation=cv2.INTER_NEAREST_EXACT
        )
        votes = instances.compute_histograms(label_map, UNLABELED + 1)[:, :UNLABELED]
        has_majority = votes.max(axis=1) > _MIN_INSTANCE_MAJORITY * votes.sum(axis=1)
        return np.where(has_majority, votes.argmax(axis=1), UNLABELED)


def annotate_crops(example: Example) -> list[CropAnnotation]:
    """Return an annotation of the example's full image, and one of each of its detail crops."""
    crops, labels = deserialize_crops(example.description), example.labels
    return [
        CropAnnotation.from_label_map(crop, labels[crops[0].compute_slices(crop.box, labels.shape)])
        for crop in crops
    ]


def _label_patch_clusters(crop: CropFeatures, label_map: LabelMap, is_mask: bool) -> Array:
    ids, count = crop.resize_labels(crop.patch_cluster_map), len(crop.patch_cluster_features)
    votes = compute_region_histograms(ids, count, label_map, UNLABELED + 1)[:, :UNLABELED]
    labeled_counts = votes.sum(axis=1)
    fractions = votes[:, 1:].sum(axis=1) / np.maximum(labeled_counts, 1)
    if is_mask:
        is_foreground = fractions > min(_MIN_MASK_FOREGROUND, _MIN_FRACTION_OF_MAXIMUM * fractions.max())
        # Patches next to an object have similar features, so they are not examples of background.
        overlaps = (
            resize_mask((label_map > 0) & (label_map != UNLABELED), crop.grid_size) > _MIN_PATCH_COVERAGE
        )
        is_background = crop.pool_patches(overlaps) < _MAX_OVERLAPPING_PATCH_FRACTION
        is_background &= crop.pool_patches(dilate_mask(overlaps)) < _MAX_ADJACENT_PATCH_FRACTION
    else:
        is_foreground, is_background = fractions > _MIN_STROKE_FOREGROUND, fractions < _MAX_STROKE_BACKGROUND
    labels = np.where(is_background & (labeled_counts > 0), 0, UNLABELED)
    return np.where(is_foreground, votes[:, 1:].argmax(axis=1) + 1, labels)


def _resembles_background(crop: CropFeatures, label_map: LabelMap, labels: Array, class_id: int) -> bool:
    """Return whether neither features nor color distinguish the class from the surrounding background."""
    background_features = l2_normalize(crop.patch_cluster_features[labels == 0])
    similarity = background_features @ crop.compute_embedding(labels == class_id)
    if similarity.max(initial=0) < _MAX_BACKGROUND_FEATURE_SIMILARITY:
        return False
    mask, bins = label_map == class_id, quantize_lab(crop.rgb)
    surroundings = dilate_mask(mask, _SURROUNDING_RADIUS) & (label_map == 0)
    histograms = [np.bincount(bins[pixels], minlength=LAB_BIN_COUNT) for pixels in (mask, surroundings)]
    inside, outside = l2_normalize(np.sqrt(histograms))
    return bool(inside @ outside > _MAX_BACKGROUND_COLOR_SIMILARITY)
