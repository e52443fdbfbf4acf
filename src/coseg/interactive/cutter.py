"""`Cutter`: an interactive segmentation session on one image."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.constants import UNLABELED, CutMethod, CutQuality, Device
from coseg.core.errors import OptionError
from coseg.core.executor import limit_blas_threads
from coseg.core.types import Array, FloatArray, LabelMap
from coseg.core.validation import validate_arguments
from coseg.interactive.prompt_state import PromptState, SeedStroke
from coseg.interactive.prompts import CutResult, PreviousCut, Prompts
from coseg.interactive.registry import create_cut_method
from coseg.interactive.scores import compute_argmax, encode_one_hot
from coseg.interactive.shapes import Polyline
from coseg.interactive.validation import Point, validate_box, validate_label, validate_points
from coseg.io.images import ImageInput, Photo
from coseg.io.masks import MaskSource
from coseg.io.scribbles import Scribbles, read_scribbles, read_trimap

_MAX_CACHED_CUTS = 8
_MAX_RADIUS = 10_000


class _CachedCut(NamedTuple):
    prompts: Prompts
    result: CutResult
    label_ids: LabelMap
    mask: LabelMap


class Cutter:
    """Segment one image from prompts that are added and undone one at a time.

    The method runs when a result is read, and reuses its features and last solution for later prompts.
    Coordinates are pixels of the oriented image. Labels are ids from 0 to 254, and 0 is the background.
    An invalid prompt raises `InputError` and changes nothing. An instance is not thread-safe.

    Args:
        photo: A path, a PIL image, or an array of shape (height, width) or (height, width, channels).
        method: `auto`, which uses DINOv2, or one of the methods without a network.
        quality: `best` adds SAM 2 to `auto`.
        background: A label id that is treated as 0.
        model: The hub id or directory of the DINOv2 weights.
        sam_model: The hub id or directory of the SAM 2 weights.
        device: The device that runs the networks, also after `use`. `auto` is CUDA if available, else CPU.

    Raises:
        InputError: The image is unreadable, or an argument is invalid or has no effect with `method`.
        ModelError: The weights cannot be loaded.
    """

    @validate_arguments
    def __init__(
        self,
        photo: ImageInput | Photo,
        method: CutMethod = "auto",
        *,
        quality: CutQuality = "balanced",
        background: int = 0,
        model: str | Path | None = None,
        sam_model: str | Path | None = None,
        device: Device = "auto",
    ) -> None:
        self._image = photo if isinstance(photo, Photo) else Photo(photo)
        self._background_id, self._device = validate_label(background), device
        self._history = [PromptState(self._image.size)]
        self._redo_stack: list[PromptState] = []
        self.use(method, quality=quality, model=model, sam_model=sam_model)

    @validate_arguments
    def use(
        self,
        method: CutMethod,
        *,
        quality: CutQuality = "balanced",
        model: str | Path | None = None,
        sam_model: str | Path | None = None,
    ) -> None:
        """Switch to another method and keep the prompts. Arguments and errors are as for the constructor."""
        self._method = create_cut_method(
            self._image, method, quality, self._device, model=model, sam_model=sam_model
        )
        self._cache: dict[PromptState, _CachedCut] = {}

    @validate_arguments
    def add_stroke(self, points: Sequence[Point] | Array, label: int = 1, radius: float = 2) -> None:
        """Label the pixels under a stroke.

        Args:
            points: The x and y of each vertex, shape (n, 2). The stroke may extend outside the image.
            label: The label id, from 0 to 254.
            radius: The brush radius in pixels, from 0 to 10,000.

        Raises:
            InputError: An argument is invalid, or the stroke is entirely outside the image.
        """
        self._push_stroke(SeedStroke(self._rasterize_stroke(points, radius), validate_label(label)))

    @validate_arguments
    def erase(self, points: Sequence[Point] | Array, radius: float = 2) -> None:
        """Remove the strokes and clicks under a stroke. Arguments and errors are as for `add_stroke`."""
        self._push_stroke(SeedStroke(self._rasterize_stroke(points, radius), UNLABELED))

    @validate_arguments
    def add_click(self, x: float, y: float, label: int = 1) -> None:
        """Label the pixel at `x`, `y` with the id `label`.

        Raises:
            InputError: The pixel is outside the image, or `label` is not from 0 to 254.
        """
        ((column, row),) = validate_points([(x, y)], self._image.size, "A click").tolist()
        indices = np.array([row * self._image.size[0] + column])
        self._push_stroke(SeedStroke(indices, validate_label(label), is_click=True))

    @validate_arguments
    def add_scribbles(self, source: MaskSource | Scribbles) -> None:
        """Add the strokes in a label image, a transparent layer or a lossless copy of the image.

        Args:
            source: A path, a PIL image or an array, of the image's size.

        Raises:
            InputError: `source` is unreadable or has another size.
        """
        scribbles = source if isinstance(source, Scribbles) else read_scribbles(source, self._image)
        indices = np.flatnonzero(scribbles.labels != UNLABELED)
        self._push_stroke(SeedStroke(indices, scribbles.labels.ravel()[indices]))

    @validate_arguments
    def set_box(self, box: Sequence[float] | Array | None) -> None:
        """Confine the objects to a box.

        Args:
            box: x, y, width and height, which are clipped to the image. None removes the box.

        Raises:
            InputError: `box` is empty or entirely outside the image.
        """
        clipped = None if box is None else validate_box(box, self._image.size)
        self._push_state(replace(self._history[-1], box=clipped))

    @validate_arguments
    def set_trimap(self, source: MaskSource | None) -> None:
        """Set a trimap: black is background, white is foreground and gray is unknown. Strokes override it.

        Args:
            source: A path, a PIL image or an array, of the image's size. None removes the trimap.

        Raises:
            InputError: `source` is unreadable, has another size or has no foreground.
        """
        trimap = None if source is None else read_trimap(source, self._image)
        self._push_state(replace(self._history[-1], trimap=trimap))

    def undo(self) -> bool:
        """Undo the last change to the prompts, and return whether there was one."""
        if len(self._history) == 1:
            return False
        self._redo_stack.append(self._history.pop())
        return True

    def redo(self) -> bool:
        """Restore the last undone change, and return whether there was one."""
        if not self._redo_stack:
            return False
        self._history.append(self._redo_stack.pop())
        return True

    @property
    def mask(self) -> LabelMap:
        """The label id of each pixel: read-only uint8 of shape (height, width).

        Raises:
            InputError: The prompts are insufficient for the method. The other results raise it too.
        """
        return self._get_cut().mask

    @property
    def labels(self) -> tuple[int, ...]:
        """The label ids in use, in ascending order."""
        return tuple(self._get_cut().label_ids.tolist())

    @property
    def confidence(self) -> float:
        """The mean probability of the most probable label, over the region that was solved."""
        return float(self._get_cut().result.probabilities.max(axis=0).mean())

    def probabilities(self) -> FloatArray:
        """Compute the probability of each of `labels` at each pixel.

        Returns:
            float32 of shape (len(labels), height, width). Each pixel sums to 1, and its label in `mask` has
            the highest value.
        """
        prompts, (labels, coarse_probabilities, region), label_ids, _ = self._get_cut()
        probabilities = encode_one_hot(labels, len(label_ids))
        is_in_box = ~prompts.compute_outside_mask(labels.shape)[region.slices]
        for channel, coarse_channel in zip(probabilities, coarse_probabilities, strict=True):
            np.copyto(channel[region.slices], cv2.resize(coarse_channel, region.size), where=is_in_box)
        flat, flat_labels = probabilities.reshape(len(label_ids), -1), labels.ravel()
        flat[:, prompts.seed_indices] = prompts.seed_labels == np.arange(len(label_ids))[:, None]
        # The labels have a finer resolution, so where the argmax disagrees, swap the two probabilities.
        argmax = compute_argmax(probabilities).ravel()
        mismatches = np.flatnonzero(argmax != flat_labels)
        at_label, at_argmax = (flat_labels[mismatches], mismatches), (argmax[mismatches], mismatches)
        flat[at_label], flat[at_argmax] = flat[at_argmax], flat[at_label]
        return probabilities.clip(0, 1, out=probabilities)

    def _push_stroke(self, stroke: SeedStroke) -> None:
        self._push_state(self._history[-1].with_stroke(stroke))

    def _push_state(self, state: PromptState) -> None:
        self._history.append(state)
        self._redo_stack.clear()

    def _get_cut(self) -> _CachedCut:
        state = self._history[-1]
        # Reinsertion keeps the cache in order of last use.
        self._cache[state] = self._cache.pop(state) if state in self._cache else self._solve(state)
        if len(self._cache) > _MAX_CACHED_CUTS:
            del self._cache[next(iter(self._cache))]
        return self._cache[state]

    def _solve(self, state: PromptState) -> _CachedCut:
        prompts, label_ids = state.build_prompts(self._background_id)
        # The matrices are small, and idle BLAS threads spin on the cores that the networks need.
        with limit_blas_threads():
            result = self._method.solve(replace(prompts, previous=self._find_previous_cut(label_ids)))
        if prompts.box is not None and prompts.background is not None:
            result.labels[prompts.compute_outside_mask(result.labels.shape)] = prompts.background
        np.put(result.labels, prompts.seed_indices, prompts.seed_labels)
        mask: Array = cv2.LUT(result.labels, np.pad(label_ids, (0, 256 - len(label_ids))))
        mask.flags.writeable = False
        return _CachedCut(prompts, result, label_ids, mask)

    def _find_previous_cut(self, label_ids: LabelMap) -> PreviousCut | None:
        """Return the last result that was read, if it has `label_ids` and only seeds were added since."""
        new_indices = []
        for later, earlier in pairwise(reversed(self._history)):
            if len(later.strokes) == len(earlier.strokes) or later.strokes[-1].is_eraser:
                break
            new_indices.append(later.strokes[-1].indices)
            if earlier in self._cache:
                # This counts as a use. Otherwise, adding and undoing strokes would evict the entry.
                cut = self._cache[earlier] = self._cache.pop(earlier)
                if not np.array_equal(label_ids, cut.label_ids):
                    break
                return PreviousCut(cut.result.labels, np.concatenate(new_indices))
        return None

    def _rasterize_stroke(self, points: Sequence[Point] | Array, radius: float) -> Array:
        """Return the row-major indices of the pixels under a stroke."""
        if not 0 <= radius <= _MAX_RADIUS:
            raise OptionError("radius", f"must be from 0 to {_MAX_RADIUS} pixels, not {radius!r}.")
        box, mask = Polyline.from_points(points, radius).rasterize(self._image.size)
        rows, columns = np.divmod(np.flatnonzero(mask), box.width)
        indices: Array = (rows + box.y) * self._image.size[0] + columns + box.x
        return indices
