"""Exact edits to the instances of an image, with undo."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.errors import InputError
from coseg.core.rle import RunLengthMap
from coseg.core.types import Array, Mask
from coseg.interactive.morphology import compute_bounding_box, dilate_mask
from coseg.interactive.shapes import MaskCrop, Polyline

_MAX_UNDO_STEPS = 200
_MIN_SPLIT_FRACTION = 0.001
"""A component with a smaller fraction of an instance's area is not split off."""


class RunLengthCrop(NamedTuple):
    """The instance ids in a box."""

    box: Box
    runs: RunLengthMap

    @classmethod
    def from_instance_map(cls, instance_map: Array, box: Box) -> RunLengthCrop:
        return cls(box, RunLengthMap.from_array(instance_map[box.slices]))

    def compute_areas(self) -> Counter[int]:
        return Counter(dict(enumerate(np.bincount(self.runs.values, self.runs.lengths).astype(int).tolist())))


class UndoStep(NamedTuple):
    """The instance ids to restore in a box, and the classes of all instances at that time."""

    box: Box
    runs: bytes
    classes: Mapping[int, int]
    stroke: Polyline | None = None


class UndoHistory(NamedTuple):
    undo_steps: Sequence[UndoStep]
    redo_steps: Sequence[UndoStep]
    is_truncated: bool = False


