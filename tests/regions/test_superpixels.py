import cv2
import numpy as np
import pytest

from coseg.regions.superpixels import SuperpixelGrid, sum_boundary_weights


def test_superpixels_follow_edge_and_measure_boundary_length():
    disk = cv2.circle(np.zeros((70, 90), np.uint8), (41, 33), 22, 1, -1)
    grid = SuperpixelGrid(np.where(disk[..., None], np.uint8([200, 40, 40]), np.uint8([40, 90, 200])), 7)
    is_inside = grid.compute_means(disk) > 0.5
    mask = grid.to_pixels(is_inside)
    assert np.mean(mask != disk) < 0.005
    perimeter = np.diff(mask, axis=0).sum() + np.diff(mask, axis=1).sum()
    assert sum_boundary_weights(is_inside[None], grid.boundary_lengths)[0] == pytest.approx(
        perimeter, rel=0.1
    )
