"""An image pyramid, which makes the cost of processing a region independent of the image size."""

from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.types import Array, Mask, RgbArray
from coseg.interactive.morphology import compute_bounding_box
from coseg.interactive.shapes import MaskCrop
from coseg.io.images import Photo
from coseg.refinement.upsampling import LabelUpsampler

_MAX_COARSEST_SIDE = 128
_UPSAMPLING_MARGIN = 2
"""The number of cells by which upsampling can move a boundary."""


class PyramidWindow(NamedTuple):
    """A grid over `level_box` of the image scaled by 1 / 2 ** `level`, with `zoom` cells per pixel there."""

    level: int
    level_box: Box
    zoom: int = 1

    @property
    def stride(self) -> float:
        """The side of a cell, in full-size pixels."""
        return (1 << self.level) / self.zoom

    @property
    def box(self) -> Box:
        """The window in full-size pixels. Its last cells may extend outside the image."""
        return _scale_box(self.level_box, 1 << self.level)

    @property
    def shape(self) -> tuple[int, int]:
        return self.level_box.height * self.zoom, self.level_box.width * self.zoom

    def sample_map(self, values: Array) -> Array:
        """Return the value of a full-size map at the center of each cell."""
        scale = 1 << self.level
        rows, columns = (
            np.minimum(np.arange(span.start, span.stop) * scale + scale // 2, length - 1).repeat(self.zoom)
            for span, length in zip(self.level_box.slices, values.shape, strict=True)
        )
        sampled: Array = values[rows[:, None], columns]
        return sampled


class ImagePyramid:
    def __init__(self, image: Photo) -> None:
        self.size = image.size
        max_level = (max(image.size) // _MAX_COARSEST_SIDE).bit_length()
        # Pad to a multiple of the coarsest level's scale, so that each level halves the size exactly.
        right, bottom = (-side % (1 << max_level) for side in image.size)
        self._levels: list[Array] = [
            cv2.copyMakeBorder(image.pixels(), 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        ]
        for _ in range(max_level):
            self._levels.append(cv2.resize(self._levels[-1], None, None, 0.5, 0.5, cv2.INTER_AREA))

    def create_window(self, box: Box, max_side: int, *, allow_zoom: bool = True) -> PyramidWindow:
        """Return a window over `box` whose longer side has from half of `max_side` to about `max_side` cells.

        Without `allow_zoom`, a smaller box has one cell per pixel.
        """
        level = min(((max(box.size) - 1) // max_side).bit_length(), len(self._levels) - 1)
        scale = 1 << level
        level_box = Box.from_corners(
            box.x // scale, box.y // scale, ceil(box.right / scale), ceil(box.bottom / scale)
        )
        return PyramidWindow(level, level_box, max(1, max_side // max(box.size)) if allow_zoom else 1)

    def read_pixels(self, window: PyramidWindow) -> RgbArray:
        rgb: Array = cv2.resize(self._levels[window.level][window.level_box.slices], window.shape[::-1])
        return rgb

    def upsample_mask(self, mask: Mask, window: PyramidWindow) -> MaskCrop:
        """Upsample a nonempty mask of `window` to full size, with its boundary aligned to image edges."""
        level_box = window.level_box
        coverage = cv2.resize(mask * np.uint8(255), level_box.size, interpolation=cv2.INTER_AREA)
        mask = coverage > coverage.max() // 2
        box = compute_bounding_box(mask).pad(_UPSAMPLING_MARGIN).clip(level_box.size)
        labels = mask[box.slices].astype(np.uint16)
        box = box.translate(level_box.x, level_box.y)
        for level in reversed(range(window.level)):
            box = _scale_box(box, 2)
            labels = LabelUpsampler(self._levels[level][box.slices], labels.shape)(labels)
        box = box.clip(self.size)
        return MaskCrop(box, labels[: box.height, : box.width] > 0)


def _scale_box(box: Box, factor: int) -> Box:
    return Box(*(factor * value for value in box))
