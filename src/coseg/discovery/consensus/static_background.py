"""Groups that share one background, because the camera is fixed or the object is on a turntable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, Mask, RgbArray
from coseg.discovery.clustering import compute_mean_pairwise_similarity
from coseg.discovery.consensus.arrays import dilate_mask, resize_mask, subsample
from coseg.discovery.consensus.candidates import CandidateRegion
from coseg.discovery.consensus.crop_features import SALIENCY_OFFSET, CropFeatures
from coseg.discovery.consensus.region_clusters import RegionCluster
from coseg.features.deep import l2_normalize
from coseg.features.histograms import LAB_BIN_COUNT, quantize_lab

_MIN_IMAGE_COUNT = 4
_MAX_IMAGE_COUNT = 21
_COARSE_SIZE = 64, 48
_FINE_SIZE = 256, 192

# Differences from the median image, in gray levels.
_MIN_CHANGE = 14  # More than noise and compression cause.
_NEUTRAL_DIFFERENCE = 9
_DIFFERENCE_PER_LOGIT = 1.5
_LOGIT_RANGE = -4, 1.5
_LOGIT_UPSAMPLING = 3
_GAIN_SAMPLE_ROWS = 16
_GAIN_OFFSET = np.float32(8)  # Keeps the ratio of two dark pixels stable.
_GAIN_RANGE = 0.75, 1.33

# Fractions of changed pixels: of the group's median image, of one image, and of one patch cluster.
_MAX_GROUP_CHANGE = 0.4
_MAX_IMAGE_CHANGE = 0.6
_MIN_OBJECT_CHANGE = 0.5
_MIN_MOVING_CHANGE = 0.4
_MAX_STATIC_CHANGE = 0.3
_MAX_TURNTABLE_CHANGE_RATIO = 0.5

_MAX_STATIC_SIMILARITY = 0.6
_MIN_SALIENCY_GAIN = 0.3
_MIN_SALIENCY_DIVISOR = 0.1
_MAX_OCCLUSION_RATE = 0.35
_OCCLUSION_MARGIN = 2
_MIN_LOCATION_RATE = 0.6
_MIN_LOCATION_COVERAGE = 0.5
_MIN_SAME_OBJECT_COLOR_SIMILARITY = 0.5
_MAX_BORDER_SIMILARITY = 0.8


@dataclass(frozen=True, eq=False)
class BackgroundModel:
    """The static background of a group.

    Attributes:
        median_image: The per-pixel median of the images, (192, 256, 3) uint8.
        is_unoccluded: Where `median_image` shows the background, not an object that is there in most images.
    """

    median_image: RgbArray
    is_unoccluded: Mask

    @classmethod
    def fit(cls, full_images: Sequence[CropFeatures]) -> BackgroundModel | None:
        """Return a model if most of each image matches the others, but usually some object does not."""
        if len(full_images) < _MIN_IMAGE_COUNT:
            return None
        crops = subsample(full_images, _MAX_IMAGE_COUNT)
        thumbnails = [_resize_image(crop.rgb, _COARSE_SIZE) for crop in crops]
        median = _compute_median_image(thumbnails)
        changes = [np.mean(_compute_difference(thumbnail, median) > _MIN_CHANGE) for thumbnail in thumbnails]
        if np.median(changes) > _MAX_GROUP_CHANGE:
            return None
        median = _compute_median_image([_resize_image(crop.rgb, _FINE_SIZE) for crop in crops])
        model = cls(median, np.zeros(median.shape[:2], bool))
        has_object = [model.compute_change(crop).max() > _MIN_OBJECT_CHANGE for crop in crops]
        return model if sum(has_object) > len(crops) / 2 else None

    def fit_occlusion(self, masks: Sequence[Mask]) -> BackgroundModel:
        """Return a model whose `is_unoccluded` is estimated from the foreground masks of some images."""
        occlusion_rate = np.mean([resize_mask(mask, _FINE_SIZE) for mask in masks], axis=0)
        return replace(
            self, is_unoccluded=~dilate_mask(occlusion_rate > _MAX_OCCLUSION_RATE, _OCCLUSION_MARGIN)
        )

    def matches_image(self, full_image: CropFeatures) -> bool:
        return bool(self._find_changed_pixels(full_image).mean() < _MAX_IMAGE_CHANGE)

    def compute_change(self, full_image: CropFeatures) -> FloatArray:
        """Return the fraction of each patch cluster that differs from the median image."""
        return full_image.pool_patches(
            resize_mask(self._find_changed_pixels(full_image), full_image.grid_size)
        )

    def suppress_static_saliency(self, crop: CropFeatures) -> CropFeatures:
        """Return a full image's features with `is_static` set, and no saliency on what never changes."""
        if not self.matches_image(crop):
            return crop
        change = self.compute_change(crop)
        # The center of a rotating object may not change, but its features resemble those of the moving parts.
        moving_embedding = crop.compute_salient_embedding(change > _MIN_MOVING_CHANGE)
        similarity = l2_normalize(crop.patch_cluster_features) @ moving_embedding
        is_static = (change < _MAX_STATIC_CHANGE) & (similarity < _MAX_STATIC_SIMILARITY)
        gain = (change / _MIN_OBJECT_CHANGE).clip(_MIN_SALIENCY_GAIN, 1) * ~is_static
        saliency = (crop.saliency + SALIENCY_OFFSET) * gain[crop.patch_cluster_map]
        saliency /= max(float(saliency.max()), _MIN_SALIENCY_DIVISOR)
        return replace(crop, saliency=saliency, is_static=is_static)

    def compute_foreground_logits(self, full_image: CropFeatures, crop: CropFeatures) -> FloatArray:
        """Return what background subtraction adds to the foreground logit of each pixel of `crop`."""
        difference = _compute_difference(_resize_image(full_image.rgb, _FINE_SIZE), self.median_image)
        logits = ((difference - _NEUTRAL_DIFFERENCE) / _DIFFERENCE_PER_LOGIT).clip(*_LOGIT_RANGE)
        # Upsampling first reduces the error of rounding the crop's box to whole pixels.
        upsampled = cv2.resize(logits * self.is_unoccluded, None, fx=_LOGIT_UPSAMPLING, fy=_LOGIT_UPSAMPLING)
        return _resize_image(
            upsampled[full_image.compute_slices(crop.box, upsampled.shape)], crop.working_size
        )

    def _find_changed_pixels(self, full_image: CropFeatures) -> Mask:
        median = _resize_image(self.median_image, _COARSE_SIZE)
        return _compute_difference(_resize_image(full_image.rgb, _COARSE_SIZE), median) > _MIN_CHANGE


