"""The superpixels that the parser labels instead of pixels, and their clusters."""

import cv2
import numpy as np
from scipy import sparse

from coseg.core.types import Array, FloatArray, RgbArray
from coseg.features.histograms import compute_region_histograms, relabel_sequential
from coseg.regions.superpixels import SuperpixelGrid

WORKING_SIDE = 400
_BINS_PER_CHANNEL = 15
HISTOGRAM_BINS = 3 * _BINS_PER_CHANNEL
_SUPERPIXELS_PER_SIDE = 80
_DIFFUSION_COLOR_SIGMA = 3.0
_MAX_DIFFUSION_EXPONENT = 9
_DIFFUSION_ITERATIONS = 25
_DIFFUSION_DATA_WEIGHT = 0.03


class Superpixels:
    """The superpixels of one image, with their features and adjacency.

    Attributes:
        index_map: The superpixel index of each pixel.
        colors: Mean Lab colors.
        centers: x and y, as fractions of the image's width and height.
        areas: Fractions of the image's area.
        histograms: Normalized color histograms.
        adjacency: A sparse matrix of the shared border length of each pair.
    """

    def __init__(self, rgb: RgbArray) -> None:
        self.rgb = rgb
        grid = SuperpixelGrid(rgb, max(2, round(max(rgb.shape[:2]) / _SUPERPIXELS_PER_SIDE)))
        index_map, self.count = relabel_sequential(grid.labels)
        self.index_map = index_map.astype(np.int32)
        is_used = grid.area > 0
        self.colors: FloatArray = grid.colors[is_used]
        self.centers: FloatArray = ((grid.centroids[is_used] + 0.5) / rgb.shape[1::-1]).astype(np.float32)
        self.areas: FloatArray = (grid.area[is_used] / index_map.size).astype(np.float32)
        counts = count_colors(rgb, self.index_map, self.count)
        self.histograms: FloatArray = counts / counts.sum(axis=1, keepdims=True)
        pairs = np.concatenate(list_boundary_pairs(self.index_map), axis=1)
        lengths = sparse.csr_array((np.ones(pairs.shape[1], np.float32), tuple(pairs)), (self.count,) * 2)
        self.adjacency = lengths + lengths.T

    def interpolate(self, grid: Array) -> FloatArray:
        """Sample `grid`, of shape (rows, columns, channels), bilinearly at each superpixel's center."""
        x, y = (self.centers * grid.shape[1::-1] - 0.5).astype(np.float32).T[:, None]
        samples = [
            cv2.remap(channel, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
            for channel in np.moveaxis(grid, -1, 0).astype(np.float32, order="C")
        ]
        return np.stack(samples, axis=1)

    def diffuse(self, values: FloatArray) -> FloatArray:
        """Smooth `values` across adjacent superpixels of similar color, so that steps align with edges."""
        affinity = self.adjacency.tocoo()
        squared_distances = np.square(self.colors[affinity.row] - self.colors[affinity.col]).sum(axis=1)
        exponents = np.minimum(squared_distances / (2 * _DIFFUSION_COLOR_SIGMA**2), _MAX_DIFFUSION_EXPONENT)
        affinity.data = affinity.data * np.exp(-exponents)
        affinity = affinity.tocsr()
        degrees = affinity.sum(axis=1)[:, None]
        data_weights = np.float32(_DIFFUSION_DATA_WEIGHT) * (degrees + 1)
        smoothed: FloatArray = values
        for _ in range(_DIFFUSION_ITERATIONS):
            smoothed = (affinity @ smoothed + data_weights * values) / (degrees + data_weights)
        return smoothed

    def compute_class_areas(self, mask: Array, class_count: int) -> FloatArray:
        """Return the fraction of the image in each superpixel and class. In `mask`, 0 is unlabeled."""
        counts = compute_region_histograms(self.index_map, self.count, mask, class_count + 1)
        return counts[:, 1:] / np.float32(mask.size)

    def find_components(self, labels: Array) -> Segments:
        """Return the connected sets of superpixels that have the same label."""
        edges = self.adjacency.tocoo()
        is_inner = labels[edges.row] == labels[edges.col]
        graph = sparse.coo_array(
            (edges.data[is_inner], (edges.row[is_inner], edges.col[is_inner])), edges.shape
        )
        return Segments(self, sparse.csgraph.connected_components(graph, directed=False)[1])


class Segments:
    """A partition of superpixels. `assignments` holds each superpixel's segment index, without gaps.

    `areas`, `centers` and `adjacency` are defined as in `Superpixels`, but `adjacency` is dense.
    """

    def __init__(self, superpixels: Superpixels, assignments: Array) -> None:
        self.assignments, self.count = relabel_sequential(assignments)
        ones = np.ones(superpixels.count, np.float32)
        self._membership = sparse.csr_array((ones, (self.assignments, np.arange(superpixels.count))))
        self._superpixel_areas = superpixels.areas[:, None]
        self.areas: FloatArray = self._membership @ superpixels.areas
        self.centers = self.average_values(superpixels.centers)
        self.adjacency: FloatArray = (self._membership @ superpixels.adjacency @ self._membership.T).toarray()
        np.fill_diagonal(self.adjacency, 0)

    def sum_values(self, values: Array) -> FloatArray:
        sums: FloatArray = self._membership @ values
        return sums

    def average_values(self, values: Array) -> FloatArray:
        return self.sum_values(values * self._superpixel_areas) / self.areas[:, None]


def count_colors(rgb: RgbArray, index_map: Array, region_count: int) -> FloatArray:
    """Return each region's concatenated red, green and blue histograms."""
    bins = rgb.astype(np.intp) * _BINS_PER_CHANNEL // 256 + np.arange(3) * _BINS_PER_CHANNEL
    return compute_region_histograms(index_map[..., None], region_count, bins, HISTOGRAM_BINS)


def list_boundary_pairs(ids: Array) -> list[Array]:
    """Return the ids of unequal vertical, then horizontal, neighbors, as arrays of shape (2, pairs)."""
    neighbors = (ids[:-1], ids[1:]), (ids[:, :-1], ids[:, 1:])
    return [np.stack([first[first != second], second[first != second]]) for first, second in neighbors]
