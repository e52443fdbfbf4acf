import numpy as np
import pytest

from coseg.regions.nms import rank_proposals, suppress_non_maxima
from coseg.regions.region_set import RegionSet


def create_intervals(*intervals, objectness=None):
    masks = np.array([[[start <= x < stop for x in range(100)]] for start, stop in intervals])
    return RegionSet(masks, np.array(objectness or [1] * len(masks), np.float32))


def test_region_set_computes_iou_and_containment():
    regions = create_intervals((0, 40), (20, 80), (90, 100))
    assert regions.compute_iou()[0].tolist() == [1, 0.25, 0]
    assert regions.compute_containment()[0].tolist() == [1, 0.5, 0]


def test_region_set_weights_cells_by_area():
    masks = np.array([[1, 1, 0], [0, 1, 1]], bool)
    regions = RegionSet(masks, np.ones(2, np.float32), np.array([1, 10, 100], np.float32))
    assert regions.intersections.tolist() == [[11, 10], [10, 110]]
    assert regions[np.array([1])].areas.tolist() == [110]


@pytest.mark.parametrize(
    ("max_overlap", "max_count", "expected"),
    [(0.2, None, [1, 2]), (0.25, None, [1, 0, 2]), (1, None, [1, 0, 2]), (0.25, 1, [1])],
)
def test_nms_selects_by_score_within_limits(max_overlap, max_count, expected):
    iou = create_intervals((0, 40), (20, 80), (90, 100)).compute_iou()
    assert suppress_non_maxima(iou, np.array([2, 3, -1]), max_overlap, max_count).tolist() == expected


def test_rank_proposals_drops_duplicates_and_prefers_disjoint_regions():
    intervals = (0, 40), (0, 39), (0, 30), (60, 80), (0, 0), (0, 100)
    proposals = create_intervals(*intervals, objectness=[0.9, 0.89, 0.8, 0.5, 1, 1])
    assert rank_proposals(proposals, 10).objectness.tolist() == pytest.approx([0.9, 0.5, 0.8])
    assert len(rank_proposals(proposals, 2)) == 2
    assert len(rank_proposals(proposals[np.arange(0)], 10)) == 0
