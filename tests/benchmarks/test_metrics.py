import numpy as np
import pytest

import coseg
from benchmarks.datasets.yolo import parse_yolo_boxes
from benchmarks.harness import metrics
from coseg.core.box import Box
from coseg.evaluation.scores import InstanceCounts


def create_row_mask(*ids):
    return np.array([ids], np.uint8)


def create_left_mask(width):
    mask = np.zeros((10, 20), np.uint8)
    mask[:, :width] = 1
    return mask


def test_iou_and_error_ignore_unlabeled_pixels():
    foreground, ground_truth = create_row_mask(1, 1, 0, 0, 1) == 1, create_row_mask(0, 1, 2, 0, 255)
    assert metrics.compute_iou_and_error(foreground, ground_truth) == (1 / 3, 2 / 4)


def test_class_ious_pool_pixels_across_images():
    masks, ground_truths = (
        [create_row_mask(1, 1, 1), create_row_mask(2)],
        [create_row_mask(1, 1, 3), create_row_mask(1)],
    )
    assert metrics.compute_class_ious(masks, ground_truths) == {1: 0.5, 3: 0}
    assert metrics.compute_mean_iou(masks, ground_truths) == 0.25


def test_instances_match_only_above_half_iou_and_in_class_1():
    regions = create_row_mask(1, 1, 0, 2, 0, 3, 3)
    segmentation = coseg.Segmentation.from_regions(regions, [1, 1, 2], [1.0] * 3, 1.0)
    counts = metrics.count_instances(segmentation, create_row_mask(1, 1, 1, 2, 2, 3, 3))
    assert counts == InstanceCounts(true=3, found=2, matched=1)
    assert metrics.compute_f1(counts) == 0.4


def test_count_error_is_median_over_images_with_true_instances():
    counts = [InstanceCounts(true, predicted, 0) for true, predicted in [(10, 9), (4, 5), (1, 3), (0, 7)]]
    assert metrics.compute_count_error(counts) == 0.25


@pytest.mark.parametrize(("match_classes", "expected"), [(False, 1), (True, 2)])
def test_boxes_match_one_to_one_within_a_class(match_classes, expected):
    first, second, third = (Box(x, 0, 10, 10) for x in (0, 20, 40))
    predicted, ground_truth = (
        [(2, first), (2, second), (1, third), (1, third)],
        [(1, first), (1, second), (1, third)],
    )
    assert metrics.count_boxes([predicted], [ground_truth], match_classes) == InstanceCounts(3, 4, expected)


def test_yolo_rows_may_be_boxes_or_polygons():
    text = "0 0.5 0.5 0.2 0.4\n\n2 0.1 0.2 0.3 0.2 0.2 0.6\n"
    assert parse_yolo_boxes(text, (100, 50)) == [(1, Box(40, 15, 20, 20)), (3, Box(10, 10, 20, 20))]


@pytest.mark.parametrize(("width", "expected"), [(10, 1), (12, 1), (13, 0), (0, 0)])
def test_boundary_f_tolerates_two_pixels(width, expected):
    assert metrics.compute_boundary_f(create_left_mask(width) == 1, create_left_mask(10)) == expected


def test_boundary_f_counts_a_false_contour_unless_it_is_unlabeled():
    foreground, ground_truth = create_left_mask(10) == 1, create_left_mask(10)
    foreground[:, 17:] = True
    assert metrics.compute_boundary_f(foreground, ground_truth) == pytest.approx(2 / 3)
    ground_truth[:, 16:] = 255
    assert metrics.compute_boundary_f(foreground, ground_truth) == 1


def test_alpha_error_does_not_wrap_around():
    assert metrics.compute_alpha_error(create_row_mask(0, 255), create_row_mask(51, 255)) == pytest.approx(
        0.1
    )


def test_ruined_mask_was_accurate_and_lost_over_a_fifth():
    assert metrics.count_ruined_masks([0.9, 0.9, 0.7], [0.6, 0.8, 0.1]) == 1


def test_depth_order_skips_ignored_classes_and_similar_depths():
    mask, true_depth, predicted_depth = (
        create_row_mask(*values).T for values in [(1, 2, 3, 4), (100, 105, 50, 9), (1, 9, 5, 0)]
    )
    is_correct = metrics.compare_depth_order(mask, true_depth, predicted_depth, ignored_ids=[4])
    assert is_correct.tolist() == [[False, True, True], [True, True, True]]
