"""Matching the classes of two segmentations of the same images, by the overlap of their boxes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from coseg.core.box import Box
from coseg.core.segmentation import Instance
from coseg.storage.database import Database

type InstancesByImage = Mapping[str, Sequence[Instance]]
"""The instances of each image, by its content hash."""

_MIN_MEAN_IOU = 0.3


def read_group_instances(database: Database, group: str) -> InstancesByImage:
    """Return the visible instances of every member of `group`, present or absent."""
    segmentation_ids = database.images.read_visible_ids(group)
    instances = database.segmentations.read_instances(segmentation_ids.values())
    return {content_hash: instances[row_id] for content_hash, row_id in segmentation_ids.items()}


def count_images_per_class(instances: InstancesByImage) -> Counter[int]:
    return Counter(
        class_id for items in instances.values() for class_id in {instance.class_id for instance in items}
    )


def match_classes(new: InstancesByImage, old: InstancesByImage) -> dict[int, int]:
    """Map new class ids to old ones, one to one, greedily by overlap."""
    overlaps, new_counts, old_counts = _compute_overlaps(new, old)
    matches: dict[int, int] = {}
    for (new_id, old_id), overlap in overlaps:
        is_unmatched = new_id not in matches and old_id not in matches.values()
        if is_unmatched and overlap >= _MIN_MEAN_IOU * min(new_counts[new_id], old_counts[old_id]):
            matches[new_id] = old_id
    return matches


def match_parent_classes(new: InstancesByImage, old: InstancesByImage) -> dict[int, int]:
    """Map each new class that mostly overlaps an old one to that class. Several may share a parent."""
    overlaps, new_counts, _ = _compute_overlaps(new, old)
    return {
        new_id: old_id
        for (new_id, old_id), overlap in reversed(overlaps)
        if overlap >= _MIN_MEAN_IOU * new_counts[new_id]
    }


def _compute_overlaps(
    new: InstancesByImage, old: InstancesByImage
) -> tuple[list[tuple[tuple[int, int], float]], Counter[int], Counter[int]]:
    """Over the common images, return class pairs by decreasing total box IoU, and both image counts."""
    common_hashes = [content_hash for content_hash in new if content_hash in old]
    overlaps: defaultdict[tuple[int, int], float] = defaultdict(float)
    for content_hash in common_hashes:
        old_boxes_by_class = _group_boxes(old[content_hash])
        for new_id, new_boxes in _group_boxes(new[content_hash]).items():
            for old_id, old_boxes in old_boxes_by_class.items():
                overlaps[new_id, old_id] += fmean(max(map(box.compute_iou, old_boxes)) for box in new_boxes)
    return (
        sorted(overlaps.items(), key=lambda item: (-item[1], item[0])),
        count_images_per_class({content_hash: new[content_hash] for content_hash in common_hashes}),
        count_images_per_class({content_hash: old[content_hash] for content_hash in common_hashes}),
    )


def _group_boxes(instances: Sequence[Instance]) -> dict[int, list[Box]]:
    boxes = defaultdict(list)
    for instance in instances:
        boxes[instance.class_id].append(instance.box)
    return boxes
