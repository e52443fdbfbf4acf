"""Converting masks to polygons without holes.

Polygons and contours are integer arrays of shape (n, 2), with columns x and y. A bridge is a zero-width
edge, traversed in both directions, that joins two contours.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.types import Array, Mask

_MIN_VERTEX_COUNT = 3


class _ContourBridge(NamedTuple):
    """The indices of two contours, and of the vertex at which the bridge meets each."""

    parent: int
    parent_vertex: int
    child: int
    child_vertex: int


def trace_edge_polygons(mask: Mask) -> list[Array]:
    """Return a polygon per connected component, along the pixel edges, with bridges to its holes."""
    # OpenCV traces pixel centers. At twice the resolution, those round to the original pixel corners.
    upscaled = mask.repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(upscaled.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    components = defaultdict(list)
    for index, (contour, parent) in enumerate(zip(contours, hierarchy[0, :, 3], strict=True)):
        components[index if parent < 0 else parent].append(
            _remove_repeated_vertices((contour[:, 0] + 1) // 2)
        )
    return [_simplify_polygon(_join_contours(group, _find_bridges(group))) for group in components.values()]


def trace_center_polygon(mask: Mask) -> Array:
    """Return one polygon through the boundary pixels' centers, for readers that fill the edges too.

    Those readers draw a bridge over the background as a line of false positives, so a component with fewer
    pixels than its bridge is omitted.
    """
    raw_contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    contours = sorted((contour[:, 0] for contour in raw_contours), key=len, reverse=True)
    # The number of enclosed pixels by Pick's theorem, less 0.5 so that ties omit the component.
    subtree_gains = [cv2.contourArea(contour) + len(contour) / 2 + 0.5 for contour in contours]
    bridges = []
    for bridge in reversed(_find_bridges(contours)):
        start = contours[bridge.parent][bridge.parent_vertex]
        end = contours[bridge.child][bridge.child_vertex]
        x, y = (start + end) // 2
        gain = subtree_gains[bridge.child] - (0 if mask[y, x] else np.abs(start - end).max() - 1)
        if gain > 0:
            subtree_gains[bridge.parent] += gain
            bridges.append(bridge)
    polygon = _simplify_polygon(_join_contours(contours, bridges[::-1]))
    return np.concatenate([polygon, polygon[-1:].repeat(max(0, _MIN_VERTEX_COUNT - len(polygon)), axis=0)])


def _find_bridges(contours: Sequence[Array]) -> list[_ContourBridge]:
    """Return the minimum spanning tree of `contours`, rooted at the first, in breadth-first order.

    The tree is a subgraph of the Delaunay triangulation of the vertices, so no bridge crosses a contour.
    """
    if len(contours) == 1:
        return []
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import Delaunay

    points = np.concatenate(contours)
    contour_ids = np.repeat(np.arange(len(contours)), [len(contour) for contour in contours])
    offsets = np.searchsorted(contour_ids, np.arange(len(contours)))
    # Four enclosing points keep the triangulation valid if all vertices are collinear.
    enclosure = np.array([(-1, -1), (-1, 2), (2, -1), (2, 2)]) * (points.max() + 2)
    triangles = Delaunay(np.concatenate([points, enclosure]), qhull_options="QJ").simplices
    edges = np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))
    edges = edges[edges[:, 1] < len(points)]
    edges = edges[contour_ids[edges[:, 0]] != contour_ids[edges[:, 1]]]
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    by_length = np.argsort(lengths, kind="stable")
    pairs, first_indices = np.unique(contour_ids[edges[by_length]], axis=0, return_index=True)
    shortest = by_length[first_indices]
    vertices = dict(zip(map(tuple, pairs.tolist()), edges[shortest] - offsets[pairs], strict=True))
    # Add 1, because a sparse graph treats a weight of 0 as a missing edge.
    graph = coo_array((lengths[shortest] + 1, pairs.T.astype(np.int32)), shape=(len(contours),) * 2)
    order, parents = csgraph.breadth_first_order(csgraph.minimum_spanning_tree(graph), 0, directed=False)
    bridges = []
    for child, parent in zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True):
        start, end = vertices[parent, child] if parent < child else vertices[child, parent][::-1]
        bridges.append(_ContourBridge(parent, int(start), child, int(end)))
    return bridges


def _join_contours(contours: Sequence[Array], bridges: Sequence[_ContourBridge]) -> Array:
    """Splice each child's closed path into its parent at the bridge. `bridges` lists parents first."""
    child_paths: defaultdict[int, list[tuple[int, Array]]] = defaultdict(list)

    def build_path(index: int, first_vertex: int) -> Array:
        contour = np.roll(contours[index], -first_vertex, axis=0)
        splices = [
            ((vertex - first_vertex) % len(contour), path) for vertex, path in child_paths.pop(index, [])
        ]
        segments, start = [], 0
        for position, path in sorted(splices, key=lambda splice: splice[0]):
            segments += [contour[start : position + 1], path]
            start = position
        return np.concatenate([*segments, contour[start:], contour[:1]])

    for bridge in reversed(bridges):
        child_paths[bridge.parent].append(
            (bridge.parent_vertex, build_path(bridge.child, bridge.child_vertex))
        )
    return build_path(0, 0)


def _remove_repeated_vertices(polygon: Array) -> Array:
    is_distinct = (polygon != np.roll(polygon, 1, axis=0)).any(axis=1)
    return polygon[is_distinct] if is_distinct.any() else polygon[:1]


def _simplify_polygon(polygon: Array) -> Array:
    """Remove repeated vertices, and those between two equal unit steps."""
    polygon = _remove_repeated_vertices(polygon)
    steps = polygon - np.roll(polygon, 1, axis=0)
    is_corner = (steps != np.roll(steps, -1, axis=0)).any(axis=1) | (np.abs(steps).max(axis=1) != 1)
    return np.asarray(polygon[is_corner])
