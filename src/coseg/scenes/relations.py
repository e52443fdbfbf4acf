"""The spatial edges of a parse graph: on, above, beside and in front of."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from coseg.core.box import Box
from coseg.scenes.grammar import Grammar
from coseg.scenes.nodes import Edge, Node, RegionContacts

_MIN_SUPPORT_LENGTH = 2
_MAX_IN_FRONT_DEPTH_RATIO = 0.85
_MAX_NEIGHBOR_GAP = 0.08
"""As a fraction of the image's longer side."""
_MIN_ABOVE_OVERLAP = 0.5
_MIN_BESIDE_OVERLAP = 0.3


def find_relations(
    regions: Sequence[Node],
    contacts: RegionContacts,
    part_edges: Sequence[Edge],
    image_side: int,
    grammar: Grammar,
) -> Iterator[Edge]:
    parents = {edge.source: edge.target for edge in part_edges}
    visible = [node for node in regions if node.depth]
    supports = {node.id: _find_support(node, visible, contacts, parents, grammar) for node in visible}
    yield from (Edge(node_id, "on", support_id) for node_id, support_id in supports.items() if support_id)
    linked = {*parents.items(), *supports.items()}
    for first, second in combinations(visible, 2):
        if (first.id, second.id) in linked or (second.id, first.id) in linked:
            continue
        are_objects = _is_object(first, grammar) and _is_object(second, grammar)
        are_siblings = parents[first.id] == parents[second.id] and bool(grammar.get_wholes(first.label))
        gap = -min(_measure_overlap(first.box, second.box))
        if (first.id, second.id) in contacts or (are_objects and gap < _MAX_NEIGHBOR_GAP * image_side):
            yield from _classify_pair(first, second, are_objects, are_siblings, grammar)


def _find_support(
    node: Node,
    regions: Sequence[Node],
    contacts: RegionContacts,
    parents: Mapping[int, int],
    grammar: Grammar,
) -> int | None:
    """Return the id of the plausible support that borders most of the lower edge of `node`."""
    # A table top touches the floor in the image, but only the legs stand on it.
    is_raised_part = grammar.get_wholes(node.label) and any(
        parents[sibling.id] == parents[node.id]
        and grammar.allows_relation(node.label, "above", sibling.label)
        for sibling in regions
    )
    if is_raised_part or not _is_object(node, grammar):
        return None
    has_rules = any(name in grammar.relations["on"] for name in grammar.get_aliases(node.label))
    priorities = {}
    for candidate in regions:
        length = contacts.get((node.id, candidate.id), 0)
        if length < _MIN_SUPPORT_LENGTH:
            continue
        is_floor = grammar.is_surface(candidate.label, "floor")
        is_wide_base = candidate.box.width > node.box.width and length > contacts[candidate.id, node.id]
        if (
            grammar.allows_relation(node.label, "on", candidate.label)
            if has_rules
            else is_floor or is_wide_base
        ):
            # A wall is visible under most objects, so it has the lowest priority.
            priorities[candidate.id] = is_floor or _is_object(candidate, grammar), length
    return max(priorities, key=priorities.__getitem__, default=None)


def _classify_pair(
    first: Node, second: Node, are_objects: bool, are_siblings: bool, grammar: Grammar
) -> Iterator[Edge]:
    near, far = sorted((first, second), key=lambda node: node.depth or 0)
    upper, lower = sorted((first, second), key=lambda node: node.box.center[1])
    overlap_width, overlap_height = _measure_overlap(first.box, second.box)
    x_overlap = overlap_width / min(first.box.width, second.box.width)
    y_overlap = overlap_height / min(first.box.height, second.box.height)
    differ_in_depth = (near.depth or 0) < _MAX_IN_FRONT_DEPTH_RATIO * (far.depth or 0) and not are_siblings
    if differ_in_depth and are_objects and x_overlap > 0 and y_overlap > 0:
        yield Edge(near.id, "in front of", far.id)
    elif x_overlap > _MIN_ABOVE_OVERLAP and (
        grammar.allows_relation(upper.label, "above", lower.label) or (are_objects and y_overlap < x_overlap)
    ):
        yield Edge(upper.id, "above", lower.id)
    elif are_objects and y_overlap > _MIN_BESIDE_OVERLAP and not differ_in_depth:
        left, right = sorted((first, second), key=lambda node: node.box.center[0])
        yield Edge(left.id, "beside", right.id)


def _is_object(node: Node, grammar: Grammar) -> bool:
    return node.footprint is not None and grammar.get_layer(node.label) != "background"


def _measure_overlap(first: Box, second: Box) -> tuple[int, int]:
    """Return the overlap along x and y. Unlike with `Box.intersect`, a gap gives a negative value."""
    union = first.union(second)
    return first.width + second.width - union.width, first.height + second.height - union.height