class InstanceEditor:
    """`instance_map` holds each pixel's instance id, or 0. `classes` maps instance ids to class ids.

    Each edit returns the crop that it wrote, or None if it changed nothing.
    """

    def __init__(
        self, instance_map: Array, classes: Mapping[int, int], history: UndoHistory | None = None
    ) -> None:
        self.instance_map, self.classes = np.array(instance_map, np.uint16), classes
        self.size = (instance_map.shape[1], instance_map.shape[0])
        self.areas = self.encode_full_image().compute_areas()
        undo_steps, redo_steps, self._is_truncated = history or UndoHistory([], [])
        self._undo_steps, self._redo_steps = list(undo_steps), list(redo_steps)

    @property
    def history(self) -> UndoHistory:
        return UndoHistory(tuple(self._undo_steps), tuple(self._redo_steps), self._is_truncated)

    @property
    def is_unmodified(self) -> bool:
        return not self._undo_steps and not self._is_truncated

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_steps)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_steps)

    @property
    def strokes(self) -> list[Polyline]:
        """The strokes that have been applied and not undone."""
        return [step.stroke for step in self._undo_steps if step.stroke]

    def encode_full_image(self) -> RunLengthCrop:
        return RunLengthCrop.from_instance_map(self.instance_map, Box.from_size(self.size))

    def find_unused_id(self) -> int:
        return next(self._iterate_unused_ids())

    def compute_mask(self, instance_ids: Collection[int], box: Box | None = None) -> Mask:
        """Return the pixels of these instances, within `box` or the full image."""
        ids = self.instance_map[box.slices] if box else self.instance_map
        mask = np.zeros(ids.shape, bool)
        for instance_id in instance_ids:
            mask |= ids == instance_id
        return mask

    def paint(
        self, crop: MaskCrop, instance_id: int, class_id: int, stroke: Polyline | None = None
    ) -> RunLengthCrop | None:
        """Assign `crop` to `instance_id`, which is 0 for the background. A new instance gets `class_id`."""
        classes = {instance_id: class_id, **self.classes}
        return self._apply_edit(crop.box, {instance_id: crop.mask}, classes, stroke)

    def delete(self, instance_ids: Collection[int]) -> RunLengthCrop | None:
        return self.paint(self._crop_instances(instance_ids), 0, 0)

    def merge(self, instance_ids: Collection[int]) -> RunLengthCrop | None:
        """Merge the instances into the largest one."""
        crop = self._crop_instances(instance_ids)
        return self.paint(crop, max(instance_ids, key=self.areas.__getitem__), 0)

    def set_class(self, instance_ids: Collection[int], class_id: int) -> RunLengthCrop | None:
        classes = {**self.classes, **dict.fromkeys(instance_ids, class_id)}
        return self._apply_edit(self._crop_instances(instance_ids).box, {}, classes)

    def split(self, line: Polyline) -> RunLengthCrop | None:
        """Split the instance that `line` overlaps most. A click splits off a disconnected component."""
        line = line._replace(radius=0)
        line_crop = line.rasterize(self.size)
        overlaps = np.bincount(self.instance_map[line_crop.box.slices][line_crop.mask], minlength=2)
        if not overlaps[1:].any():
            raise InputError("To split an object, draw a line across it.")
        instance_id = int(overlaps[1:].argmax()) + 1
        box, mask = self._crop_instances([instance_id])
        on_line = line.rasterize_on_grid(mask.shape, box)
        component_count, components, stats, _ = cv2.connectedComponentsWithStats(
            (mask if line.is_click else mask & ~on_line).view(np.uint8), connectivity=4
        )
        areas = stats[:, cv2.CC_STAT_AREA]
        min_area = _MIN_SPLIT_FRACTION * areas[1:].sum()
        adjacent = set(components[dilate_mask(on_line)].tolist()) - {0}
        by_area = sorted((index for index in adjacent if areas[index] > min_area), key=areas.__getitem__)
        # The largest adjacent component keeps the id, unless a click selects one of several components.
        detached = by_area if line.is_click and component_count > 2 else by_area[:-1]
        if not detached:
            raise InputError("Draw the line right across the object, from one side to the other.")
        new_masks = {}
        for index, new_id in zip(detached, self._iterate_unused_ids(), strict=False):
            component = components == index
            new_masks[new_id] = component | (dilate_mask(component) & on_line & mask)
        classes = {**self.classes, **dict.fromkeys(new_masks, self.classes[instance_id])}
        return self._apply_edit(box, new_masks, classes)

    def undo(self) -> RunLengthCrop | None:
        return self._restore_step(self._undo_steps, self._redo_steps)

    def redo(self) -> RunLengthCrop | None:
        return self._restore_step(self._redo_steps, self._undo_steps)

    def _iterate_unused_ids(self) -> Iterator[int]:
        return (instance_id for instance_id in count(1) if instance_id not in self.classes)

    def _restore_step(self, source: list[UndoStep], destination: list[UndoStep]) -> RunLengthCrop | None:
        """Restore the last step of `source`, and append its inverse to `destination`."""
        if not source:
            return None
        step = source.pop()
        box = Box(*step.box)  # A step that was loaded from JSON holds a plain sequence.
        before = RunLengthCrop.from_instance_map(self.instance_map, box)
        after = RunLengthCrop(box, RunLengthMap.from_bytes(step.runs))
        self.instance_map[box.slices] = after.runs.decode()
        self.areas = self.areas + after.compute_areas() - before.compute_areas()
        destination.append(UndoStep(box, before.runs.to_bytes(), self.classes, step.stroke))
        self.classes = step.classes
        return after

    def _crop_instances(self, instance_ids: Collection[int]) -> MaskCrop:
        if not instance_ids or not set(instance_ids) <= self.classes.keys():
            raise InputError("Select objects of this image first.")
        mask = self.compute_mask(instance_ids)
        box = compute_bounding_box(mask)
        return MaskCrop(box, mask[box.slices])

    def _apply_edit(
        self, box: Box, masks: Mapping[int, Mask], classes: Mapping[int, int], stroke: Polyline | None = None
    ) -> RunLengthCrop | None:
        before = RunLengthCrop.from_instance_map(self.instance_map, box)
        for instance_id, mask in masks.items():
            np.copyto(self.instance_map[box.slices], np.uint16(instance_id), where=mask)
        after = RunLengthCrop.from_instance_map(self.instance_map, box)
        areas = self.areas + after.compute_areas() - before.compute_areas()
        classes = {key: class_id for key, class_id in classes.items() if key != 0 and areas[key]}
        if (areas, classes) == (self.areas, self.classes):
            return None
        self._undo_steps.append(UndoStep(box, before.runs.to_bytes(), self.classes, stroke))
        self.areas, self.classes = areas, classes
        self._redo_steps.clear()
        if len(self._undo_steps) > _MAX_UNDO_STEPS:
            del self._undo_steps[0]
            self._is_truncated = True
        return after
