"""The complete graph of equation 3, with a variable for each image and a state for each of its proposals."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.atoms import AtomizedImage
from coseg.features.histograms import compute_histogram_intersections
from coseg.solvers.astar import solve_astar
from coseg.solvers.belief_propagation import propagate_beliefs

BACKGROUND_ROW = -1
_MAX_EXACT_ASSIGNMENTS = 100_000

FeatureTable = Mapping[str, FloatArray]
"""A (region_count, dimension) array for each feature name."""


class ImageNode:
    """An image in the graph of one class.

    Its `features` have a row for each proposal, padded to `state_count`, and then one for the background.
    """

    def __init__(self, image: AtomizedImage, is_candidate: Mask, state_count: int) -> None:
        self.image = image
        padding = (0, state_count - len(is_candidate))
        self.is_candidate = np.pad(is_candidate, padding)
        self.objectness = np.pad(image.proposals.objectness, padding)
        self.masks = np.pad(image.proposals.masks, (padding, (0, 0)))
        self.features = image.compute_features(np.vstack([self.masks, image.background]))


class Assignment(NamedTuple):
    """A proposal for each image and, from belief propagation, the messages for a warm start."""

    states: Array
    messages: FloatArray | None = None


def stack_features(nodes: Sequence[ImageNode], rows: Sequence[int] | Array | None = None) -> FeatureTable:
    """Concatenate row `rows[i]` of each `nodes[i]`, or by default all rows of each node."""
    selectors = [slice(None)] * len(nodes) if rows is None else [slice(row, row + 1 or None) for row in rows]
    return {
        name: np.concatenate(
            [node.features[name][selector] for node, selector in zip(nodes, selectors, strict=True)]
        )
        for name in nodes[0].features
    }


def compute_similarities(queries: FeatureTable, references: FeatureTable, names: Sequence[str]) -> FloatArray:
    """Return (feature_count, query_count, reference_count): equation 6, or the cosine for deep features."""
    return np.stack(
        [
            queries[name] @ references[name].T
            if name == "deep"
            else compute_histogram_intersections(queries[name], references[name])
            for name in names
        ]
    )


def compute_edge_similarities(
    nodes: Sequence[ImageNode], references: FeatureTable, names: Sequence[str]
) -> FloatArray:
    """Compare whole nodes. The shape is (feature_count, node_count, reference_node_count, rows, rows)."""
    row_count = len(nodes[0].masks) + 1
    similarities = compute_similarities(stack_features(nodes), references, names)
    blocks = similarities.reshape(len(names), len(nodes), row_count, -1, row_count)
    return np.ascontiguousarray(blocks.swapaxes(2, 3))


def solve_graph(unary: Array, pairwise: Array, messages: FloatArray | None = None) -> Assignment:
    """Solve equation 3: exactly by A* if it is small, and otherwise by belief propagation."""
    if math.prod(np.isfinite(unary).sum(1).tolist()) <= _MAX_EXACT_ASSIGNMENTS:
        return Assignment(solve_astar(unary, pairwise))
    return Assignment(*propagate_beliefs(unary, pairwise, messages))
