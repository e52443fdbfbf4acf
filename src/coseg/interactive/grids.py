"""Regions of an image, and conversion between their pixels and the cells of a grid that spans one."""

from math import ceil

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.types import FloatArray, Mask
from coseg.interactive.morphology import compute_bounding_box

_MARGIN_FRACTION = 0.15
_MIN_MARGIN = 24
_MAX_CROP_FRACTION = 0.75
"""A region that covers more of the image is replaced by the full image."""
_MAX_REUSE_AREA_RATIO = 4


def choose_region(required: Box, image_size: tuple[int, int], current: Box | None) -> Box:
    """Return `required` with a margin, or `current` if that contains it and is not much larger."""
    margin = max(_MIN_MARGIN, round(_MARGIN_FRACTION * max(required.size)))
    region, full_image = required.pad(margin).clip(image_size), Box.from_size(image_size)
    if current and current.contains(required) and current.area <= _MAX_REUSE_AREA_RATIO * region.area:
        return current
    return full_image if region.area > _MAX_CROP_FRACTION * full_image.area else region


def compute_pixel_box(cells: Mask, image_size: tuple[int, int]) -> Box:
    """Return the bounding box, in pixels, of the true cells of a grid that spans the image."""
    x, y, width, height = compute_bounding_box(cells)
    scale_x, scale_y = image_size[0] / cells.shape[1], image_size[1] / cells.shape[0]
    size = max(1, int(width * scale_x)), max(1, int(height * scale_y))
    return Box(int(x * scale_x), int(y * scale_y), *size)


def compute_grid_slices(box: Box, shape: tuple[int, ...], region: Box) -> tuple[slice, slice]:
    """Return the rows and columns that `box` overlaps, in a grid of `shape` that spans `region`."""
    left, top, right, bottom = box.translate(-region.x, -region.y).corners
    rows, columns = shape[:2]
    return (
        slice(max(0, top * rows // region.height), max(0, ceil(bottom * rows / region.height))),
        slice(max(0, left * columns // region.width), max(0, ceil(right * columns / region.width))),
    )


def resample_channels(channels: FloatArray, source: Box, target: Box, shape: tuple[int, ...]) -> FloatArray:
    """Interpolate `channels`, which span `source`, onto a grid of `shape` that spans `target`."""
    transform = np.zeros((2, 3))
    for axis in (0, 1):
        source_density = channels.shape[2 - axis] / source.size[axis]
        target_stride = target.size[axis] / shape[1 - axis]
        transform[axis, axis] = target_stride * source_density
        transform[axis, 2] = (target[axis] - source[axis] + target_stride / 2) * source_density - 0.5
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    resampled = np.empty((len(channels), *shape), np.float32)
    for channel, destination in zip(channels, resampled, strict=True):
        cv2.warpAffine(channel, transform, shape[::-1], destination, flags, cv2.BORDER_REPLICATE)
    return resampled
