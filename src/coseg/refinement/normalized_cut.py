"""Splitting touching instances by a recursive normalized cut (Shi and Malik, 2000) of their attention."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.features.deep import l2_normalize

MIN_INSTANCE_PATCHES = 4
_COLOR_WEIGHT = 6.5
_MIN_SIMILARITY_FOR_COLOR = 0.86
"""Color counts only between sides with similar features, because a shirt and legs also differ in color."""
_SQUARING_ITERATIONS = 5


@dataclass(frozen=True, eq=False)
class ComponentGraph:
    """The patches of one connected component. Every array has one row per patch.

    Attributes:
        coverage: The fraction of each patch that the component covers.
        features: L2-normalized deep features.
        color_histograms: None if color is not to be used.
        attention: The attention to each patch of the component's class.
        adjacency: For each pair of patches, the fraction of their common side inside the component.
    """

    coverage: FloatArray
    features: FloatArray
    color_histograms: FloatArray | None
    attention: FloatArray
    adjacency: FloatArray

    @cached_property
    def affinity(self) -> FloatArray:
        """The Bhattacharyya coefficient of the attention of each pair of distinct patches."""
        roots = l2_normalize(np.sqrt(self.attention))
        affinity: FloatArray = roots @ roots.T
        np.fill_diagonal(affinity, 0)
        return affinity

    def partition(self) -> list[Array]:
        """Return the patch indices of each instance."""
        weights = self.affinity * np.outer(self.coverage, self.coverage) + np.float32(1e-9)
        instances, stack = [], [np.arange(len(weights))]
        while stack:
            members = stack.pop()
            if len(members) >= 2 * MIN_INSTANCE_PATCHES:
                cost, side = _solve_normalized_cut(weights[np.ix_(members, members)])
                if self._compute_split_logit(cost, members, side) > 0:
                    stack += members[side], members[~side]
                    continue
            instances.append(members)
        return instances

    def _compute_split_logit(self, cost: float, members: Array, side: Mask) -> float:
        """Return the logit that a cut runs between two instances rather than through one."""
        halves = members[side], members[~side]
        adjacency = self.adjacency[np.ix_(members, members)]
        edge_weights = adjacency * self.affinity[np.ix_(members, members)]
        cut_edges = np.ix_(side, ~side)
        # Attention changes gradually along a large instance, which also gives a low cost. Between two
        # instances it changes abruptly.
        mean_affinity = (edge_weights.sum() + 1e-6) / (adjacency.sum() + 1e-6)
        continuity = edge_weights[cut_edges].sum() / (adjacency[cut_edges].sum() + 0.5) / mean_affinity
        # Two instances of a class have similar features, unlike a head and a body.
        embeddings = l2_normalize(np.stack([self.features[half].sum(axis=0) for half in halves]))
        similarity = embeddings[0] @ embeddings[1]
        logit = 11.7 - 9 * cost - 8.3 * continuity - 8 * (1 - similarity)
        if self.color_histograms is not None and similarity > _MIN_SIMILARITY_FOR_COLOR:
            colors = l2_normalize(np.sqrt([self.color_histograms[half].sum(axis=0) for half in halves]))
            logit += _COLOR_WEIGHT * (1 - colors[0] @ colors[1])
        return float(logit)


def _solve_normalized_cut(weights: FloatArray) -> tuple[float, Mask]:
    """Return the cost and one side of the best threshold of the second eigenvector."""
    degrees = weights.sum(axis=1)
    roots = np.sqrt(degrees)
    # Repeated squaring of the deflated matrix is faster than a full eigendecomposition.
    power = weights / np.outer(roots, roots) - np.outer(roots, roots) / degrees.sum()
    for _ in range(_SQUARING_ITERATIONS):
        power = power @ power
        power /= np.abs(power).max() + np.float32(1e-20)
    order = np.argsort(power[power.diagonal().argmax()] / roots, kind="stable")
    volumes = np.cumsum(degrees[order], dtype=np.float64)
    cuts = volumes - 2 * np.cumsum(np.tril(weights[np.ix_(order, order)]).sum(axis=1))
    sizes = np.arange(MIN_INSTANCE_PATCHES, len(order) - MIN_INSTANCE_PATCHES + 1)
    costs = cuts[sizes - 1] * (1 / volumes[sizes - 1] + 1 / (volumes[-1] - volumes[sizes - 1]))
    side = np.zeros(len(order), bool)
    side[order[: sizes[costs.argmin()]]] = True
    return float(costs.min()), side
