import cv2
import numpy as np
import pytest


@pytest.fixture
def create_scene():
    """Return a factory for an image of a red disk (1) and a blue square (2) on green (0), and its mask."""

    def create(scale=1):
        ground_truth = np.zeros((90 * scale, 140 * scale), np.uint8)
        cv2.circle(ground_truth, (40 * scale, 45 * scale), 24 * scale, 1, -1)
        ground_truth[25 * scale : 65 * scale, 85 * scale : 125 * scale] = 2
        colors = np.array([(70, 140, 70), (210, 60, 50), (50, 70, 200)], np.uint8)
        noise = np.random.default_rng(0).integers(0, 6, (*ground_truth.shape, 3), np.uint8)
        return colors[ground_truth] + noise, ground_truth

    return create
