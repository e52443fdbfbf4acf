"""Edge-aware upsampling of label maps from working size to full resolution."""

from collections.abc import Iterator
from itertools import pairwise, product

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.jit import kernel
from coseg.core.types import Array, RgbArray
from coseg.io.images import Photo

_MAX_SCALE_FACTOR = 2.8
_RADIUS = 2
_WINDOW_SIZE = 2 * _RADIUS + 1
_VECTOR_LENGTH = 32
"""The cells of a window, padded to a length that SIMD registers divide."""
_COLOR_SIGMA = 20.0
_SPATIAL_SIGMA = 2.5
_BOUNDARY_WEIGHT = 0.25
"""The weight of the vote of a cell on a label boundary, whose color may be a blend of both sides."""
_TILE_PIXELS = 700
_MIN_TILE_CELLS = 16


def upsample_labels(labels: Array, image: Photo, box: Box | None = None) -> Array:
    """Apply `LabelUpsampler` to the tiles that contain a boundary, so the cost is linear in its length.

    Args:
        labels: Ids up to 65535, (rows, columns). They span `box`.
        image: The guide image.
        box: A crop of `image`. The default is the full image.

    Returns:
        (box.height, box.width), with the dtype of `labels`.
    """
    box = Box(*box) if box else Box.from_size(image.size)
    if labels.shape == (box.height, box.width):
        return labels
    rows, columns = labels.shape
    y_edges = np.rint(np.linspace(0, box.height, rows + 1)).astype(int)
    x_edges = np.rint(np.linspace(0, box.width, columns + 1)).astype(int)

    def scale_to_pixels(cells: Box) -> Box:
        left, right = x_edges[[cells.x, cells.right]].tolist()
        top, bottom = y_edges[[cells.y, cells.bottom]].tolist()
        return Box.from_corners(left, top, right, bottom)

    upsampled = labels.repeat(np.diff(x_edges), axis=1).repeat(np.diff(y_edges), axis=0)
    for cells in _find_boundary_tiles(labels, max(_MIN_TILE_CELLS, _TILE_PIXELS * columns // box.width)):
        context_cells = cells.pad(_RADIUS).clip((columns, rows))
        target, context = scale_to_pixels(cells), scale_to_pixels(context_cells)
        if target.area:
            coarse = labels[context_cells.slices]
            fine = LabelUpsampler(image.pixels(box=context.translate(box.x, box.y)), coarse.shape)(coarse)
            upsampled[target.slices] = fine[target.translate(-context.x, -context.y).slices]
    return upsampled


class LabelUpsampler:
    """Joint bilateral upsampling (Kopf et al., 2007), as a vote among labels along their boundaries.

    Calling it with a map of ids up to 65535 returns a map of the same dtype, at the size of `rgb`.

    Args:
        rgb: The guide image, uint8, (height, width, 3).
        shape: The shape of the input maps.
    """

    def __init__(self, rgb: RgbArray, shape: tuple[int, ...]) -> None:
        self._pyramid: list[Array] = [rgb]
        while max(np.divide(self._pyramid[0].shape[:2], shape)) > _MAX_SCALE_FACTOR:
            # At a factor of 2, bilinear interpolation averages like INTER_AREA in a tenth of the time.
            half_size = [(side + 1) // 2 for side in self._pyramid[0].shape[1::-1]]
            self._pyramid.insert(0, cv2.resize(self._pyramid[0], half_size))
        if tuple(shape) != rgb.shape[:2]:
            self._pyramid.insert(0, cv2.resize(self._pyramid[0], shape[::-1], interpolation=cv2.INTER_AREA))

    def __call__(self, labels: Array) -> Array:
        upsampled = np.ascontiguousarray(labels, np.uint16)
        for coarse, fine in pairwise(self._pyramid):
            upsampled = _upsample_level(upsampled, coarse, fine)
        return upsampled.astype(labels.dtype, copy=False)


def _find_boundary_tiles(labels: Array, tile_size: int) -> Iterator[Box]:
    """Yield, for each tile, the bounding box of the cells near a label boundary."""
    is_near = (_find_boundaries(np.ascontiguousarray(labels, np.uint16), _WINDOW_SIZE) > 0).view(np.uint8)
    for y, x in product(range(0, labels.shape[0], tile_size), range(0, labels.shape[1], tile_size)):
        cells = Box(*cv2.boundingRect(is_near[Box(x, y, tile_size, tile_size).slices]))
        if cells.area:
            yield cells.translate(x, y)


def _find_boundaries(labels: Array, window_size: int = 3) -> Array:
    """Return a map that is nonzero where the window around a cell contains more than one label."""
    return cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((window_size, window_size), np.uint8))


def _upsample_level(labels: Array, coarse: RgbArray, fine: RgbArray) -> Array:
    upsampled = cv2.resize(labels, (fine.shape[1], fine.shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)
    # Numba would compile the kernel separately for read-only and writable arrays.
    labels, coarse, fine = labels.view(), coarse.view(), np.ascontiguousarray(fine).view()
    labels.flags.writeable = coarse.flags.writeable = fine.flags.writeable = False
    _vote_labels(labels, _find_boundaries(labels), coarse, fine, upsampled)
    return upsampled


@kernel
def _vote_labels(
    labels: Array, boundaries: Array, coarse: RgbArray, fine: RgbArray, upsampled: Array
) -> None:
    rows, columns = labels.shape
    scale_y, scale_x = fine.shape[0] / rows, fine.shape[1] / columns
    window_labels, label_indices = np.empty(_WINDOW_SIZE**2, np.uint16), np.empty(_WINDOW_SIZE**2, np.uint8)
    # The rows of `neighbors` are R, G, B, y and x, each divided by its sigma, and a weight.
    neighbors, weights = np.zeros((6, _VECTOR_LENGTH), np.float32), np.empty(_VECTOR_LENGTH, np.float32)
    for row in range(rows):
        for column in range(columns):
            if not boundaries[row, column]:
                continue
            label_count = neighbor_count = 0
            for v in range(max(0, row - _RADIUS), min(rows, row + _RADIUS + 1)):
                for u in range(max(0, column - _RADIUS), min(columns, column + _RADIUS + 1)):
                    index = 0
                    while index < label_count and window_labels[index] != labels[v, u]:
                        index += 1
                    window_labels[index], label_indices[neighbor_count] = labels[v, u], index
                    label_count = max(label_count, index + 1)
                    for channel in range(3):
                        neighbors[channel, neighbor_count] = coarse[v, u, channel] * (1 / _COLOR_SIGMA)
                    neighbors[3, neighbor_count] = (v - row + 0.5) * (1 / _SPATIAL_SIGMA)
                    neighbors[4, neighbor_count] = (u - column + 0.5) * (1 / _SPATIAL_SIGMA)
                    neighbors[5, neighbor_count] = _BOUNDARY_WEIGHT if boundaries[v, u] else 1.0
                    neighbor_count += 1
            left, right = int(column * scale_x + 0.5), min(fine.shape[1], int((column + 1) * scale_x + 0.5))
            for y in range(int(row * scale_y + 0.5), min(fine.shape[0], int((row + 1) * scale_y + 0.5))):
                offset_y = np.float32(((y + 0.5) / scale_y - row) / _SPATIAL_SIGMA)
                for x in range(left, right):
                    offset_x = np.float32(((x + 0.5) / scale_x - column) / _SPATIAL_SIGMA)
                    red = np.float32(fine[y, x, 0] * (1 / _COLOR_SIGMA))
                    green = np.float32(fine[y, x, 1] * (1 / _COLOR_SIGMA))
                    blue = np.float32(fine[y, x, 2] * (1 / _COLOR_SIGMA))
                    for i in range(_VECTOR_LENGTH):
                        r, g, b = neighbors[0, i] - red, neighbors[1, i] - green, neighbors[2, i] - blue
                        dy, dx = neighbors[3, i] - offset_y, neighbors[4, i] - offset_x
                        spatial_term = np.float32(1) + dy * dy + dx * dx
                        color_term = np.float32(1) + r * r + g * g + b * b
                        weights[i] = neighbors[5, i] / (color_term * spatial_term * spatial_term)
                    best_total = np.float32(0)
                    for index in range(label_count):
                        total = np.float32(0)
                        for i in range(neighbor_count):
                            total += weights[i] * np.float32(label_indices[i] == index)
                        if total > best_total:
                            best_total, upsampled[y, x] = total, window_labels[index]
