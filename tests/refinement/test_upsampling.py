import cv2
import numpy as np
import pytest

from coseg.core.box import Box
from coseg.io.images import Photo
from coseg.refinement.upsampling import upsample_labels

COLORS = np.array([(110, 160, 220), (200, 40, 30), (30, 140, 50)])


def render_image(labels):
    noise = np.random.default_rng(0).integers(-6, 7, (*labels.shape, 3))
    return Photo((COLORS[labels] + noise).astype(np.uint8))


def test_upsampled_contours_follow_image_edges_and_keep_ids():
    expected = cv2.circle(np.zeros((900, 1200), np.uint8), (580, 430), 217, 1, -1)
    coarse = cv2.resize(expected, (120, 90), interpolation=cv2.INTER_NEAREST_EXACT).astype(np.uint16) * 700
    predicted = upsample_labels(coarse, render_image(expected))
    nearest = cv2.resize(coarse, (1200, 900), interpolation=cv2.INTER_NEAREST_EXACT)
    assert set(np.unique(predicted)) == {0, 700}
    assert np.sum((predicted > 0) != expected) < 0.1 * np.sum((nearest > 0) != expected)


@pytest.mark.parametrize("box", [None, Box(37, 21, 1803, 1391)])
def test_upsampling_leaves_no_seams_between_tiles_or_labels(box):
    y, x = np.mgrid[:1450, :1900]
    labels = (np.hypot(x - 900, y - 700) < 600 + 25 * np.sin(x / 30)) * (1 + (x + y > 1500)).astype(np.uint8)
    expected = labels[box.slices] if box else labels
    coarse = cv2.resize(expected, (151, 113), interpolation=cv2.INTER_NEAREST_EXACT)
    assert np.sum(upsample_labels(coarse, render_image(labels), box) != expected) < 200
