"""The object instances of one crop."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coseg.core.types import Array, FloatArray, LabelMap, Mask
from coseg.discovery.consensus.classifier import PatchClassifier
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.features.deep import l2_normalize
from coseg.features.histograms import LAB_BIN_COUNT, compute_region_histograms, quantize_lab
from coseg.refinement.graph_cut import refine_labels
from coseg.refinement.instances import split_instances
from coseg.regions.components import remove_small_components

# A component is kept if it exceeds either this fraction of the largest one, or this fraction of the crop.
_MIN_FRACTION_OF_LARGEST_COMPONENT = 0.02
_SUFFICIENT_COMPONENT_AREA = 1 / 600
_MIN_LABEL_AREA = 1 / 3000  # A fifth of a patch. The largest component may itself be noise.
_MIN_FRACTION_OF_LARGEST_INSTANCE = 0.15
_MIN_DENSE_INSTANCE_COUNT = 16
_MAX_DENSE_INSTANCE_PATCHES = 7


@dataclass(frozen=True, eq=False)
class CropInstances:
    """An instance segmentation of one crop.

    Attributes:
        instance_map: uint16 at the crop's working size: i + 1 on instance i, and 0 on the background.
        labels: The value that each instance had in the label map: a cluster index plus 1, or a class id.
    """

    crop: CropFeatures
    instance_map: Array
    labels: Array

    @classmethod
    def split_label_map(
        cls, crop: CropFeatures, label_map: LabelMap, use_color: bool = False
    ) -> CropInstances:
        """Split each label into instances by attention, and with `use_color` by changes of color too."""
        instance_map = np.zeros(label_map.shape, np.uint16)
        labels: list[int] = []
        histograms = _compute_patch_histograms(crop, label_map > 0) if use_color else None
        for label in (np.flatnonzero(np.bincount(label_map.ravel())[1:]) + 1).tolist():
            mask = remove_small_components(
                label_map == label,
                _MIN_FRACTION_OF_LARGEST_COMPONENT,
                _SUFFICIENT_COMPONENT_AREA * label_map.size,
            )
            if np.count_nonzero(mask) >= _MIN_LABEL_AREA * label_map.size:
                ids = split_instances(mask, crop.features, crop.attention_qk, histograms)
                instance_map[mask] = ids[mask] + len(labels)
                labels += [label] * int(ids.max())
        return cls(crop, instance_map, np.array(labels, np.intp))

    @property
    def count(self) -> int:
        return len(self.labels)

    @cached_property
    def areas(self) -> Array:
        return np.bincount(self.instance_map.ravel(), minlength=self.count + 1)[1:]

    @property
    def is_dense_scene(self) -> bool:
        """Whether the instances are many, and most are too small for patches to resolve their contours."""
        max_area = _MAX_DENSE_INSTANCE_PATCHES * (self.instance_map.size / self.crop.saliency.size)
        return self.count >= _MIN_DENSE_INSTANCE_COUNT and bool(np.median(self.areas) < max_area)

    def relabel_and_filter(self, labels: Array) -> CropInstances:
        """Return the same instances with new `labels`, without those whose label is 0."""
        is_kept = labels > 0
        ids = np.insert(np.cumsum(is_kept) * is_kept, 0, 0).astype(np.uint16)
        return CropInstances(self.crop, ids[self.instance_map], labels[is_kept])

    def select_large(self, candidates: Mask | bool = True) -> Mask:
        """Select the `candidates` that are large enough, relative to the largest, to have reliable colors."""
        areas = self.areas * candidates
        return np.asarray(areas > _MIN_FRACTION_OF_LARGEST_INSTANCE * areas.max(initial=0))

    def sum_pixels(self, values: Array) -> Array:
        """Sum a (height, width) array within each instance."""
        return np.bincount(self.instance_map.ravel(), values.ravel(), self.count + 1)[1:]

    def compute_histograms(self, bins: Array, bin_count: int) -> FloatArray:
        """Count each instance's pixels by their value in `bins`: (instances, bin_count)."""
        return compute_region_histograms(self.instance_map, self.count + 1, bins, bin_count)[1:]

    def compute_descriptors(self) -> tuple[FloatArray, FloatArray]:
        """Return each instance's square-rooted Lab histogram and its mean feature, both L2-normalized."""
        crop, features = self.crop, self.crop.patch_cluster_features
        histograms = self.compute_histograms(quantize_lab(crop.rgb), LAB_BIN_COUNT)
        pixel_counts = self.compute_histograms(crop.resize_labels(crop.patch_cluster_map), len(features))
        return l2_normalize(np.sqrt(histograms)), l2_normalize(pixel_counts @ features)


def predict_coarse_instances(classifier: PatchClassifier, crop: CropFeatures) -> CropInstances:
    """Segment `crop` at half its working size, which is enough to measure colors and is much faster."""
    crop = replace(crop, rgb=crop.rgb[::2, ::2].copy())
    return CropInstances.split_label_map(crop, refine_labels(crop.rgb, classifier.predict(crop).scores))


def _compute_patch_histograms(crop: CropFeatures, mask: Mask) -> FloatArray:
    patch_count = crop.saliency.size
    patch_ids = crop.resize_labels(np.arange(patch_count, dtype=np.uint16).reshape(crop.saliency.shape))
    return compute_region_histograms(
        patch_ids[mask], patch_count, quantize_lab(crop.rgb)[mask], LAB_BIN_COUNT
    )
