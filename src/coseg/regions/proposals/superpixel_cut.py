"""Graph cuts over superpixels, which turn a coarse score into a region that follows the image's edges."""

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, Mask, RgbArray
from coseg.features.histograms import compute_region_histograms, quantize_lab, relabel_sequential
from coseg.regions.nms import rank_proposals
from coseg.regions.region_set import RegionSet
from coseg.regions.superpixels import SuperpixelGrid, shift_to_neighbors, sum_boundary_weights
from coseg.solvers.maxflow import GridCut

_MIN_AREA_FRACTION = 0.002
_MAX_PROPOSALS = 30
_COLOR_WEIGHT = 0.6
_MAX_COLOR_LOGIT = 4
_ITERATIONS = 2


class SuperpixelCutter:
    """Repeated cuts of one image. Scores and masks have one value per superpixel of `grid`."""

    def __init__(self, rgb: RgbArray, cell_size: int, smoothness: float) -> None:
        self.grid = grid = SuperpixelGrid(rgb, cell_size)
        lengths = grid.boundary_lengths
        self.color_distances = np.linalg.norm(
            grid.colors - np.stack(shift_to_neighbors(grid.colors)), axis=-1
        )
        mean_distance = (self.color_distances * lengths).sum() / max(lengths.sum(), 1) + 1
        self._affinity = lengths * np.exp(-self.color_distances / mean_distance)
        self._graph = GridCut(smoothness / cell_size * (self._affinity + 0.02 * lengths))
        self._unary_weights = grid.area / cell_size**2
        color_bins, bin_count = relabel_sequential(quantize_lab(rgb))
        self._histograms = compute_region_histograms(grid.labels, grid.area.size, color_bins, bin_count)

    def segment(self, scores: Array) -> Mask:
        """Return the region of positive `scores`, refined by its color model and by smoothness."""
        mask: Mask = scores > 0
        for _ in range(_ITERATIONS):
            logits = scores + _COLOR_WEIGHT * self._compute_color_logits(mask)
            mask = self._graph.solve(logits * self._unary_weights)
        return mask

    def create_proposals(self, masks: list[Mask], saliency: FloatArray) -> RegionSet:
        """Return the components of `masks` as pixel masks. `saliency` is the foreground probability."""
        components = np.array(
            [component for mask in masks for component in self._split_components(mask)], bool
        )
        components = components.reshape(-1, *self.grid.shape)
        # Most components are duplicates, which are cheaper to suppress before the expansion to pixels.
        ranked = rank_proposals(
            RegionSet(components, self._compute_objectness(components, saliency)), _MAX_PROPOSALS
        )
        return RegionSet(self.grid.to_pixels(ranked.masks), ranked.objectness)

    def _compute_color_logits(self, mask: Mask) -> FloatArray:
        """Return each superpixel's mean log-likelihood ratio of the colors inside and outside `mask`."""
        counts = np.stack([mask.ravel(), ~mask.ravel()]).astype(np.float32) @ self._histograms
        foreground, background = counts / np.maximum(counts.sum(1, keepdims=True), 1) + 2e-4
        sums = self._histograms @ np.clip(
            np.log(foreground / background), -_MAX_COLOR_LOGIT, _MAX_COLOR_LOGIT
        )
        logits: FloatArray = sums.reshape(self.grid.shape) / np.maximum(self.grid.area, 1)
        return logits

    def _split_components(self, mask: Mask) -> list[Mask]:
        count, labels = cv2.connectedComponents(mask.astype(np.uint8))
        areas = np.bincount(np.asarray(labels, np.int32).ravel(), self.grid.area.ravel(), count)
        return [labels == i for i in np.flatnonzero(areas >= _MIN_AREA_FRACTION * areas.sum()) if i]

    def _compute_objectness(self, masks: Mask, saliency: FloatArray) -> FloatArray:
        """Combine the precision and recall of each mask against `saliency` with its contour's contrast."""
        rows = masks.reshape(len(masks), saliency.size).astype(np.float32)
        salient_areas = (saliency * self.grid.area).ravel()
        intersections = rows @ salient_areas
        precision = intersections / (rows @ self.grid.area.ravel())
        recall = intersections / max(float(salient_areas.sum()), 1e-6)
        perimeters = sum_boundary_weights(masks, self.grid.boundary_lengths)
        contrast = 1 - sum_boundary_weights(masks, self._affinity) / (perimeters + 1)
        objectness: FloatArray = precision * recall**0.6 * contrast.clip(0) ** 1.5
        return objectness
