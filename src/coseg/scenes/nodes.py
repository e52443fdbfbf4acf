"""The nodes and edges of a parse graph, and the adjacency of its regions. Field names are JSON keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coseg.core.box import Box
from coseg.core.types import Array
from coseg.scenes.layout import Footprint
from coseg.scenes.superpixels import list_boundary_pairs


class Edge(NamedTuple):
    source: int
    relation: str
    target: int


@dataclass(frozen=True)
class Node:
    """A `region` has the id of its instance, and a `whole` is inferred from its parts.

    Their ancestors are the two `layer` nodes and the `scene` node. `box` and `area` are in pixels of the
    image; `depth` and `footprint` are in approximate meters.
    """

    id: int
    kind: str
    label: str
    probability: float
    box: Box
    area: int
    class_id: int | None = None
    depth: float | None = None
    footprint: Footprint | None = None


type RegionContacts = Mapping[tuple[int, int], int]
"""For each ordered pair of adjacent regions, the border length along which the first is above the second."""


def find_contacts(ids: Array) -> RegionContacts:
    vertical, horizontal = list_boundary_pairs(ids)
    adjacent = np.unique(np.concatenate([vertical, horizontal], axis=1), axis=1).T.tolist()
    contacts = {pair: 0 for first, second in adjacent for pair in ((first, second), (second, first))}
    pairs, lengths = np.unique(vertical, axis=1, return_counts=True)
    return contacts | dict(zip(map(tuple, pairs.T.tolist()), lengths.tolist(), strict=True))
