import numpy as np
import pytest

from coseg.regions.mask_selection import compute_agreement, select_mask, vote_masks
from coseg.regions.region_set import RegionSet


def create_mask(start=0, stop=0):
    mask = np.zeros((4, 100), bool)
    mask[:, start:stop] = True
    return mask


def test_agreement_gives_precision_recall_and_iou():
    agreement = compute_agreement(np.array([create_mask(0, 40), create_mask()]), create_mask(20, 100))
    assert agreement.precision.tolist() == [0.5, 0]
    assert agreement.recall.tolist() == [0.25, 0]
    assert agreement.iou.tolist() == pytest.approx([0.2, 0])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, 0),
        ({"prior": create_mask(30, 50)}, 1),
        ({"positive": create_mask(60, 62)}, 2),
        ({"negative": create_mask(0, 2)}, 1),
        ({"area_weight": 0.7}, 2),
    ],
)
def test_select_mask_uses_each_term(arguments, expected):
    masks = np.array([create_mask(0, 20), create_mask(30, 50), create_mask(50, 100)])
    defaults = dict.fromkeys(("prior", "positive", "negative"), create_mask())
    assert select_mask(masks, np.array([0.9, 0.8, 0.7]), **defaults | arguments) == expected


def test_vote_masks_ignores_masks_that_contradict_prior():
    proposals = RegionSet(np.array([create_mask(0, 30), create_mask(50, 90)]), np.ones(2, np.float32))
    votes = vote_masks(proposals, np.where(create_mask(0, 40), 1, -1))
    assert np.array_equal(votes > 0.5, create_mask(0, 30))
    assert vote_masks(proposals, -np.ones((4, 100))) is None