def estimate_location_prior(cluster: RegionCluster, full_images: Sequence[CropFeatures]) -> Mask | None:
    """Return where `cluster` is, if it is one object at one location in most images, as on a turntable.

    The products of a catalog share a location too, but not their colors.
    """
    masks = [_compute_coarse_mask(region) for region in cluster if region.crop in full_images]
    prior: Mask = np.sum(masks, axis=0) > _MIN_LOCATION_RATE * len(full_images)
    if not prior.any():
        return None
    color_similarity = compute_mean_pairwise_similarity(_compute_color_histograms(cluster))
    return prior if color_similarity > _MIN_SAME_OBJECT_COLOR_SIMILARITY else None


def matches_location_prior(region: CandidateRegion, prior: Mask) -> bool:
    """Return whether `region` is an object that covers `prior`.

    With the object removed, that location differs from the median image too, but it resembles the border.
    """
    crop = region.crop
    border_similarity = crop.compute_embedding(region.patch_clusters) @ l2_normalize(crop.border_feature)
    coverage = _compute_coarse_mask(region)[prior].mean()
    return bool(coverage > _MIN_LOCATION_COVERAGE and border_similarity <= _MAX_BORDER_SIMILARITY)


def merge_viewpoints(
    clusters: Sequence[RegionCluster], regions: Sequence[CandidateRegion], prior: Mask
) -> list[RegionCluster]:
    """Add the other `regions` at `prior` to the first cluster: they are its object from unusual viewpoints.

    A cluster with different colors is another object at the same location, and remains separate.
    """
    color = l2_normalize(_compute_color_histograms(clusters[0]).sum(axis=0))
    kept = [clusters[0]] + [
        cluster
        for cluster in clusters[1:]
        if np.mean(_compute_color_histograms(cluster) @ color) < _MIN_SAME_OBJECT_COLOR_SIMILARITY
        or sum(matches_location_prior(region, prior) for region in cluster) < len(cluster) / 2
    ]
    assigned_images = {region.image_index for cluster in kept for region in cluster}
    unassigned = [region for region in regions if region.image_index not in assigned_images]
    return [kept[0] + [region for region in unassigned if matches_location_prior(region, prior)], *kept[1:]]


def remove_turntable(
    cluster: RegionCluster, halves: Sequence[RegionCluster], background: BackgroundModel
) -> RegionCluster:
    """Return the half of `cluster` that changes if the other is the turntable, or else all of it."""

    def compute_mean_change(region: CandidateRegion) -> float:
        weights = region.crop.patch_cluster_areas * region.patch_clusters
        return float(np.average(background.compute_change(region.crop), weights=weights))

    changes = [np.mean([compute_mean_change(region) for region in half]) for half in halves]
    if len(halves) == 1 or min(changes) < _MAX_TURNTABLE_CHANGE_RATIO * max(changes):
        return halves[int(np.argmax(changes))]
    return cluster


def _compute_color_histograms(cluster: RegionCluster) -> FloatArray:
    """Return each region's L2-normalized square-rooted Lab histogram, from every second row and column."""
    histograms = []
    for region in cluster:
        # The outermost patches of a region overlap the background.
        interior = ~dilate_mask(~region.patch_mask)
        patch_mask = interior if interior.any() else region.patch_mask
        mask = region.crop.resize_labels(patch_mask.view(np.uint8))[::2, ::2] > 0
        histograms.append(np.bincount(quantize_lab(region.crop.rgb[::2, ::2])[mask], minlength=LAB_BIN_COUNT))
    return l2_normalize(np.sqrt(histograms))


def _compute_coarse_mask(region: CandidateRegion) -> Array:
    return cv2.resize(region.patch_mask.view(np.uint8), _COARSE_SIZE, interpolation=cv2.INTER_NEAREST_EXACT)


def _compute_difference(rgb: RgbArray, median: RgbArray) -> FloatArray:
    """Return the largest channel difference, after compensating for automatic exposure and white balance."""
    stride = len(median) // _GAIN_SAMPLE_ROWS
    ratios = (median[::stride, ::stride] + _GAIN_OFFSET) / (rgb[::stride, ::stride] + _GAIN_OFFSET)
    difference = np.abs(rgb * np.median(ratios, axis=(0, 1)).clip(*_GAIN_RANGE) - median)
    maximum: FloatArray = np.maximum(np.maximum(difference[..., 0], difference[..., 1]), difference[..., 2])
    return maximum


def _compute_median_image(images: Sequence[RgbArray]) -> RgbArray:
    sorted_values = np.sort(np.stack(images, axis=-1).astype(np.uint16))
    return sorted_values[..., len(images) // 2].astype(np.uint8)


def _resize_image(image: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
