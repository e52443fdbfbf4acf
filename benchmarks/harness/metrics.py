"""The metrics that `coseg.score` does not report. Pixel counts come from the library's `ConfusionMatrix`."""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from statistics import fmean, median

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from coseg.core.box import Box
from coseg.core.constants import UNLABELED
from coseg.core.segmentation import Segmentation
from coseg.core.types import Array, Mask
from coseg.evaluation.metrics import MIN_INSTANCE_IOU, ConfusionMatrix
from coseg.evaluation.scores import InstanceCounts

type LabeledBox = tuple[int, Box]
"""A class id and a box."""

BOUNDARY_TOLERANCE = 2
"""In pixels."""
_MIN_IOU_BEFORE_RUIN = 0.8
_MIN_RUINOUS_LOSS = 0.2
_MIN_REGION_FRACTION = 0.01
_MIN_DEPTH_RATIO = 1.1


def compute_iou_and_error(foreground: Mask, ground_truth: Array) -> tuple[float, float]:
    """Compare `foreground` with all nonzero ids of `ground_truth`. `UNLABELED` pixels are not scored."""
    return ConfusionMatrix.from_masks(foreground.view(np.uint8), ground_truth).compute_iou_and_error({1})


def compute_iou(foreground: Mask, ground_truth: Array) -> float:
    return compute_iou_and_error(foreground, ground_truth)[0]


def compute_class_ious(masks: Iterable[Array], ground_truths: Iterable[Array]) -> dict[int, float]:
    """Return the IoU of each true class with the predicted class of the same id, over the pooled pixels."""
    pooled = ConfusionMatrix.from_sum(map(ConfusionMatrix.from_masks, masks, ground_truths, strict=True))
    ious = pooled.compute_pairwise_ious()
    return {class_id: ious.get((class_id, class_id), 0.0) for class_id in pooled.true_ids}


def compute_mean_iou(masks: Iterable[Array], ground_truths: Iterable[Array]) -> float:
    return fmean(compute_class_ious(masks, ground_truths).values())


def count_instances(segmentation: Segmentation, true_instances: Array, class_id: int = 1) -> InstanceCounts:
    """Count the true instances, the predicted instances of `class_id`, and their matches."""
    matrix = ConfusionMatrix.from_masks(segmentation.instance_map, true_instances)
    ids = {
        instance_id for instance_id in matrix.predicted_ids if segmentation.classes[instance_id] == class_id
    }
    return InstanceCounts(len(matrix.true_ids), len(ids), matrix.count_matched_instances(ids))


def compute_f1(counts: InstanceCounts) -> float:
    """Return the harmonic mean of precision and recall, or 1 if nothing is true or predicted."""
    total = counts.true + counts.found
    return 2 * counts.matched / total if total else 1.0


def compute_count_error(image_counts: Iterable[InstanceCounts]) -> float:
    """Return the median of |predicted - true| / true over the images that have a true instance."""
    return median(abs(counts.found - counts.true) / counts.true for counts in image_counts if counts.true)


def _sum_assignment(weights: Array) -> int:
    """Return the total weight of the maximum one-to-one assignment of rows to columns."""
    return int(weights[linear_sum_assignment(weights, maximize=True)].sum())


def _count_box_matches(predicted: Sequence[Box], ground_truth: Sequence[Box]) -> int:
    ious = np.array([[box.compute_iou(true_box) for true_box in ground_truth] for box in predicted])
    return _sum_assignment(ious > MIN_INSTANCE_IOU) if ious.size else 0


def count_boxes(
    predicted: Sequence[Sequence[LabeledBox]],
    ground_truth: Sequence[Sequence[LabeledBox]],
    match_classes: bool,
) -> InstanceCounts:
    """Match each image's boxes of the same class one to one, at an IoU above 0.5, and pool the counts.

    With `match_classes`, predicted class ids are first assigned to true ones by the Hungarian method.
    """
    id_count = 1 + max(
        (class_id for boxes in (*predicted, *ground_truth) for class_id, _ in boxes), default=0
    )
    matches = np.zeros((id_count, id_count), int)
    for boxes, true_boxes in zip(predicted, ground_truth, strict=True):
        for predicted_id, true_id in np.ndindex(matches.shape):
            matches[predicted_id, true_id] += _count_box_matches(
                [box for class_id, box in boxes if class_id == predicted_id],
                [box for class_id, box in true_boxes if class_id == true_id],
            )
    match_count = _sum_assignment(matches) if match_classes else int(matches.trace())
    return InstanceCounts(sum(map(len, ground_truth)), sum(map(len, predicted)), match_count)


def compute_boundary_f(foreground: Mask, ground_truth: Array) -> float:
    """Return the F-score of contour pixels within `BOUNDARY_TOLERANCE` of the other mask's contour.

    Contour pixels on or next to `UNLABELED` pixels are not scored. Two empty contours score 1.
    """
    square = np.ones((3, 3), np.uint8)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * BOUNDARY_TOLERANCE + 1,) * 2)
    is_scored = cv2.dilate((ground_truth == UNLABELED).view(np.uint8), square) == 0
    contour, true_contour = (
        mask & (cv2.erode(mask.view(np.uint8), square) == 0) & is_scored
        for mask in (foreground, ground_truth > 0)
    )
    if not contour.any() or not true_contour.any():
        return float(contour.any() == true_contour.any())
    precision = cv2.dilate(true_contour.view(np.uint8), disk)[contour].mean()
    recall = cv2.dilate(contour.view(np.uint8), disk)[true_contour].mean()
    return float(2 * precision * recall / (precision + recall)) if precision else 0.0


def compute_alpha_error(alpha: Array, true_alpha: Array) -> float:
    """Return the mean absolute difference of two uint8 mattes, on a scale of 0 to 1."""
    return float(np.abs(alpha.astype(np.int16) - true_alpha).mean() / 255)


def count_ruined_masks(ious_before: Iterable[float], ious_after: Iterable[float]) -> int:
    """Count the masks whose IoU was above 0.8 and decreased by more than 0.2."""
    return sum(
        before > _MIN_IOU_BEFORE_RUIN and before - after > _MIN_RUINOUS_LOSS
        for before, after in zip(ious_before, ious_after, strict=True)
    )


def compare_depth_order(
    mask: Array, true_depth: Array, predicted_depth: Array, ignored_ids: Collection[int]
) -> Array:
    """Test the depth order of each pair of connected regions of the true `mask`.

    A pair counts if each region covers 1% of the image and their median true depths differ by 10%.

    Returns:
        Booleans of shape (pairs, 3): whether the order is correct by `predicted_depth`, and by the baseline
        "lower in the image is nearer" with the regions' median rows and with their lowest rows.
    """
    regions = []
    for class_id in set(np.unique(mask).tolist()) - {0, UNLABELED, *ignored_ids}:
        _, components, stats, _ = cv2.connectedComponentsWithStats((mask == class_id).view(np.uint8))
        for index in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= _MIN_REGION_FRACTION * mask.size) + 1:
            region = components == index
            rows = np.nonzero(region)[0]
            depths = [np.median(depth[region]) for depth in (true_depth, predicted_depth)]
            regions.append(np.array([*depths, -np.median(rows), -rows.max()]))
    is_correct = [
        np.sign(first[1:] - second[1:]) == np.sign(first[0] - second[0])
        for first, second in combinations(regions, 2)
        if max(first[0], second[0]) >= _MIN_DEPTH_RATIO * min(first[0], second[0])
    ]
    return np.array(is_correct, bool).reshape(-1, 3)
