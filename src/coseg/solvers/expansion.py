"""Multi-label graph cuts on a pixel grid, by alpha-expansion (Boykov, Veksler and Zabih, 2001)."""

import numpy as np

from coseg.core.errors import OptionError
from coseg.core.jit import kernel
from coseg.core.types import FloatArray, LabelMap
from coseg.core.validation import validate_arguments
from coseg.solvers.maxflow import NEIGHBOR_OFFSETS, GridCut

_WINDOW_MARGIN = 8
_MAX_LABELS = 256


@validate_arguments
def alpha_expansion(
    costs: FloatArray, edges: FloatArray, start: LabelMap | None = None, sweeps: int = 3
) -> LabelMap:
    """Minimize a Potts energy: the pixels' label costs plus the weights of edges between different labels.

    Two labels are solved exactly. With more, each label in turn expands to the pixels that lower the energy
    most. Unlike in the paper, a move is restricted to a window around the pixels that have the label or a
    lower cost for it, which makes labels of small regions fast.

    Args:
        costs: L x H x W, for 1 to 256 labels. Infinity forbids a label.
        edges: As for `GridCut`.
        start: H x W initial labels. The default is each pixel's cheapest label.
        sweeps: The maximum number of passes over all labels.

    Returns:
        H x W uint8 labels.

    Raises:
        OptionError: An argument has the wrong type or shape.
    """
    if not 1 <= len(costs) <= _MAX_LABELS:
        raise OptionError("costs", f"must have 1 to {_MAX_LABELS} labels, not {len(costs)}.")
    for parameter, array in (("edges", edges), ("start", start)):
        if array is not None and array.shape[-2:] != costs.shape[1:]:
            raise OptionError(
                parameter, f"must have height and width {costs.shape[1:]}, not {array.shape[-2:]}."
            )
    if len(costs) == 2:
        return GridCut(edges).solve(costs[0] - costs[1]).view(np.uint8)
    costs, edges = np.ascontiguousarray(costs, np.float32), np.ascontiguousarray(edges, np.float32)
    labels: LabelMap = (costs.argmin(axis=0) if start is None else start).astype(np.uint8, order="C")
    current_costs = np.take_along_axis(costs, labels[None], axis=0)[0]
    converged_count = 0
    for label in list(range(len(costs))) * sweeps:
        has_changed = _expand_label(label, costs[label], edges, labels, current_costs)
        converged_count = 1 if has_changed else converged_count + 1
        if converged_count == len(costs):
            break
    return labels


def _expand_label(
    label: int, label_costs: FloatArray, edges: FloatArray, labels: LabelMap, current_costs: FloatArray
) -> bool:
    """Apply one expansion move in place. Returns whether any label changed."""
    is_candidate = (label_costs < current_costs) | (labels == label)
    rows, columns = np.flatnonzero(is_candidate.any(axis=1)), np.flatnonzero(is_candidate.any(axis=0))
    if not len(rows):
        return False
    top, left = max(0, int(rows[0]) - _WINDOW_MARGIN), max(0, int(columns[0]) - _WINDOW_MARGIN)
    window = np.s_[top : rows[-1] + _WINDOW_MARGIN + 1, left : columns[-1] + _WINDOW_MARGIN + 1]
    old_costs, new_costs = current_costs[window], label_costs[window]
    unary = np.zeros(old_costs.shape, np.float32)
    np.subtract(old_costs, new_costs, out=unary, where=old_costs != new_costs)  # Avoids inf - inf.
    pairwise = np.zeros((len(edges), *unary.shape), np.float32)
    _add_pairwise_terms(label, labels, edges, top, left, unary, pairwise)
    is_switched = GridCut(pairwise).solve(unary)
    labels[window][is_switched] = label
    np.copyto(old_costs, new_costs, where=is_switched)
    return bool(is_switched.any())


@kernel
def _add_pairwise_terms(
    label: int,
    labels: LabelMap,
    edges: FloatArray,
    top: int,
    left: int,
    unary: FloatArray,
    pairwise: FloatArray,
) -> None:
    """Write each Potts term of a move as a symmetric edge and two unary terms, with no auxiliary node."""
    height, width = unary.shape
    for direction in range(len(edges)):
        dy, dx = NEIGHBOR_OFFSETS[direction]
        for y in range(top, top + height):
            for x in range(left, left + width):
                pixel_label = labels[y, x]
                if pixel_label == label:
                    continue
                for sign in (1, -1):
                    neighbor_y, neighbor_x = y + sign * dy, x + sign * dx
                    if not (0 <= neighbor_y < labels.shape[0] and 0 <= neighbor_x < labels.shape[1]):
                        continue
                    weight = edges[direction, y, x] if sign > 0 else edges[direction, neighbor_y, neighbor_x]
                    current_cost = weight if labels[neighbor_y, neighbor_x] != pixel_label else 0.0
                    if labels[neighbor_y, neighbor_x] == label:
                        unary[y - top, x - left] += weight
                    elif top <= neighbor_y < top + height and left <= neighbor_x < left + width:
                        unary[y - top, x - left] += current_cost / 2
                        if sign > 0:
                            pairwise[direction, y - top, x - left] = weight - current_cost / 2
                    else:
                        unary[y - top, x - left] += current_cost - weight
