"""A seeded split into training and validation subsets."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from coseg.exporters.selection import ExportItem

TRAINING = "train"
VALIDATION = "val"


def split_items(
    items: Sequence[ExportItem], group_ids: Iterable[int], validation_fraction: float, seed: int
) -> list[ExportItem]:
    """Return `items` with `subset` set, training items first. Items with the same group id share a subset.

    Groups are visited in the order of a hash of their content and `seed`, so adding or renaming images
    moves few others. Validation gets every class if possible, but never the last group of a class, and
    never all images.
    """
    items_by_group = defaultdict(list)
    for item, group_id in zip(items, group_ids, strict=True):
        items_by_group[group_id].append(item)
    groups = sorted(items_by_group.values(), key=lambda group: min(_hash_item(item, seed) for item in group))
    class_ids = [{instance.class_id for item in group for instance in item.instances} for group in groups]
    training_group_counts = Counter(class_id for group_classes in class_ids for class_id in group_classes)
    target_size = max(1, round(validation_fraction * len(items)))
    validation_items: set[ExportItem] = set()
    validation_classes: set[int] = set()

    def try_move_group(index: int, max_size: int) -> None:
        fits = len(validation_items) + len(groups[index]) <= min(max_size, len(items) - 1)
        keeps_classes = all(training_group_counts[class_id] > 1 for class_id in class_ids[index])
        if fits and keeps_classes and groups[index][0] not in validation_items:
            validation_items.update(groups[index])
            validation_classes.update(class_ids[index])
            training_group_counts.subtract(class_ids[index])

    indices = range(len(groups))
    for index in indices:
        if class_ids[index] - validation_classes:
            try_move_group(index, target_size)
    for index in indices:
        try_move_group(index, target_size)
    # Exceed the target if that reduces the distance to it, or if the subset would otherwise be empty.
    for index in sorted(indices, key=lambda index: len(groups[index])):
        shortfall = target_size - len(validation_items)
        try_move_group(index, target_size + shortfall - 1 if validation_items else len(items))
    return [
        *(replace(item, subset=TRAINING) for item in items if item not in validation_items),
        *(replace(item, subset=VALIDATION) for item in items if item in validation_items),
    ]


def _hash_item(item: ExportItem, seed: int) -> bytes:
    return hashlib.sha256(f"{seed} {item.image.content_hash}".encode()).digest()
