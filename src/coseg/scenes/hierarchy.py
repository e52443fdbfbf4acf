"""The part-of tree of a parse graph."""

from collections.abc import Sequence
from functools import reduce

from coseg.core.box import Box
from coseg.scenes.grammar import Grammar, normalize_name
from coseg.scenes.nodes import Edge, Node, RegionContacts


def build_hierarchy(
    regions: Sequence[Node], contacts: RegionContacts, size: tuple[int, int], grammar: Grammar
) -> tuple[list[Node], list[Edge]]:
    """Return the inner nodes and all part-of edges.

    A part belongs to the whole that it touches. Parts that touch only each other form a new whole.
    """
    inner_nodes: list[Node] = []
    edges: list[Edge] = []
    max_region_id = max((node.id for node in regions), default=0)

    def add_parent(kind: str, label: str, children: Sequence[Node]) -> Node:
        box = Box.from_size(size) if kind == "scene" else reduce(Box.union, (node.box for node in children))
        area = sum(node.area for node in children)
        probability = round(sum(node.probability * node.area for node in children) / area, 3) if area else 1.0
        parent = Node(max_region_id + len(inner_nodes) + 1, kind, label, probability, box, area)
        inner_nodes.append(parent)
        edges.extend(Edge(node.id, "part-of", parent.id) for node in children)
        return parent

    whole_regions = [node for node in regions if not grammar.get_wholes(node.label)]
    objects = list(whole_regions)
    for parts in _group_parts(
        [node for node in regions if grammar.get_wholes(node.label)], contacts, grammar
    ):
        names = grammar.get_wholes(parts[0].label)
        candidates = [
            node
            for node in whole_regions
            if normalize_name(node.label) in names and any((part.id, node.id) in contacts for part in parts)
        ]
        if candidates:
            whole = max(candidates, key=lambda node: node.area)
            edges.extend(Edge(part.id, "part-of", whole.id) for part in parts)
        else:
            objects.append(add_parent("whole", " or ".join(names), parts))
    layers: dict[str | None, list[Node]] = {}
    for node in objects:
        layer = grammar.get_layer(node.label.partition(" or ")[0] if node.kind == "whole" else node.label)
        layers.setdefault(layer, []).append(node)
    unlayered = layers.pop(None, [])
    add_parent(
        "scene", "scene", [*(add_parent("layer", str(name), layers[name]) for name in layers), *unlayered]
    )
    return inner_nodes, edges


def _group_parts(parts: Sequence[Node], contacts: RegionContacts, grammar: Grammar) -> list[list[Node]]:
    """Return the connected components of parts that have the same wholes."""
    groups: list[list[Node]] = []
    for part in parts:
        adjacent_groups = [
            group
            for group in groups
            if grammar.get_wholes(group[0].label) == grammar.get_wholes(part.label)
            and any((part.id, member.id) in contacts for member in group)
        ]
        groups = [group for group in groups if group not in adjacent_groups]
        groups.append([*(member for group in adjacent_groups for member in group), part])
    return groups
