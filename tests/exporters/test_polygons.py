import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask

from coseg.exporters.polygons import trace_center_polygon, trace_edge_polygons


def rasterize_polygon(polygon, shape):
    return cv2.fillPoly(np.zeros(shape, np.uint8), [polygon], 1) > 0


# pycocotools' decoder predates NumPy 2.
@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
def test_edge_polygons_of_random_masks_are_exact_in_pycocotools():
    rng = np.random.default_rng(0)
    for _ in range(60):
        mask = rng.random(rng.integers(1, 20, 2)) < 0.7
        mask[0, 0] = True
        polygons = [polygon.ravel().tolist() for polygon in trace_edge_polygons(mask)]
        assert np.array_equal(
            coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, *mask.shape))), mask
        )


def test_square_has_four_vertices():
    square = np.ones((10, 10), bool)
    assert sorted(trace_edge_polygons(square)[0].tolist()) == [[0, 0], [0, 10], [10, 0], [10, 10]]
    assert sorted(trace_center_polygon(square).tolist()) == [[0, 0], [0, 9], [9, 0], [9, 9]]


def test_center_polygon_with_many_holes_is_exact():
    mask = np.ones((100, 100), bool)
    for y, x in np.random.default_rng(0).integers(1, 94, (40, 2)):
        mask[y : y + 5, x : x + 5] = False
    assert np.array_equal(rasterize_polygon(trace_center_polygon(mask), mask.shape), mask)


def test_center_polygon_uses_shortest_bridge_and_omits_distant_pixel():
    mask = np.zeros((60, 300), bool)
    mask[:40, :40] = mask[25:, 43:70] = mask[0, 299] = True
    actual = rasterize_polygon(trace_center_polygon(mask), mask.shape)
    assert (actual & ~mask).sum() == 3
    assert np.argwhere(mask & ~actual).tolist() == [[0, 299]]
