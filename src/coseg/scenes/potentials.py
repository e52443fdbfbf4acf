"""The unary and pairwise potentials of the CRF that are estimated by counting."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.scenes.superpixels import Segments
from coseg.solvers.softmax import log_softmax

_COLOR_TEMPERATURE = 0.1
_AREA_BIN_EDGES = np.array([0.001, 0.003, 0.01, 0.03, 0.1])
_ROW_BIN_EDGES = np.linspace(0, 1, 9)[1:-1]
_AREA_RATIO_BIN_EDGES = np.array([1 / 3, 3])
_ABOVE, _BESIDE, _BELOW = range(3)
_PAIR_BIN_COUNT = 3
_PSEUDOCOUNT = 2.0
"""In segments. It shrinks entries with a lower expected count toward 0."""


class PotentialTables(NamedTuple):
    """Pointwise mutual information, so 0 is uninformative."""

    area: FloatArray
    """Shape (area bins, classes)."""
    row: FloatArray
    """Shape (image row bins, classes)."""
    direction: FloatArray
    """Shape (3, classes, neighbor classes), for above, beside and below."""
    area_ratio: FloatArray
    """Shape (3, classes, neighbor classes), for smaller, similar and larger."""
    adjacency: FloatArray
    """Shape (1, classes, neighbor classes)."""


def compute_color_potential(histograms: FloatArray, class_histograms: FloatArray) -> FloatArray:
    """Return the log softmax of the negated chi-squared distances to each class's histogram."""
    distances = [
        (np.square(histograms - reference) / (histograms + reference + 1e-9)).sum(axis=1) / 2
        for reference in class_histograms
    ]
    return log_softmax(np.stack(distances, axis=1) / -_COLOR_TEMPERATURE)


def quantize_areas(areas: Array) -> Array:
    return np.digitize(areas, _AREA_BIN_EDGES)


def quantize_rows(centers: Array) -> Array:
    return np.digitize(centers[:, 1], _ROW_BIN_EDGES)


def compute_edge_weights(segments: Segments) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each neighbor's fraction of a segment's border: by direction, by area ratio, and unbinned."""
    fractions: Array = segments.adjacency / np.maximum(segments.adjacency.sum(axis=1, keepdims=True), 1)
    dx, dy = np.moveaxis(segments.centers[None] - segments.centers[:, None], -1, 0)
    directions = np.where(2 * np.abs(dy) < np.abs(dx), _BESIDE, np.where(dy > 0, _ABOVE, _BELOW))
    ratios = np.digitize(segments.areas[:, None] / segments.areas, _AREA_RATIO_BIN_EDGES)
    bins = np.arange(_PAIR_BIN_COUNT)[:, None, None]
    return fractions * (directions == bins), fractions * (ratios == bins), fractions[None]


def fit_tables(examples: Sequence[tuple[Segments, FloatArray]], class_count: int) -> PotentialTables:
    """Fit to segments and their true class fractions. Without `examples`, every entry is 0."""
    area, row = (np.zeros((len(edges) + 1, class_count)) for edges in (_AREA_BIN_EDGES, _ROW_BIN_EDGES))
    pairs = [np.zeros((bins, class_count, class_count)) for bins in (_PAIR_BIN_COUNT, _PAIR_BIN_COUNT, 1)]
    for segments, fractions in examples:
        np.add.at(area, quantize_areas(segments.areas), fractions)
        np.add.at(row, quantize_rows(segments.centers), fractions)
        for counts, edge_weights in zip(pairs, compute_edge_weights(segments), strict=True):
            counts += fractions.T @ edge_weights @ fractions
    return PotentialTables(*map(_compute_mutual_information, (area, row, *pairs)))


def _compute_mutual_information(counts: Array) -> FloatArray:
    """Return the pointwise mutual information between the last two axes."""
    totals = counts.sum(axis=(-2, -1), keepdims=True) + 1e-9
    expected = counts.sum(axis=-1, keepdims=True) * counts.sum(axis=-2, keepdims=True) / totals
    information: FloatArray = np.log((counts + _PSEUDOCOUNT) / (expected + _PSEUDOCOUNT)).astype(np.float32)
    return information
