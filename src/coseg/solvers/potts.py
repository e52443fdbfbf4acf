"""Repeated minimization of a Potts energy with fixed edge weights."""

import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import FloatArray, LabelMap
from coseg.solvers.expansion import alpha_expansion
from coseg.solvers.maxflow import GridCut


class PottsSolver:
    """Solves two labels exactly, starting from the previous flow, and more labels by alpha-expansion."""

    def __init__(self, edges: FloatArray) -> None:
        self._edges, self._cut = edges, GridCut(edges)

    def solve(self, costs: FloatArray, seeds: LabelMap | None = None) -> LabelMap:
        """Return H x W labels for L x H x W `costs`. Pixels that are labeled in `seeds` keep their label."""
        if seeds is not None:
            costs, is_seed = costs.copy(), seeds != UNLABELED
            for label, label_costs in enumerate(costs):
                label_costs[is_seed & (seeds != label)] = np.inf
        if len(costs) == 2:
            return self._cut.solve(costs[0] - costs[1]).view(np.uint8)
        return alpha_expansion(costs, self._edges)
