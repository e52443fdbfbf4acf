import cv2
import numpy as np
import pytest

from coseg.core.constants import UNLABELED
from coseg.refinement.graph_cut import SEEDED_CONFIG, GraphCutRefiner, refine_labels

COLORS = np.array([(110, 160, 220), (200, 40, 30), (30, 140, 50)])


def render_image(labels):
    noise = np.random.default_rng(0).integers(-6, 7, (*labels.shape, 3))
    return (COLORS[labels] + noise).astype(np.uint8)


def create_leaky_scores(mask):
    """Return scores on a 24 x 32 grid that extend one patch beyond `mask`, as deep scores do."""
    is_covered = cv2.resize(mask.astype(np.float32), (32, 24), interpolation=cv2.INTER_AREA) > 0
    return cv2.dilate(is_covered.view(np.uint8), np.ones((3, 3), np.uint8)).astype(np.float32) * 2 - 1


def compute_iou(predicted, expected):
    return (predicted & expected).sum() / (predicted | expected).sum()


def test_refine_labels_removes_leakage_and_keeps_thin_parts_and_touching_classes():
    expected = np.zeros((240, 320), np.uint8)
    cv2.circle(expected, (110, 130), 50, 1, -1)
    expected[20:90, 108:112] = 1
    expected[90:180, 155:250] = 2
    scores = np.stack([create_leaky_scores(expected == label) for label in (1, 2)])
    predicted = refine_labels(render_image(expected), scores)
    assert min(compute_iou(predicted == label, expected == label) for label in (1, 2)) > 0.98
    assert (predicted[25:80, 109:111] == 1).all()


def test_refine_labels_keeps_object_of_background_color():
    expected = np.zeros((240, 320), bool)
    expected[60:180, 100:220] = True
    predicted = refine_labels(render_image(expected * 0), create_leaky_scores(expected)[None])
    assert compute_iou(predicted == 1, expected) > 0.6


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 2)])
def test_refine_labels_accepts_tiny_images(shape):
    rgb = render_image(np.zeros(shape, int))
    assert not refine_labels(rgb, -np.ones((1, 5, 5), np.float32)).any()
    assert refine_labels(rgb, np.ones((1, 5, 5), np.float32)).all()


def test_color_costs_are_local_and_seeds_keep_their_labels():
    colors = np.zeros((100, 400), np.uint8)
    colors[20:80, 20:80] = colors[20:80, 320:380] = 1
    expected = colors * (np.arange(400) < 200)
    initial = cv2.dilate(expected, np.ones((7, 7), np.uint8))
    refiner = GraphCutRefiner(render_image(colors), SEEDED_CONFIG)
    costs = refiner.compute_color_costs(initial, 2)
    assert np.array_equal(refiner.solve(costs)[:, :200], expected[:, :200])
    advantage = costs[0] - costs[1]
    assert advantage[50, 50] > advantage[50, 350] + 1
    seeds = np.full(colors.shape, UNLABELED, np.uint8)
    seeds[50, 200] = 1
    assert refiner.solve(costs, seeds)[50, 200] == 1
