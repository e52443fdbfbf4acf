"""Average-linkage clustering of a similarity matrix.

At hundreds of points this takes less time than importing SciPy's, which every default run would pay for.
"""

from dataclasses import dataclass

import numpy as np

from coseg.core.types import Array


@dataclass(frozen=True, eq=False)
class DendrogramNode:
    """A node of a dendrogram."""

    members: list[int]
    children: tuple[DendrogramNode, ...] = ()
    """The two child nodes, or none for a leaf."""
    similarity: float = np.inf
    """The mean similarity between the members of the two children."""

    def split_below(self, threshold: float) -> list[DendrogramNode]:
        """Return the clusters that remain after undoing every merge with a similarity below `threshold`."""
        clusters, stack = [], [self]
        while stack:
            node = stack.pop()
            if node.similarity < threshold:
                stack += node.children
            else:
                clusters.append(node)
        return clusters


def build_dendrogram(similarity: Array, group_ids: Array | None = None) -> DendrogramNode:
    """Return the root of the dendrogram of a symmetric N x N `similarity` matrix.

    Points with equal `group_ids` are merged before any others.
    """
    point_count = len(similarity)
    linkage = similarity.astype(np.float32)
    np.fill_diagonal(linkage, -np.inf)
    nodes = [DendrogramNode([index]) for index in range(point_count)]
    # The bonus exceeds every difference in similarity. It ends when a group's points are one cluster.
    bonus = None if group_ids is None else (np.ptp(similarity) + 1) * np.equal.outer(group_ids, group_ids)
    kept = 0
    for _ in range(point_count - 1):
        kept, removed = divmod(int((linkage if bonus is None else linkage + bonus).argmax()), point_count)
        first, second = nodes[kept], nodes[removed]
        nodes[kept] = DendrogramNode(
            first.members + second.members, (first, second), float(linkage[kept, removed])
        )
        total = len(first.members) * linkage[kept] + len(second.members) * linkage[removed]
        linkage[kept] = linkage[:, kept] = total / len(nodes[kept].members)
        linkage[removed] = linkage[:, removed] = -np.inf
    return nodes[kept]
