"""Adaptive weighted distances."""

from functools import cached_property

import cv2
import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import Array, FloatArray, LabelMap
from coseg.interactive.classical.seeded import SeededMethod
from coseg.solvers.shortest_paths import compute_step_costs, find_shortest_paths

_GABOR_WAVELENGTHS = (4, 8)
_GABOR_ORIENTATION_COUNT = 4
_BIN_COUNT = 64
_COST_EXPONENT = 3
_MIN_COST = 1e-4


class Geodesic(SeededMethod):
    """Assign each pixel to the label with the smallest geodesic distance (Protiere and Sapiro, 2007).

    Each color and Gabor channel gives the probability that a pixel has a label. A channel's weight is the
    inverse of the overlap between the densities of that label's seeds and of the other seeds. The cost of a
    path increases with the weighted probability of the other labels along it.

    Departures from the paper: the densities are smoothed histograms instead of Gaussians, and the labels are
    compared one-vs-rest instead of pairwise.
    """

    @cached_property
    def _quantized_channels(self) -> list[Array]:
        luma, *chroma = cv2.split(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2YCrCb).astype(np.float32))
        channels = [luma, *chroma]
        for wavelength in _GABOR_WAVELENGTHS:
            size = (2 * wavelength + 1,) * 2
            for orientation in range(_GABOR_ORIENTATION_COUNT):
                angle = orientation * np.pi / _GABOR_ORIENTATION_COUNT
                gabor = cv2.getGaborKernel(size, wavelength / 2, angle, wavelength, 1)
                response = cv2.filter2D(luma, -1, gabor - gabor.mean())
                channels.append(cv2.blur(np.tanh(np.abs(response) / (2 * response.std() + 1)), size))
        return [
            ((channel - channel.min()) * ((_BIN_COUNT - 1) / max(np.ptp(channel), 1e-3))).astype(np.uint8)
            for channel in channels
        ]

    def compute_scores(self, seeds: LabelMap, label_count: int) -> FloatArray:
        scores = np.empty((label_count, *seeds.shape), np.float32)
        for label in range(label_count):
            positives, negatives = seeds == label, (seeds != label) & (seeds != UNLABELED)
            weighted_sum, total_weight = np.zeros(seeds.shape, np.float32), 0.0
            for channel in self._quantized_channels:
                positive_density = _estimate_density(channel[positives])
                negative_density = _estimate_density(channel[negatives])
                weight = 1 / (float(np.minimum(positive_density, negative_density).sum()) + 0.01)
                weighted_sum += (weight * negative_density / (positive_density + negative_density))[channel]
                total_weight += weight
            costs = compute_step_costs((weighted_sum / total_weight) ** _COST_EXPONENT + _MIN_COST)
            scores[label] = 1 / (find_shortest_paths(costs, positives, np.inf)[0] + 1e-9)
        return scores


def _estimate_density(bins: Array) -> FloatArray:
    gaussian = cv2.getGaussianKernel(ksize=13, sigma=2).ravel()
    histogram = np.convolve(np.bincount(bins, minlength=_BIN_COUNT), gaussian, "same")
    density: FloatArray = (histogram / histogram.sum() + 1e-4).astype(np.float32)
    return density
