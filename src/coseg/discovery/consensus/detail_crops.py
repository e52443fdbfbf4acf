"""Detail crops: a second pass of the backbone over objects that are only a few patches wide."""

from collections.abc import Sequence

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.types import Array, Mask
from coseg.discovery.consensus.arrays import dilate_mask
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.discovery.consensus.instances import CropInstances
from coseg.features.deep import DeepFeatures, l2_normalize
from coseg.io.images import Photo
from coseg.refinement.upsampling import upsample_labels

_MIN_LARGE_IMAGE_PIXELS = 1_000_000
_MAX_CROPS = 4
_MIN_CROP_SIDE = 32
_MAX_WORKING_SIDE = 256
_CROP_PATCHES_PER_IMAGE_PATCH = 6
_PATCH_COUNT_RANGE = 190, 300
_MIN_NEW_AREA_FRACTION = 0.6

_MAX_ANOMALIES = 3
_MIN_ANOMALY_SCORE = 0.3
_MIN_FRACTION_OF_PEAK = 0.6
_NEIGHBORHOOD_RADIUS = 2  # In patches.
_NEIGHBOR_RANK = 6  # Not the nearest neighbor, so that a few copies of a small object do not hide it.
_SALIENCY_OFFSET = 0.1
_SALIENCY_CONTRAST_WEIGHT = 0.3


def is_large_image(image: Photo) -> bool:
    """Return whether an object that is one or two patches wide has enough pixels to be recognized."""
    return Box.from_size(image.size).area >= _MIN_LARGE_IMAGE_PIXELS


def find_anomalous_patches(crop: CropFeatures) -> Mask:
    """Find the patches of objects so small that almost no other patch of `crop` is similar to them."""
    rows, columns = np.indices(crop.saliency.shape).reshape(2, -1)
    distances = np.maximum(np.abs(rows[:, None] - rows), np.abs(columns[:, None] - columns))
    features = l2_normalize(crop.features).reshape(len(rows), -1)
    similarity = np.where(distances > _NEIGHBORHOOD_RADIUS, features @ features.T, 0)
    neighbor_similarity = np.partition(similarity, -_NEIGHBOR_RANK)[:, -_NEIGHBOR_RANK]
    saliency, ring = crop.saliency.ravel(), distances == _NEIGHBORHOOD_RADIUS
    saliency_contrast = (saliency - ring @ saliency / ring.sum(axis=1).clip(1)).clip(0)
    scores = (1 - neighbor_similarity) * np.sqrt(saliency + _SALIENCY_OFFSET)
    scores += _SALIENCY_CONTRAST_WEIGHT * saliency_contrast
    is_anomalous = np.zeros(len(rows), bool)
    for _ in range(_MAX_ANOMALIES):
        peak = scores.argmax()
        if scores[peak] > _MIN_ANOMALY_SCORE:
            is_anomalous |= (distances[peak] <= 1) & (scores > _MIN_FRACTION_OF_PEAK * scores[peak])
        scores[distances[peak] <= _NEIGHBORHOOD_RADIUS] = 0
    return is_anomalous.reshape(crop.saliency.shape)


def extract_detail_crops(
    image: Photo,
    patch_mask: Mask,
    backbone: DeepFeatures,
    max_area_fraction: float = 1,
    existing_boxes: Sequence[Box] = (),
) -> list[CropFeatures]:
    """Run `backbone` on a crop around each connected component of `patch_mask`, a map of the full image.

    Each crop covers at most `max_area_fraction` of the image, and overlaps no other, nor `existing_boxes`.
    """
    (width, height), (rows, columns) = image.size, patch_mask.shape
    crops: list[CropFeatures] = []
    for patch_box in _find_disjoint_boxes(patch_mask):
        left, top, right, bottom = patch_box.corners
        box = Box.from_corners(
            left * width // columns, top * height // rows, right * width // columns, bottom * height // rows
        )
        if (
            len(crops) + len(existing_boxes) < _MAX_CROPS
            and patch_box.area <= max_area_fraction * patch_mask.size
            and min(box.size) >= _MIN_CROP_SIDE
            and not any(box.intersect(existing).area for existing in existing_boxes)
        ):
            patch_count = int(np.clip(_CROP_PATCHES_PER_IMAGE_PATCH * patch_box.area, *_PATCH_COUNT_RANGE))
            patch_count = min(patch_count, backbone.patch_count)
            crops.append(CropFeatures.from_image(image, box, backbone, _MAX_WORKING_SIDE, patch_count))
    return crops


def merge_instance_maps(image: Photo, coarse: CropInstances, details: Sequence[CropInstances]) -> Array:
    """Return a full-size map whose ids count the instances of `coarse`, then those of each detail crop.

    A detail crop's instances replace the coarse instances that lie entirely inside its box.
    """
    outside = coarse.crop.erase_crops(
        coarse.instance_map, [detail.crop for detail in details if detail.count]
    )
    is_kept = np.bincount(outside.ravel(), minlength=coarse.count + 1) > 0
    instance_map = upsample_labels(coarse.instance_map * is_kept[coarse.instance_map], image)
    next_id = coarse.count + 1
    for detail in details:
        window = instance_map[coarse.crop.compute_slices(detail.crop.box, instance_map.shape)]
        is_new = (
            detail.sum_pixels(detail.crop.resize_labels(window) == 0) > _MIN_NEW_AREA_FRACTION * detail.areas
        )
        ids = np.insert((next_id + np.arange(detail.count)) * is_new, 0, 0).astype(np.uint16)
        np.copyto(
            window, upsample_labels(ids[detail.instance_map], image, detail.crop.box), where=window == 0
        )
        next_id += detail.count
    return instance_map


def _find_disjoint_boxes(patch_mask: Mask) -> list[Box]:
    """Return the components' boxes, padded by one patch and merged where they touch, largest first."""
    covered = dilate_mask(patch_mask)
    while True:
        _, _, stats, _ = cv2.connectedComponentsWithStats(covered.view(np.uint8), connectivity=4)
        boxes = [Box(*row) for row in stats[1:, : cv2.CC_STAT_AREA].tolist()]
        if sum(box.area for box in boxes) == np.count_nonzero(covered):
            return sorted(boxes, key=lambda box: box.area, reverse=True)
        for box in boxes:
            covered[box.slices] = True
