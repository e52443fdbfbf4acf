"""Interactive graph cuts."""

from functools import cached_property

import numpy as np

from coseg.core.types import FloatArray, LabelMap
from coseg.features.color import compute_contrast_weights
from coseg.interactive.classical.seeded import SeededMethod, sample_features
from coseg.interactive.scores import compute_cut_probabilities
from coseg.solvers.kmeans import find_nearest_centers, fit_kmeans
from coseg.solvers.potts import PottsSolver

_COLORS_PER_LABEL = 20
_COST_TO_LOGIT = 4


class GraphCut(SeededMethod):
    """Minimize the sum of region and boundary costs (Boykov and Jolly, 2001).

    The region cost of a label is the distance from the pixel's color to the nearest of 20 k-means centers of
    that label's seeds, relative to the distances for all labels; the paper uses intensity histograms. The
    boundary cost is `smoothness` between equal colors, and decreases with contrast.
    """

    smoothness = 5.0

    @cached_property
    def _solver(self) -> PottsSolver:
        return PottsSolver(self.smoothness * compute_contrast_weights(self.rgb))

    def compute_scores(self, seeds: LabelMap, label_count: int) -> FloatArray:
        colors = self.rgb.reshape(-1, 3).astype(np.float32)
        distances = np.empty((label_count, *seeds.shape), np.float32)
        for label in range(label_count):
            centers = fit_kmeans(sample_features(colors, seeds == label), _COLORS_PER_LABEL, iterations=10)
            residuals = colors - centers[find_nearest_centers(colors, centers)]
            distances[label] = 1 + np.sqrt(np.einsum("ij,ij->i", residuals, residuals)).reshape(seeds.shape)
        costs = distances / distances.mean(axis=0) / 2
        return compute_cut_probabilities(self._solver.solve(costs, seeds), _COST_TO_LOGIT * costs)
