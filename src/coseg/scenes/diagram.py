"""The layout of a parse graph and its floor plan in the report."""

from collections import defaultdict
from dataclasses import dataclass

from coseg.scenes.graph import Scene
from coseg.scenes.nodes import Edge, Node

_MAX_REGION_COUNT = 14
_ROW_HEIGHT = 20
_COLUMN_WIDTH = 82
_LEFT_MARGIN = 8
_ROOT_COLUMN_REDUCTION = 0.4
_MAX_PLAN_DEPTH_METERS = 9.0
_PLAN_MARGIN_FACTOR = 1.08


@dataclass(frozen=True)
class SceneDiagram:
    """A tree that grows to the right, with a row for each region, and arcs between the rows.

    Attributes:
        positions: The x and y of each drawn node, by its id.
        branches: The part-of edges.
        arcs: The other edges.
        omitted_count: The number of smaller regions that are not drawn.
        plan_depth: The distance from the camera that the floor plan covers, in meters.
    """

    scene: Scene
    positions: dict[int, tuple[float, float]]
    nodes: list[Node]
    branches: list[Edge]
    arcs: list[Edge]
    omitted_count: int
    height: int
    plan_depth: float

    @classmethod
    def from_scene(cls, scene: Scene) -> SceneDiagram:
        parents = {edge.source: edge.target for edge in scene.edges if edge.relation == "part-of"}
        regions = sorted((node for node in scene.nodes if node.kind == "region"), key=lambda node: -node.area)
        region_ids = {region.id for region in regions}
        children: defaultdict[int, list[int]] = defaultdict(list)
        for region in regions[:_MAX_REGION_COUNT]:
            node_id = region.id
            while node_id in parents and node_id not in children[parents[node_id]]:
                children[parents[node_id]].append(node_id)
                node_id = parents[node_id]
        positions: dict[int, tuple[float, float]] = {}

        def position_subtree(node_id: int, level: int, first_row: int) -> int:
            """Return the first row after the subtree."""
            next_row = first_row + (node_id in region_ids)
            for child_id in children[node_id]:
                next_row = position_subtree(child_id, level + 1, next_row)
            row = first_row if node_id in region_ids else (first_row + max(first_row, next_row - 1)) / 2
            column = level - _ROOT_COLUMN_REDUCTION if level else 0
            positions[node_id] = _LEFT_MARGIN + _COLUMN_WIDTH * column, _ROW_HEIGHT * (row + 1)
            return next_row

        row_count = position_subtree(scene.nodes[-1].id, 0, 0)
        edges = [edge for edge in scene.edges if edge.source in positions and edge.target in positions]
        nodes = [node for node in scene.nodes if node.id in positions]
        depths = [node.footprint.far for node in nodes if node.footprint]
        depths += [depth for polygon in scene.free_floor for _, depth in polygon]
        return cls(
            scene,
            positions,
            nodes,
            [edge for edge in edges if edge.relation == "part-of"],
            [edge for edge in edges if edge.relation != "part-of"],
            max(0, len(regions) - _MAX_REGION_COUNT),
            _ROW_HEIGHT * (row_count + 1),
            round(_PLAN_MARGIN_FACTOR * min(max(depths, default=1), _MAX_PLAN_DEPTH_METERS), 2),
        )
