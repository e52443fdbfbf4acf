import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coseg.core.box import Box

BOXES = st.builds(Box, st.integers(-8, 8), st.integers(-8, 8), st.integers(0, 9), st.integers(0, 9))


def list_pixels(box):
    return {(x, y) for x in range(box.x, box.x + box.width) for y in range(box.y, box.y + box.height)}


def test_derived_coordinates():
    box = Box.from_corners(1, 2, 4, 8)
    assert (box, box.corners, box.size) == ((1, 2, 3, 6), (1, 2, 4, 8), (3, 6))
    assert (box.area, box.center) == (18, (2.5, 5))
    assert box.translate(10, 20) == (11, 22, 3, 6)
    assert box.pad(2) == (-1, 0, 7, 10)
    assert box.union(Box(5, 0, 1, 1)) == (1, 0, 5, 8)


@given(BOXES, BOXES)
def test_intersection_and_iou_match_pixel_sets(first, second):
    intersection, union = list_pixels(first) & list_pixels(second), list_pixels(first) | list_pixels(second)
    assert list_pixels(first.intersect(second)) == intersection
    assert first.intersect(second).area == len(intersection)
    assert first.compute_iou(second) == len(intersection) / max(1, len(union))


@given(BOXES)
def test_slices_and_clip_select_pixels_inside_array(box):
    mask = np.zeros((5, 7), bool)
    mask[box.slices] = True
    expected = list_pixels(box) & list_pixels(Box.from_size((7, 5)))
    assert set(map(tuple, np.argwhere(mask.T).tolist())) == list_pixels(box.clip((7, 5))) == expected


@pytest.mark.parametrize(
    ("box", "expected"), [(Box(0, 0, 4, 4), True), (Box(1, 1, 2, 2), True), (Box(1, 1, 4, 1), False)]
)
def test_contains_requires_every_pixel(box, expected):
    assert Box(0, 0, 4, 4).contains(box) == expected


def test_iou_of_empty_boxes_is_zero():
    assert Box(1, 1, 0, 0).compute_iou(Box(1, 1, 0, 0)) == 0
