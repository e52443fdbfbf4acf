"""Refining coarse scores into pixel labels by a graph cut with local color models.

Deep scores leak one or two patches past a contour, and furthest over uniform backgrounds. A pixel is
therefore classified by the nearby pixels of its own color: leaked sky is outvoted by the sky beyond it,
while a thin structure of another color is not. A contrast-sensitive Potts term then smooths the contour.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, LabelMap, RgbArray
from coseg.features.color import compute_contrast_weights
from coseg.features.deep import compute_grid_size
from coseg.features.palette import Palette, convert_to_weighted_lab
from coseg.solvers.potts import PottsSolver

WORKING_SIDE = 320

_DEFAULT_CELL_COUNT = 600
# Coefficients of a pixel's foreground logit.
_VOTE_WEIGHT = 1.1
_SCORE_WEIGHT = 1.6
_RARITY_WEIGHT = 0.65
_UNIFORMITY_WEIGHT = 0.3
_BIAS = -0.6
_MAX_BACKGROUND_SCORE = -0.3
_LEAKAGE_RADIUS_PATCHES = 0.7
_RESIDUAL_WEIGHT = 2.5
_RESIDUAL_TOLERANCE = 0.1
_RESIDUAL_ITERATIONS = 2
_GLOBAL_HISTOGRAM_WEIGHT = 0.1
"""The mass of a label's global histogram in each of its local ones, as a fraction of a cell's area."""
_MAX_COLOR_COST = 4.0


@dataclass(frozen=True)
class GraphCutConfig:
    """Parameters of `GraphCutRefiner`. The defaults suit patch scores at `WORKING_SIDE`.

    Attributes:
        smoothness: The weight of the Potts term.
        diagonal_edges: Whether the graph is 8-connected rather than 4-connected.
        lab_contrast: Whether edge contrast is measured in weighted Lab rather than in RGB.
        color_sigma: The bandwidth of the color histograms, in weighted Lab.
        cell_size: The side in pixels of a cell with its own histogram. None gives about 600 cells.
        cell_sigma: The spatial bandwidth of the histograms, in cells.
    """

    smoothness: float = 15.0
    diagonal_edges: bool = False
    lab_contrast: bool = True
    color_sigma: float = 8.0
    cell_size: int | None = None
    cell_sigma: float = 2.5


SEEDED_CONFIG = GraphCutConfig(
    smoothness=9.0, diagonal_edges=True, lab_contrast=False, color_sigma=6.0, cell_size=20, cell_sigma=1.5
)
"""For cuts that are constrained by a user's strokes and clicks."""


def refine_labels(rgb: RgbArray, scores: FloatArray) -> LabelMap:
    """Run `GraphCutRefiner.refine` once, skipping the classes whose scores are -1 everywhere."""
    candidates = np.flatnonzero(scores.max(axis=(1, 2)) > -1)
    if not len(candidates):
        return np.zeros(rgb.shape[:2], np.uint8)
    class_ids: LabelMap = np.r_[0, candidates + 1].astype(np.uint8)
    return class_ids[GraphCutRefiner(rgb).refine(scores[candidates])]


