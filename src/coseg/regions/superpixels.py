"""SLIC superpixels that keep the topology of their initial grid."""

import cv2
import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, Mask, RgbArray
from coseg.solvers.maxflow import NEIGHBOR_OFFSETS

_COMPACTNESS = 14.0
"""The Lab distance that costs as much as a spatial distance of one cell."""
_ITERATIONS = 3


class SuperpixelGrid:
    """SLIC superpixels (Achanta et al., 2012), arranged as a low-resolution image.

    A pixel is assigned only to its own cell or an adjacent one, so nearly all touching superpixels are grid
    neighbors. Grid algorithms, in particular the minimum cut, thus apply to superpixels unchanged.

    Args:
        rgb: uint8, (height, width, 3).
        cell_size: The approximate width of a superpixel in pixels.

    Attributes:
        shape: The rows and columns of the grid.
        labels: The flat superpixel index of each pixel, (height, width).
        area: Pixel counts, (rows, columns).
        colors: Mean Lab colors, (rows, columns, 3).
        centroids: Centroids as x and y, (rows, columns, 2).
        boundary_lengths: The boundary shared with each of `NEIGHBOR_OFFSETS`, (4, rows, columns).
    """

    def __init__(self, rgb: RgbArray, cell_size: int) -> None:
        self.shape = (max(1, round(rgb.shape[0] / cell_size)), max(1, round(rgb.shape[1] / cell_size)))
        lab = cv2.cvtColor(cv2.GaussianBlur(rgb, (3, 3), 0.7), cv2.COLOR_RGB2Lab).astype(np.float32)
        lab[..., 0] *= 100 / 255
        self.labels = np.empty(rgb.shape[:2], np.int32)
        statistics = np.zeros((*self.shape, 6), np.float32)
        _run_slic(lab, (_COMPACTNESS / cell_size) ** 2, self.labels, statistics)
        self.colors = statistics[..., :3]
        self.centroids = statistics[..., 3:5]
        self.area = statistics[..., 5]
        lengths = np.zeros((*self.shape, 3, 3), np.float32)
        _measure_boundaries(self.labels, lengths)
        self.boundary_lengths = np.stack([lengths[..., 1 + dy, 1 + dx] for dy, dx in NEIGHBOR_OFFSETS])

    def to_pixels(self, values: Array) -> Array:
        """Expand (..., rows, columns) `values` to (..., height, width)."""
        return np.take(values.reshape(*values.shape[:-2], self.area.size), self.labels, axis=-1)

    def compute_means(self, values: Array) -> FloatArray:
        """Average (height, width) `values` over each superpixel."""
        sums = np.bincount(self.labels.ravel(), values.ravel(), self.area.size).reshape(self.shape)
        means: FloatArray = (sums / np.maximum(self.area, 1)).astype(np.float32)
        return means

    def sample_channels(self, channels: Array) -> FloatArray:
        """Interpolate a stack of maps, each of which spans the image, at the centroids."""
        positions = (self.centroids + 0.5) * np.divide(channels.shape[1:], self.labels.shape)[::-1] - 0.5
        x, y = positions.transpose(2, 0, 1).astype(np.float32)
        return np.stack(
            [
                cv2.remap(channel, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
                for channel in channels.astype(np.float32)
            ]
        )


def sum_boundary_weights(masks: Mask, weights: FloatArray) -> FloatArray:
    """Sum (4, rows, columns) edge `weights` along the contour of each of (count, rows, columns) `masks`."""
    is_cut = np.stack([masks != neighbors for neighbors in shift_to_neighbors(masks, axes=(1, 2))], 1)
    sums: FloatArray = is_cut.reshape(len(masks), weights.size).astype(np.float32) @ weights.ravel()
    return sums


def shift_to_neighbors(values: Array, axes: tuple[int, int] = (0, 1)) -> list[Array]:
    """Return the values at each of `NEIGHBOR_OFFSETS`. They wrap around, where the boundary length is 0."""
    return [np.roll(values, (-dy, -dx), axes) for dy, dx in NEIGHBOR_OFFSETS]


@kernel
def _run_slic(lab: FloatArray, spatial_weight: float, labels: Array, statistics: FloatArray) -> None:
    """Fill `labels`, and `statistics` with each superpixel's mean L, a, b, x and y, and its area."""
    height, width = labels.shape
    rows, columns = statistics.shape[:2]
    costs = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            labels[y, x] = y * rows // height * columns + x * columns // width
    centers = statistics.reshape(-1, 6)
    for remaining in range(_ITERATIONS, -1, -1):
        centers.fill(0)
        for y in range(height):
            for x in range(width):
                i = labels[y, x]
                for channel in range(3):
                    centers[i, channel] += lab[y, x, channel]
                centers[i, 3] += x
                centers[i, 4] += y
                centers[i, 5] += 1
        costs.fill(np.inf)
        for i in range(len(centers)):
            if centers[i, 5] == 0:
                continue
            for channel in range(5):
                centers[i, channel] /= centers[i, 5]
            if remaining == 0:
                continue
            # The search window extends three quarters of a cell beyond the initial cell.
            row, column = i // columns, i % columns
            left, right = (4 * column - 3) * width // (4 * columns), (4 * column + 7) * width // (4 * columns)
            top, bottom = (4 * row - 3) * height // (4 * rows), (4 * row + 7) * height // (4 * rows)
            lightness, green_red, blue_yellow = centers[i, 0], centers[i, 1], centers[i, 2]
            center_x, center_y = centers[i, 3], centers[i, 4]
            for y in range(max(top, 0), min(bottom, height)):
                for x in range(max(left, 0), min(right, width)):
                    cost = (
                        (lab[y, x, 0] - lightness) ** 2
                        + (lab[y, x, 1] - green_red) ** 2
                        + (lab[y, x, 2] - blue_yellow) ** 2
                        + np.float32(spatial_weight)
                        * ((np.float32(x) - center_x) ** 2 + (np.float32(y) - center_y) ** 2)
                    )
                    is_closer = cost < costs[y, x]
                    costs[y, x] = min(cost, costs[y, x])
                    labels[y, x] = i if is_closer else labels[y, x]


@kernel
def _measure_boundaries(labels: Array, lengths: FloatArray) -> None:
    height, width = labels.shape
    columns = lengths.shape[1]
    for y in range(height):
        for x in range(width):
            label = labels[y, x]
            for neighbor in (labels[y, min(x + 1, width - 1)], labels[min(y + 1, height - 1), x]):
                if label != neighbor:
                    first, last = min(label, neighbor), max(label, neighbor)
                    dy, dx = last // columns - first // columns, last % columns - first % columns
                    if dy <= 1 and abs(dx) <= 1:
                        lengths[first // columns, first % columns, 1 + dy, 1 + dx] += 1
