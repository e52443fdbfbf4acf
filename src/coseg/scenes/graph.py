"""Parse graphs from labeled instances. They need neither the image nor the model, so they follow edits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coseg.core.box import Box
from coseg.core.segmentation import Instance
from coseg.core.types import Array, FloatArray
from coseg.scenes.depth import estimate_depth, get_surface_mask
from coseg.scenes.depth_cue import decode_depth_cue
from coseg.scenes.grammar import Grammar
from coseg.scenes.hierarchy import build_hierarchy
from coseg.scenes.layout import compute_footprint, project_to_floor_plan, trace_free_floor
from coseg.scenes.nodes import Edge, Node, find_contacts
from coseg.scenes.relations import find_relations

GRAPH_VERSION = 1


@dataclass(frozen=True, eq=False)
class Scene:
    """The parse graph and the layout of one image.

    Attributes:
        size: The image's width and height.
        nodes: The regions, then their ancestors. The last node is the root.
        edges: Part-of and spatial relations between node ids.
        depth: A float32 map of the whole image in approximate meters, at most 160 pixels on its longer side.
        free_floor: Contours on the floor plan, to be filled by the even-odd rule. Each point is in meters to
            the right of the camera and ahead of it.
    """

    size: tuple[int, int]
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    depth: FloatArray
    free_floor: list[list[tuple[float, float]]]

    def as_dict(self) -> dict[str, Any]:
        """Return the contents of the graph's JSON file."""
        nodes = [
            vars(node)
            | {"position": list(node.box.center), "footprint": node.footprint and node.footprint._asdict()}
            for node in self.nodes
        ]
        return {
            "version": GRAPH_VERSION,
            "width": self.size[0],
            "height": self.size[1],
            "nodes": nodes,
            "edges": [edge._asdict() for edge in self.edges],
            "free_floor": self.free_floor,
        }


def build_scene(
    ids: Array,
    size: tuple[int, int],
    instances: Sequence[Instance],
    names: Mapping[int, str],
    grammar: Grammar,
    depth_cue: bytes = b"",
) -> Scene:
    """`ids` is the instance map of an image of `size`, downscaled to `DEPTH_MAP_SIDE`."""
    labels = {instance.id: names[instance.class_id] for instance in instances}
    depth = estimate_depth(
        ids, labels, grammar, decode_depth_cue(depth_cue, ids.shape) if depth_cue else None
    )
    plan_points = project_to_floor_plan(depth)
    regions = [
        _build_region_node(instance, labels[instance.id], plan_points[ids == instance.id], grammar)
        for instance in instances
    ]
    contacts = find_contacts(ids)
    inner_nodes, part_edges = build_hierarchy(regions, contacts, size, grammar)
    edges = (*part_edges, *find_relations(regions, contacts, part_edges, max(size), grammar))
    free_floor = trace_free_floor(get_surface_mask(ids, labels, grammar, "floor"), plan_points)
    return Scene(size, (*regions, *inner_nodes), edges, depth, free_floor)


def _build_region_node(instance: Instance, label: str, points: Array, grammar: Grammar) -> Node:
    depth, footprint = None, None
    if len(points):  # A small instance can vanish in the downscaled map.
        depth = round(float(np.median(points[:, 1])), 2)
        if not (grammar.is_surface(label, "floor") or grammar.is_surface(label, "ceiling")):
            footprint = compute_footprint(points, is_thin=grammar.get_layer(label) == "background")
    box, probability = Box(*instance.box), round(instance.confidence, 3)
    return Node(
        instance.id, "region", label, probability, box, instance.area, instance.class_id, depth, footprint
    )
