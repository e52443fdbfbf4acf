"""Bags of visual words: dense gradient descriptors, quantized with a learned vocabulary."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coseg.core.types import Array, FloatArray, RgbArray
from coseg.features.histograms import compute_region_histograms
from coseg.solvers.kmeans import find_nearest_centers, fit_kmeans

_CELL_SIZE = 4
_WINDOW_CELLS = 3
_ORIENTATION_COUNT = 8
_WORD_COUNT = 64
_TRAINING_SAMPLE_SIZE = 6000
_QUANTIZATION_SCALE = 10
_NORM_OFFSET = 100
"""Keeps low-contrast descriptors short, so that uniform areas share one word."""


def compute_gradient_cells(rgb: RgbArray) -> Array:
    """Return the square root of each cell's gradient orientation histogram: rows x columns x 8, uint8."""
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    magnitude, angle = cv2.cartToPolar(cv2.Sobel(gray, cv2.CV_32F, 1, 0), cv2.Sobel(gray, cv2.CV_32F, 0, 1))
    orientation = angle * (_ORIENTATION_COUNT / (2 * np.pi))
    size = (math.ceil(rgb.shape[1] / _CELL_SIZE), math.ceil(rgb.shape[0] / _CELL_SIZE))
    channels = []
    for bin_index in range(_ORIENTATION_COUNT):
        distance = np.abs(orientation - bin_index)
        weight = np.maximum(1 - np.minimum(distance, _ORIENTATION_COUNT - distance), 0)
        channels.append(cv2.resize(magnitude * weight, size, interpolation=cv2.INTER_AREA))
    cells: Array = np.minimum(np.sqrt(np.dstack(channels)) * _QUANTIZATION_SCALE, 255).astype(np.uint8)
    return cells


class VisualVocabulary:
    """Visual words, fitted by k-means to the `compute_gradient_cells` of a group's images."""

    def __init__(self, image_cells: Sequence[Array]) -> None:
        rng, samples_per_image = np.random.default_rng(0), math.ceil(_TRAINING_SAMPLE_SIZE / len(image_cells))
        samples = [rng.choice(_compute_descriptors(cells), samples_per_image) for cells in image_cells]
        self._words = fit_kmeans(np.concatenate(samples), _WORD_COUNT, iterations=10)

    def compute_histograms(self, cells: Array, regions: Array, region_count: int) -> FloatArray:
        """Count each region's pixels per word. The label map `regions` spans the same image as `cells`."""
        words = find_nearest_centers(_compute_descriptors(cells), self._words).astype(np.uint8)
        word_map = cv2.resize(
            words.reshape(cells.shape[:2]), regions.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
        return compute_region_histograms(regions, region_count, word_map, _WORD_COUNT)


def _compute_descriptors(cells: Array) -> FloatArray:
    """Return a small RootSIFT descriptor around each cell."""
    radius = _WINDOW_CELLS // 2
    padded = np.pad(cells.astype(np.float32), ((radius, radius), (radius, radius), (0, 0)), mode="edge")
    windows = sliding_window_view(padded, (_WINDOW_CELLS, _WINDOW_CELLS), (0, 1)).reshape(
        -1, _ORIENTATION_COUNT * _WINDOW_CELLS**2
    )
    descriptors: FloatArray = windows / (
        np.sqrt(np.einsum("ij,ij->i", windows, windows))[:, None] + _NORM_OFFSET
    )
    return descriptors
