"""Applying a mask, a stroke or a box to the instances of an image."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from coseg.core.box import Box
from coseg.core.errors import InputError
from coseg.core.types import LabelMap
from coseg.interactive.correction.instance_editor import InstanceEditor, RunLengthCrop
from coseg.interactive.correction.propagation import PixelRole
from coseg.interactive.correction.pyramid import PyramidWindow
from coseg.interactive.correction.selector import Selector
from coseg.interactive.morphology import dilate_mask
from coseg.interactive.shapes import MaskCrop, Polyline

type CorrectionResult = tuple[RunLengthCrop | None, int]
"""The changed crop, or None if nothing changed, and the id that received the pixels."""


@dataclass(frozen=True)
class EditTarget:
    """The destination of an edit's pixels.

    `class_id` 0 assigns them to the background. Otherwise they go to `instance_id`, to a new
    instance, or by default to the instance of `class_id` that they touch.
    """

    class_id: int
    instance_id: int | None = None
    create_instance: bool = False


def apply_mask(editor: InstanceEditor, crop: MaskCrop, target: EditTarget) -> CorrectionResult:
    """Assign exactly the pixels of `crop`."""
    instance_id = _get_explicit_id(editor, target)
    if instance_id is None:
        dilated, candidate_ids = _dilate_crop(crop, editor.size), _get_candidate_ids(editor, target)
        instance_id = _find_overlapping_id(editor, dilated, candidate_ids) or editor.find_unused_id()
    return editor.paint(crop, instance_id, target.class_id), instance_id


def apply_stroke(
    editor: InstanceEditor, selector: Selector, stroke: Polyline, target: EditTarget, method: str, view: Box
) -> CorrectionResult:
    """Propagate `stroke`. Only the background and the instances under its center line can lose pixels."""
    center_line = stroke._replace(radius=0).rasterize(editor.size)
    instance_id, candidate_ids = _get_explicit_id(editor, target), _get_candidate_ids(editor, target)
    if instance_id is None:
        instance_id = _find_overlapping_id(editor, center_line, candidate_ids)
    target_ids = candidate_ids if instance_id is None else {instance_id}
    free_ids = {0, *editor.instance_map[center_line.box.slices][center_line.mask].tolist()} - target_ids
    if not free_ids:
        return None, 0
    role_by_id = np.full(max(editor.classes, default=0) + 1, PixelRole.LOCKED, np.uint8)
    role_by_id[list(free_ids)], role_by_id[list(target_ids)] = PixelRole.FREE, PixelRole.TARGET

    def sample_roles(window: PyramidWindow) -> LabelMap:
        roles: LabelMap = role_by_id[window.sample_map(editor.instance_map)]
        return roles

    box, mask = selector.select_by_stroke(
        stroke, sample_roles, method, view, editor.strokes, absorb_fragments=instance_id == 0
    )
    mask |= stroke.rasterize_on_grid(mask.shape, box)
    if instance_id is None:
        instance_id = _find_overlapping_id(editor, MaskCrop(box, mask), target_ids) or editor.find_unused_id()
    crop = MaskCrop(box, mask & editor.compute_mask(free_ids, box))
    return editor.paint(crop, instance_id, target.class_id, stroke), instance_id


def apply_box(
    editor: InstanceEditor, selector: Selector, box: Box, target: EditTarget, method: str
) -> CorrectionResult:
    """Segment the object in `box`, as a new instance unless `target` names one. Class 0 clears the box."""
    box = Box(*box)
    crop = (
        selector.select_by_box(box, method)
        if target.class_id
        else MaskCrop(box, np.ones(box.size[::-1], bool))
    )
    if crop is None:
        raise InputError("No object was found in that box. Try a stroke on the object.")
    return apply_mask(editor, crop, EditTarget(target.class_id, target.instance_id, create_instance=True))


def _get_explicit_id(editor: InstanceEditor, target: EditTarget) -> int | None:
    if target.instance_id is not None and target.instance_id not in editor.classes:
        raise InputError(f"The selected instance {target.instance_id} no longer exists.")
    return target.instance_id if target.class_id else 0


def _get_candidate_ids(editor: InstanceEditor, target: EditTarget) -> set[int]:
    if target.create_instance:
        return set()
    return {instance_id for instance_id, class_id in editor.classes.items() if class_id == target.class_id}


def _find_overlapping_id(editor: InstanceEditor, crop: MaskCrop, instance_ids: Collection[int]) -> int | None:
    """Return the one of `instance_ids` that overlaps `crop` most, or None if none does."""
    ids = editor.instance_map[crop.box.slices][crop.mask & editor.compute_mask(instance_ids, crop.box)]
    return int(np.bincount(ids).argmax()) if len(ids) else None


def _dilate_crop(crop: MaskCrop, image_size: tuple[int, int]) -> MaskCrop:
    box = crop.box.pad(1).clip(image_size)
    mask = np.zeros((box.height, box.width), bool)
    mask[crop.box.translate(-box.x, -box.y).slices] = crop.mask
    return MaskCrop(box, dilate_mask(mask))
