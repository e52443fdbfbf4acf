"""Histograms of regions, and their similarity."""

import cv2
import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, RgbArray

_LIGHTNESS_EDGES = [43, 85, 128, 170, 213]
_CHROMA_EDGES = [88, 106, 118, 125, 132, 139, 151, 169]
"""Denser near neutral gray (128), where most pixels lie."""
_CHROMA_BIN_COUNT = len(_CHROMA_EDGES) + 1
LAB_BIN_COUNT = (len(_LIGHTNESS_EDGES) + 1) * _CHROMA_BIN_COUNT**2


def quantize_lab(rgb: RgbArray) -> Array:
    """Return each pixel's bin index, below `LAB_BIN_COUNT`, in a fixed grid in Lab space."""
    lab: Array = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    lightness, chroma = (np.digitize(np.arange(256), edges) for edges in (_LIGHTNESS_EDGES, _CHROMA_EDGES))
    chroma_bins = chroma[lab[..., 1]] * _CHROMA_BIN_COUNT + chroma[lab[..., 2]]
    bins: Array = lightness[lab[..., 0]] * _CHROMA_BIN_COUNT**2 + chroma_bins
    return bins


def compute_region_histograms(regions: Array, region_count: int, bins: Array, bin_count: int) -> FloatArray:
    """Return `region_count` x `bin_count` pixel counts, from maps of region and bin indices."""
    joint_indices = regions.astype(np.intp) * bin_count + bins
    counts = np.bincount(joint_indices.ravel(), minlength=region_count * bin_count)
    return counts.reshape(region_count, bin_count).astype(np.float32)


def relabel_sequential(ids: Array) -> tuple[Array, int]:
    """Renumber small non-negative `ids` consecutively from 0. Also returns the number of distinct ids."""
    ranks = np.cumsum(np.bincount(ids.ravel()) > 0)
    return (ranks - 1)[ids], int(ranks[-1])


def compute_histogram_intersections(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the sum of bin-wise minima for each pair of rows. Equal normalized histograms give 1."""
    sums = np.zeros((len(first), len(second)), np.float32)
    _accumulate_intersections(
        np.ascontiguousarray(first, np.float32), np.ascontiguousarray(second.T, np.float32), sums
    )
    return sums


@kernel
def _accumulate_intersections(rows: FloatArray, columns: FloatArray, sums: FloatArray) -> None:
    for i in range(rows.shape[0]):
        for bin_index in range(rows.shape[1]):
            value = rows[i, bin_index]
            if value > 0:
                for j in range(columns.shape[1]):
                    sums[i, j] += min(value, columns[bin_index, j])
