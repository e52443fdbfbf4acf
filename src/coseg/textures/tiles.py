"""Tiled processing of images of any size, on a grid of square cells."""

import math
from collections.abc import Callable
from itertools import product

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.types import Array, FloatArray, RgbArray
from coseg.features.filters import FILTER_RADIUS

CELL_SIDE = 4
"""The side, in pixels, of the squares that get one label."""
MAX_TILE_SIDE = 560
_BLEND_WIDTH = 32
_TILE_OVERLAP = 2 * FILTER_RADIUS + _BLEND_WIDTH


def list_tiles(shape: tuple[int, ...]) -> list[Box]:
    """Return overlapping tiles of equal size, aligned with the cells, that cover an image of `shape`."""
    spans = product(_split_axis(shape[0]), _split_axis(shape[1]))
    return [Box(x, y, width, height) for (y, height), (x, width) in spans]


def _split_axis(length: int) -> list[tuple[int, int]]:
    """Return the start and the length of each tile along one axis, in pixels."""
    cell_count, overlap = math.ceil(length / CELL_SIDE), _TILE_OVERLAP // CELL_SIDE
    tile_count = max(1, math.ceil((cell_count - overlap) / (MAX_TILE_SIDE // CELL_SIDE - overlap)))
    side = math.ceil((cell_count + (tile_count - 1) * overlap) / tile_count)
    starts = np.linspace(0, cell_count - side, tile_count).round().astype(int).tolist()
    return [(start * CELL_SIDE, side * CELL_SIDE) for start in starts]


def compute_tiled_costs(
    rgb: RgbArray, compute_costs: Callable[[RgbArray], FloatArray], class_count: int
) -> FloatArray:
    """Return costs of shape (classes, cell rows, cell columns), blended linearly where tiles overlap.

    Filters read padding beyond a tile, so cells within `FILTER_RADIUS` of an inner border get weight 0.
    """
    shape = (math.ceil(rgb.shape[0] / CELL_SIDE), math.ceil(rgb.shape[1] / CELL_SIDE))
    costs, total_weight = np.zeros((class_count, *shape), np.float32), np.zeros(shape, np.float32)
    for tile in list_tiles(rgb.shape):
        rows, columns = Box(*(value // CELL_SIDE for value in tile)).slices
        weight = np.outer(_compute_blend_weights(rows, shape[0]), _compute_blend_weights(columns, shape[1]))
        costs[:, rows, columns] += weight * compute_costs(pad_to_multiple(rgb[tile.slices], CELL_SIDE))
        total_weight[rows, columns] += weight
    costs /= total_weight
    return costs


def _compute_blend_weights(span: slice, cell_count: int) -> FloatArray:
    indices = np.arange(span.start, span.stop)
    from_start = indices - span.start + (0 if span.start else _TILE_OVERLAP)
    from_end = span.stop - 1 - indices + (0 if span.stop < cell_count else _TILE_OVERLAP)
    border_distance = (np.minimum(from_start, from_end) + 0.5) * CELL_SIDE
    weights: FloatArray = ((border_distance - FILTER_RADIUS) / _BLEND_WIDTH).clip(0, 1).astype(np.float32)
    return weights


def pad_to_multiple(image: Array, multiple: int) -> Array:
    """Reflect `image` at the bottom and the right until both sides are divisible by `multiple`."""
    bottom, right = (-side % multiple for side in image.shape[:2])
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REFLECT)


def sample_cell_centers(image: Array) -> Array:
    return pad_to_multiple(image, CELL_SIDE)[CELL_SIDE // 2 :: CELL_SIDE, CELL_SIDE // 2 :: CELL_SIDE]


def average_blocks(channels: Array, side: int) -> FloatArray:
    """Average-pool an array of shape (channels, height, width) whose sides are divisible by `side`."""
    size = (channels.shape[2] // side, channels.shape[1] // side)
    floats = (np.asarray(channel, np.float32) for channel in channels)
    return np.stack([cv2.resize(channel, size, interpolation=cv2.INTER_AREA) for channel in floats])


def blur_channels(channels: FloatArray, sigma: float) -> FloatArray:
    return np.stack([cv2.GaussianBlur(channel, (0, 0), sigma) for channel in channels])
