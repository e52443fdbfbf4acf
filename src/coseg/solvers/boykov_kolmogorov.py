"""Maximum flow on an implicit grid: greedy sweeps, then the search trees of Boykov and Kolmogorov (2004).

Node `n` has an arc to `n + offsets[arc]` with capacity `residual[arc, n]`, and `arc ^ 1` is the reverse
direction. Terminal arcs are stored in `excess`, where a negative value is a deficit. The border nodes of the
grid have no arcs, which avoids all bounds checks.
"""

from typing import Any, NamedTuple

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, Mask

type _Index = int | np.integer[Any]
_ROOT = 8
_ORPHAN = 9
"""Values of `parent_arc` beyond the 8 directions."""
_unsigned = np.uint64
"""Numba checks each signed index for wraparound. Unsigned indices skip that check."""


class _SearchForest(NamedTuple):
    trees: Array
    """1 for a node in a source tree, -1 for one in a sink tree, and 0 for a free node."""
    parent_arc: Array
    """The direction of the parent, or `_ROOT` or `_ORPHAN`."""
    parent: Array
    """The parent's index, so that a step toward the root needs one dependent load instead of two."""
    depth: Array
    timestamp: Array
    """The last augmentation at which `depth` was known to be valid."""
    orphans: Array
    queue: Array
    """A ring buffer of the active nodes."""
    is_active: Array