class GraphCutRefiner:
    """The color palette, histogram grid and Potts graph of one image, shared by repeated cuts.

    Args:
        rgb: The image at working size, uint8, (height, width, 3).
        config: The default is `GraphCutConfig()`.
    """

    def __init__(self, rgb: RgbArray, config: GraphCutConfig | None = None) -> None:
        self._rgb, self._config = rgb, config or GraphCutConfig()
        self.shape: tuple[int, int] = rgb.shape[:2]
        palette = Palette.from_image(rgb)
        self._color_indices = palette.indices
        self._color_similarity = palette.compute_similarity(self._config.color_sigma)
        height, width = self.shape
        if cell_size := self._config.cell_size:
            rows, columns = np.arange(height) // cell_size, np.arange(width) // cell_size
            row_count, column_count = rows[-1] + 1, columns[-1] + 1
        else:
            column_count, row_count = compute_grid_size((width, height), _DEFAULT_CELL_COUNT)
            rows, columns = np.arange(height) * row_count // height, np.arange(width) * column_count // width
        self._histogram_shape = (row_count, column_count, len(palette.colors))
        self._bins = (rows[:, None] * column_count + columns) * len(palette.colors) + palette.indices

    def refine(self, scores: FloatArray, extra_logits: FloatArray | None = None) -> LabelMap:
        """Label the image from coarse scores.

        Args:
            scores: (class_count, rows, columns), from -1 (absent) to 1, on a grid that spans the image.
            extra_logits: (height, width), added to the logit of every class against the background.

        Returns:
            uint8, (height, width). 0 is background, and `scores[i]` has label i + 1.
        """
        priors = self.resize_scores(scores)
        logits = self.compute_logits(priors)
        if extra_logits is not None:
            logits += extra_logits
        labels = self.solve_logits(logits)
        # Leakage occurs only next to an object. A high score far from every object indicates one that has
        # the background's color, so raise its logits and cut again.
        patch_size = (priors[0].size / scores[0].size) ** 0.5
        blur_size = int(1.7 * patch_size) | 1
        for _ in range(_RESIDUAL_ITERATIONS):
            distances = cv2.distanceTransform((labels == 0).view(np.uint8), cv2.DIST_L2, 3)
            patch_distances = distances.clip(0, 2 * patch_size) / patch_size
            residuals = priors.clip(0) * (patch_distances - _LEAKAGE_RADIUS_PATCHES).clip(0, 1)
            if residuals.max() < _RESIDUAL_TOLERANCE:
                break
            for class_logits, residual in zip(logits, residuals, strict=True):
                class_logits += _RESIDUAL_WEIGHT * cv2.blur(residual, (blur_size, blur_size))
            labels = self.solve_logits(logits)
        return labels

    def resize_scores(self, scores: Array) -> FloatArray:
        """Clip (class_count, rows, columns) `scores` to [-1, 1], and resize them to the image."""
        channels = np.asarray(scores.clip(-1, 1), np.float32)
        return np.stack([cv2.resize(channel, self.shape[::-1]) for channel in channels])

    def compute_logits(self, priors: FloatArray) -> FloatArray:
        """Return each class's logit against the background, from the result of `resize_scores`."""
        background_colors = self._color_indices[priors.max(axis=0) < _MAX_BACKGROUND_SCORE]
        counts = np.bincount(background_colors, minlength=len(self._color_similarity))
        background_histogram = counts / (counts.sum() + 1)
        background_density = background_histogram @ self._color_similarity
        rarity = -np.log((background_density + 0.004) / 0.024)
        uniformity = np.log((background_density @ background_histogram + 0.01) / 0.1)
        color_logits = (_RARITY_WEIGHT * rarity - _UNIFORMITY_WEIGHT * uniformity + _BIAS).astype(np.float32)
        totals = self._compute_local_histograms(None)
        logits = _SCORE_WEIGHT * priors
        for prior, class_logits in zip(priors, logits, strict=True):
            foreground = self._compute_local_histograms((prior + 1) / 2)
            votes = np.log((foreground + 0.5) / (np.maximum(totals - foreground, 0) + 0.5))
            class_logits += (_VOTE_WEIGHT * votes + color_logits).ravel()[self._bins]
        return logits

    def compute_color_costs(self, labels: LabelMap, label_count: int) -> FloatArray:
        """Fit a local color model to each label of a (height, width) map, as GrabCut fits global ones.

        Returns:
            Negative log-likelihoods relative to each pixel's best label, (label_count, height, width).
        """
        bin_count = int(np.prod(self._histogram_shape))
        counts = np.bincount(
            (labels * np.int64(bin_count) + self._bins).ravel(), None, label_count * bin_count
        )
        histograms = counts.astype(np.float32).reshape(label_count, *self._histogram_shape)
        global_histograms = histograms.sum(axis=(1, 2), keepdims=True)
        # The Gaussian is scaled to a peak of 1, so that the weight of the global histogram is in pixels.
        kernel_mass = 2 * np.pi * self._config.cell_sigma**2
        histograms = kernel_mass * np.stack([self._blur_cells(histogram) for histogram in histograms])
        cell_area = self._config.cell_size**2 if self._config.cell_size else labels.size / _DEFAULT_CELL_COUNT
        global_weights = _GLOBAL_HISTOGRAM_WEIGHT * cell_area / (global_histograms.sum(3, keepdims=True) + 1)
        histograms += global_histograms * global_weights
        color_kernel = self._color_similarity / self._color_similarity.sum(axis=1, keepdims=True)
        histograms = histograms.reshape(label_count, -1, len(color_kernel)) @ color_kernel
        likelihoods = histograms / (histograms.sum(axis=2, keepdims=True) + 1e-6)
        log_likelihoods = np.log(likelihoods + 2e-4).reshape(label_count, bin_count)
        costs = np.minimum(log_likelihoods.max(axis=0) - log_likelihoods, _MAX_COLOR_COST)
        return np.asarray(costs.take(self._bins, axis=1), np.float32)

    def solve(self, costs: FloatArray, seeds: LabelMap | None = None) -> LabelMap:
        """Minimize (label_count, height, width) `costs` plus the Potts term. `seeds` keep their labels."""
        return self._potts_solver.solve(costs, seeds)

    def solve_logits(self, logits: FloatArray) -> LabelMap:
        """Like `solve`, for (class_count, height, width) logits against the background, which is label 0."""
        return self.solve(np.concatenate([np.zeros_like(logits[:1]), -logits]))

    @cached_property
    def _potts_solver(self) -> PottsSolver:
        colors = convert_to_weighted_lab(self._rgb) if self._config.lab_contrast else self._rgb
        contrast_weights = compute_contrast_weights(colors, 4 if self._config.diagonal_edges else 2)
        return PottsSolver(np.float32(self._config.smoothness) * contrast_weights)

    def _compute_local_histograms(self, pixel_weights: FloatArray | None) -> FloatArray:
        """Return, for each cell and color, the total weight of the nearby pixels of a similar color."""
        weights = None if pixel_weights is None else pixel_weights.ravel()
        counts = np.bincount(self._bins.ravel(), weights, np.prod(self._histogram_shape)).astype(np.float32)
        histograms = counts.reshape(-1, len(self._color_similarity)) @ self._color_similarity
        return self._blur_cells(histograms.reshape(self._histogram_shape))

    def _blur_cells(self, histograms: FloatArray) -> Array:
        return cv2.GaussianBlur(histograms, (0, 0), self._config.cell_sigma, borderType=cv2.BORDER_CONSTANT)
