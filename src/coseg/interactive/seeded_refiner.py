"""Refinement of coarse logits into pixel labels, constrained by the user's seeds."""

import cv2
import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import FloatArray, LabelMap, Mask, RgbArray
from coseg.interactive.affinity import compute_squared_differences
from coseg.interactive.scores import compute_argmax
from coseg.refinement.graph_cut import SEEDED_CONFIG, GraphCutRefiner
from coseg.solvers.shortest_paths import STEP_LENGTHS, find_shortest_paths

_ITERATIONS = 2
_SEED_LOGIT = 12.0
"""Added at a seed. It decreases linearly to 0 at a geodesic distance of 1."""
_SEED_RADIUS_PIXELS = 40.0
"""The path length that has a geodesic distance of 1 in a uniform area."""
_SEED_RADIUS_COLOR = 150.0
"""The total color change that has a geodesic distance of 1."""
_MIN_COMPONENT_FRACTION = 0.15


class SeededRefiner:
    """Adds geodesic seed terms and a connectivity constraint to `GraphCutRefiner`."""

    def __init__(self, rgb: RgbArray) -> None:
        self._graph_cut = GraphCutRefiner(rgb, SEEDED_CONFIG)
        self.shape = self._graph_cut.shape
        color_distances = np.sqrt(compute_squared_differences(rgb, 8).transpose(2, 0, 1))
        self._step_costs = np.ascontiguousarray(
            color_distances / _SEED_RADIUS_COLOR + STEP_LENGTHS / _SEED_RADIUS_PIXELS
        )

    def solve(
        self, logits: FloatArray, seeds: LabelMap, outside: Mask, background: int
    ) -> tuple[LabelMap, FloatArray]:
        """Return the labels and the costs that they minimize. `outside` holds the pixels outside the box."""
        logits = logits.copy()
        for label, channel in enumerate(logits):
            channel += _SEED_LOGIT * (1 - find_shortest_paths(self._step_costs, seeds == label, 1.0)[0])
        constraints = np.where(outside & (seeds == UNLABELED), np.uint8(background), seeds)
        labels = np.where(constraints == UNLABELED, compute_argmax(logits), constraints)
        for _ in range(_ITERATIONS):
            costs = self._graph_cut.compute_color_costs(labels, len(logits)) - logits
            labels = self._graph_cut.solve(costs, constraints)
            labels = remove_unseeded_components(labels, seeds, background, keep_large=bool(outside.any()))
        return labels, costs


def remove_unseeded_components(
    labels: LabelMap, seeds: LabelMap, background: int, keep_large: bool = False
) -> LabelMap:
    """Assign to `background` each component that contains no seed of its label.

    With `keep_large`, and for a label without seeds, components that are large relative to the largest stay.
    """
    result = labels.copy()
    for label in np.flatnonzero(np.bincount(labels.ravel())):
        if label == background:
            continue
        is_seed = seeds == label
        component_count, components = cv2.connectedComponents(((labels == label) | is_seed).view(np.uint8))
        is_kept = np.zeros(component_count, bool)
        if keep_large or not is_seed.any():
            areas = np.bincount(components.ravel())
            is_kept = areas >= _MIN_COMPONENT_FRACTION * areas[1:].max()
        is_kept[0] = is_kept[components[is_seed]] = True
        if not is_kept.all():
            result[~is_kept[components]] = background
    return result