@kernel
def push_flow(forward_residual: Array, reverse_residual: Array, excess: Array, offset: int) -> None:
    """Sweep excess and deficit along one direction, as far as the residual capacities allow.

    They cancel where they meet, or accumulate at weak edges. A sweep is much cheaper than a search.
    On hard graphs, two sweeps per direction leave about a tenth of the augmenting paths.
    """
    stride = abs(offset)
    node_count = len(excess) - stride
    if stride == 1:
        flow = np.int32(0)
        for i in range(node_count):
            index = i if offset > 0 else node_count - i
            node, neighbor = _unsigned(index), _unsigned(index + offset)
            node_excess = np.int32(excess[node] + flow)
            flow = min(max(node_excess, np.int32(-reverse_residual[neighbor])), forward_residual[node])
            excess[node] = node_excess - flow
            forward_residual[node] -= flow
            reverse_residual[neighbor] += flow
        return
    # The nodes within one stride are independent. Slices let the compiler prove that and vectorize.
    for i in range(node_count // stride):
        start = i * stride if offset > 0 else node_count - i * stride
        sources, targets = slice(start, start + stride), slice(start + offset, start + offset + stride)
        source_excess, target_excess = excess[sources], excess[targets]
        forward, reverse = forward_residual[sources], reverse_residual[targets]
        for j in range(stride):
            flow = min(max(source_excess[j], np.int32(-reverse[j])), forward[j])
            source_excess[j] -= flow
            target_excess[j] += flow
            forward[j] -= flow
            reverse[j] += flow


def solve_max_flow(residual: Array, excess: Array, offsets: tuple[int, ...]) -> Mask:
    """Augment in place until no path remains. Returns the nodes that are reachable from an excess."""
    node_count = len(excess)
    trees = (excess > 0).view(np.int8) - (excess < 0).view(np.int8)
    is_active = np.zeros(node_count, bool)
    for offset in offsets[::2]:
        differs = trees[offset:] != trees[:-offset]
        is_active[offset:] |= differs
        is_active[:-offset] |= differs
    is_active &= trees != 0
    frontier = np.flatnonzero(is_active)
    parent, depth, timestamp, orphans, queue = np.zeros((5, node_count), np.uint32)
    queue[: len(frontier)] = frontier
    forest = _SearchForest(
        trees, np.full(node_count, _ROOT, np.uint8), parent, depth, timestamp, orphans, queue, is_active
    )
    _grow_trees(residual, excess, offsets, forest, len(frontier))
    return trees > 0


@kernel
def _grow_trees(
    residual: Array, excess: Array, offsets: tuple[int, ...], forest: _SearchForest, tail: int
) -> None:
    """Grow the search trees, and augment wherever a source tree touches a sink tree."""
    trees, parent_arc, parent, depth, timestamp, _, queue, is_active = forest
    head, clock = 0, np.int64(0)
    while head != tail:
        node = queue[_unsigned(head)]
        tree = trees[node]
        for arc in range(len(offsets) if tree else 0):
            neighbor = np.uint32(node + offsets[arc])
            if (
                trees[neighbor] == tree
                or (residual[arc, node] if tree > 0 else residual[arc ^ 1, neighbor]) == 0
            ):
                continue
            if trees[neighbor]:
                clock += 1
                start, end, bridge_arc = (node, neighbor, arc) if tree > 0 else (neighbor, node, arc ^ 1)
                orphan_count = _augment_path(residual, excess, forest, start, end, bridge_arc)
                tail = _adopt_orphans(residual, offsets, forest, orphan_count, clock, tail)
                break
            trees[neighbor], parent_arc[neighbor], parent[neighbor] = tree, arc ^ 1, node
            depth[neighbor], timestamp[neighbor] = depth[node] + 1, timestamp[node]
            if not is_active[neighbor]:
                is_active[neighbor], queue[_unsigned(tail)] = True, neighbor
                tail = tail + 1 if tail + 1 < len(queue) else 0
        else:
            is_active[node] = False
            head = head + 1 if head + 1 < len(queue) else 0


@kernel
def _augment_path(
    residual: Array, excess: Array, forest: _SearchForest, start: _Index, end: _Index, bridge_arc: int
) -> int:
    """Saturate the path through the arc from `start` to `end`. Returns the number of new orphans."""
    parent_arc, parent, orphans = forest.parent_arc, forest.parent, forest.orphans
    bottleneck = residual[bridge_arc, start]
    for node, tree in ((start, 1), (end, -1)):
        while parent_arc[node] != _ROOT:
            arc = parent_arc[node]
            bottleneck = min(
                bottleneck, residual[_unsigned(arc ^ 1), parent[node]] if tree > 0 else residual[arc, node]
            )
            node = parent[node]
        bottleneck = min(bottleneck, tree * excess[node])
    residual[bridge_arc, start] -= bottleneck
    residual[bridge_arc ^ 1, end] += bottleneck
    orphan_count = 0
    for node, flow in ((start, bottleneck), (end, -bottleneck)):
        while parent_arc[node] != _ROOT:
            arc, parent_node = parent_arc[node], parent[node]
            residual[arc, node] += flow
            residual[_unsigned(arc ^ 1), parent_node] -= flow
            if (residual[_unsigned(arc ^ 1), parent_node] if flow > 0 else residual[arc, node]) == 0:
                parent_arc[node], orphans[orphan_count] = _ORPHAN, node
                orphan_count += 1
            node = parent_node
        excess[node] -= flow
        if excess[node] == 0:
            parent_arc[node], orphans[orphan_count] = _ORPHAN, node
            orphan_count += 1
    return orphan_count


@kernel
def _adopt_orphans(
    residual: Array,
    offsets: tuple[int, ...],
    forest: _SearchForest,
    orphan_count: int,
    clock: _Index,
    tail: int,
) -> int:
    """Attach each orphan to its neighbor of least depth, or free it. Returns the queue's new tail."""
    trees, parent_arc, parent, depth, timestamp, orphans, queue, is_active = forest
    while orphan_count:
        orphan_count -= 1
        node = orphans[_unsigned(orphan_count)]
        tree = trees[node]
        best_arc, min_depth = _ORPHAN, len(trees)
        for arc in range(len(offsets)):
            neighbor = np.uint32(node + offsets[arc])
            if (
                trees[neighbor] != tree
                or (residual[arc ^ 1, neighbor] if tree > 0 else residual[arc, node]) == 0
            ):
                continue
            ancestor, length = neighbor, 0
            while timestamp[ancestor] != clock and parent_arc[ancestor] < _ROOT:
                ancestor, length = parent[ancestor], length + 1
            if parent_arc[ancestor] == _ORPHAN:
                continue
            if parent_arc[ancestor] != _ROOT:
                length += depth[ancestor]
            if length < min_depth:
                best_arc, min_depth = arc, length
            while neighbor != ancestor:
                timestamp[neighbor], depth[neighbor] = clock, length
                neighbor, length = parent[neighbor], length - 1
        if best_arc != _ORPHAN:
            parent_arc[node], parent[node] = best_arc, node + offsets[best_arc]
            timestamp[node], depth[node] = clock, min_depth + 1
            continue
        trees[node] = 0
        for arc in range(len(offsets)):
            neighbor = np.uint32(node + offsets[arc])
            if trees[neighbor] != tree:
                continue
            if (
                not is_active[neighbor]
                and (residual[arc ^ 1, neighbor] if tree > 0 else residual[arc, node]) > 0
            ):
                is_active[neighbor], queue[_unsigned(tail)] = True, neighbor
                tail = tail + 1 if tail + 1 < len(queue) else 0
            if parent_arc[neighbor] == arc ^ 1:
                parent_arc[neighbor], orphans[_unsigned(orphan_count)] = _ORPHAN, neighbor
                orphan_count += 1
    return tail
