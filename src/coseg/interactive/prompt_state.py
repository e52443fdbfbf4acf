"""All prompts that the user has given for an image, with the user's label ids."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from coseg.core.box import Box
from coseg.core.constants import UNLABELED
from coseg.core.errors import InputError
from coseg.core.types import Array, LabelMap, Mask
from coseg.interactive.prompts import Click, Prompts

_MIN_OVERLAP_FRACTION = 0.2
"""A label that has a smaller fraction of its seeds in an area is assumed to overlap it by accident."""


class SeedStroke(NamedTuple):
    indices: Array
    """Row-major pixel indices."""
    label_ids: LabelMap | int
    """One id per pixel, or one for all. `UNLABELED` erases earlier seeds."""
    is_click: bool = False

    @property
    def is_eraser(self) -> bool:
        return isinstance(self.label_ids, int) and self.label_ids == UNLABELED


@dataclass(frozen=True, eq=False)
class PromptState:
    image_size: tuple[int, int]
    strokes: tuple[SeedStroke, ...] = ()
    box: Box | None = None
    trimap: LabelMap | None = None
    """0 for background, 1 for foreground, or `UNLABELED`."""

    def with_stroke(self, stroke: SeedStroke) -> PromptState:
        return replace(self, strokes=(*self.strokes, stroke))

    def build_prompts(self, id_to_zero: int) -> tuple[Prompts, LabelMap]:
        """Return a method's input, and the label id of each label index. The id `id_to_zero` becomes 0."""
        width, height = self.image_size
        seed_map = np.full(width * height, UNLABELED, np.uint8)
        for stroke in self.strokes:
            seed_map[stroke.indices] = np.where(stroke.label_ids == id_to_zero, 0, stroke.label_ids)
        indices, label_ids = _find_seeds(seed_map)
        if not label_ids and self.box is None and self.trimap is None:
            raise InputError("There are no strokes, clicks, box or trimap to segment from.")
        background_id = 0 if id_to_zero else self._find_background_id(indices, seed_map[indices], label_ids)

        if self.trimap is not None:
            assert background_id is not None
            trimap, object_ids = self.trimap.ravel(), label_ids - {background_id}
            foreground_id = _find_dominant_id(trimap[indices] == 1, seed_map[indices], object_ids)
            if foreground_id is None:
                foreground_id = min(object_ids, default=1)
            for trimap_value, label_id in enumerate((background_id, foreground_id)):
                seed_map[(trimap == trimap_value) & (seed_map == UNLABELED)] = label_id
            indices, label_ids = _find_seeds(seed_map)
        if background_id is not None:
            label_ids.add(background_id)
        if self.box is not None and len(label_ids) == 1:
            label_ids.add(1)
        if len(label_ids) == 1:
            raise InputError("Only the background is labeled. Label an object too, or put a box around it.")

        sorted_ids = np.array(sorted(label_ids), np.uint8)
        id_to_label = np.zeros(UNLABELED + 1, np.uint8)
        id_to_label[sorted_ids] = np.arange(len(sorted_ids))
        click_indices = dict.fromkeys(int(stroke.indices[0]) for stroke in self.strokes if stroke.is_click)
        clicks = tuple(
            Click(index % width, index // width, int(id_to_label[seed_map[index]]))
            for index in click_indices
            if seed_map[index] != UNLABELED
        )
        background = None if background_id is None else int(id_to_label[background_id])
        labels = id_to_label[seed_map[indices]]
        prompts = Prompts(self.image_size, indices, labels, len(sorted_ids), background, self.box, clicks)
        return prompts, sorted_ids

    def _find_background_id(self, indices: Array, seed_ids: LabelMap, label_ids: set[int]) -> int | None:
        """Return 0 or, if there are several labels and none is 0, the one outside the box or trimap."""
        if len(label_ids) < 2 or 0 in label_ids:
            return 0
        if self.box is None and self.trimap is None:
            return None
        is_outside = np.zeros(len(indices), bool) if self.trimap is None else self.trimap.flat[indices] == 0
        if self.box is not None:
            rows, columns = np.divmod(indices, self.image_size[0])
            left, top, right, bottom = self.box.corners
            is_outside |= (columns < left) | (columns >= right) | (rows < top) | (rows >= bottom)
        return _find_dominant_id(is_outside, seed_ids, label_ids) or 0


def _find_seeds(seed_map: LabelMap) -> tuple[Array, set[int]]:
    """Return the indices of the labeled pixels, and the distinct label ids."""
    indices = np.flatnonzero(seed_map != UNLABELED)
    return indices, set(np.flatnonzero(np.bincount(seed_map[indices])).tolist())


def _find_dominant_id(is_in_area: Mask, seed_ids: LabelMap, label_ids: set[int]) -> int | None:
    """Return the id with the largest fraction of its seeds in the area, unless that fraction is small."""
    fractions = {label_id: is_in_area[seed_ids == label_id].mean() for label_id in sorted(label_ids)}
    if max(fractions.values(), default=0) <= _MIN_OVERLAP_FRACTION:
        return None
    return max(fractions, key=fractions.__getitem__)
