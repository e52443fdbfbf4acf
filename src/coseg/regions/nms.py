"""Non-maximum suppression (NMS) of masks."""

import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.regions.region_set import RegionSet

_MAX_PROPOSAL_IOU = 0.85
_PROPOSAL_OVERLAP_PENALTY = 0.7


def suppress_non_maxima(
    overlaps: FloatArray, scores: Array, max_overlap: float, max_count: int | None = None, penalty: float = 0
) -> Array:
    """Select regions greedily by score. Ties go to the lower index.

    Args:
        overlaps: (count, count), from `RegionSet.compute_iou` or `RegionSet.compute_containment`.
        scores: (count,).
        max_overlap: A region that overlaps a selected one by more than this is suppressed.
        max_count: The maximum number of regions to select.
        penalty: Soft-NMS: a score is multiplied by 1 - `penalty` * its largest overlap with a selected
            region.

    Returns:
        The indices of the selected regions, in order of selection.
    """
    is_candidate = np.ones(len(scores), bool)
    largest_overlaps = np.zeros(len(scores))
    selected: list[int] = []
    while len(selected) != max_count and is_candidate.any():
        index = int(np.where(is_candidate, scores * (1 - penalty * largest_overlaps), -np.inf).argmax())
        selected.append(index)
        largest_overlaps = np.maximum(largest_overlaps, overlaps[index])
        is_candidate &= largest_overlaps <= max_overlap
        is_candidate[index] = False
    return np.array(selected, np.intp)


def rank_proposals(proposals: RegionSet, max_count: int) -> RegionSet:
    """Return the best `max_count` proposals by soft-NMS, best first, without empty and full-image masks."""
    valid = proposals[proposals.masks.any((1, 2)) & ~proposals.masks.all((1, 2))]
    indices = suppress_non_maxima(
        valid.compute_iou(), valid.objectness, _MAX_PROPOSAL_IOU, max_count, _PROPOSAL_OVERLAP_PENALTY
    )
    return valid[indices]
