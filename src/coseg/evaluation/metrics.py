"""Metrics of predicted id maps against ground truth."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import Array

MIN_INSTANCE_IOU = 0.5
"""Above this IoU, no instance can match two others."""
_ID_BITS = 32


@dataclass(frozen=True)
class ConfusionMatrix:
    """A sparse confusion matrix: the count of scored pixels for each pair (predicted id, true id)."""

    counts: Counter[tuple[int, int]]

    @classmethod
    def from_masks(cls, predicted: Array, ground_truth: Array) -> ConfusionMatrix:
        """Compare two id maps of one shape. A true id of `UNLABELED` is not scored, except in uint16."""
        predicted, ground_truth = predicted.ravel(), ground_truth.ravel()
        # Masks consist of long runs, so sorting runs is much faster than sorting pixels.
        is_boundary = (predicted[1:] != predicted[:-1]) | (ground_truth[1:] != ground_truth[:-1])
        starts = np.r_[0, 1 + np.flatnonzero(is_boundary)]
        run_codes = predicted[starts].astype(np.int64) << _ID_BITS | ground_truth[starts].astype(np.int64)
        codes, code_indices = np.unique(run_codes, return_inverse=True)
        counts = np.bincount(code_indices, np.diff(starts, append=predicted.size))
        pairs = (divmod(code, 1 << _ID_BITS) for code in codes.tolist())
        ignored_id = None if ground_truth.dtype == np.uint16 else UNLABELED
        scored = {
            pair: int(count) for pair, count in zip(pairs, counts, strict=True) if pair[1] != ignored_id
        }
        return cls(Counter(scored))

    @classmethod
    def from_sum(cls, matrices: Iterable[ConfusionMatrix]) -> ConfusionMatrix:
        counts: Counter[tuple[int, int]] = Counter()
        for matrix in matrices:
            counts.update(matrix.counts)
        return cls(counts)

    @property
    def predicted_ids(self) -> list[int]:
        return sorted({predicted_id for predicted_id, _ in self.counts} - {0})

    @property
    def true_ids(self) -> list[int]:
        return sorted({true_id for _, true_id in self.counts} - {0})

    @property
    def foreground_fraction(self) -> float:
        """The fraction of scored pixels with a nonzero predicted id."""
        area = sum(count for (predicted_id, _), count in self.counts.items() if predicted_id)
        return area / max(1, self.counts.total())

    def compute_iou_and_error(self, foreground_ids: Collection[int]) -> tuple[float, float]:
        """Return the IoU and pixel error rate of the predicted `foreground_ids` against all true ids.

        The IoU is 1 if both foregrounds are empty.
        """
        intersection = error_count = 0
        for (predicted_id, true_id), count in self.counts.items():
            if (predicted_id in foreground_ids) != bool(true_id):
                error_count += count
            elif true_id:
                intersection += count
        union = intersection + error_count
        return intersection / union if union else 1.0, error_count / max(1, self.counts.total())

    def compute_pairwise_ious(self) -> dict[tuple[int, int], float]:
        """Return the IoU of each overlapping pair of nonzero ids (predicted id, true id)."""
        predicted_areas: Counter[int] = Counter()
        true_areas: Counter[int] = Counter()
        for (predicted_id, true_id), count in self.counts.items():
            predicted_areas[predicted_id] += count
            true_areas[true_id] += count
        return {
            (predicted_id, true_id): count / (predicted_areas[predicted_id] + true_areas[true_id] - count)
            for (predicted_id, true_id), count in self.counts.items()
            if predicted_id and true_id
        }

    def match_classes(self) -> dict[int, tuple[int | None, float]]:
        """Return, for each true id, the predicted id from the Hungarian method (or `None`) and their IoU."""
        from scipy.optimize import linear_sum_assignment

        ious, predicted_ids, true_ids = self.compute_pairwise_ious(), self.predicted_ids, self.true_ids
        iou_matrix = np.array(
            [[ious.get((column, row), 0.0) for column in predicted_ids] for row in true_ids], ndmin=2
        )
        matches: dict[int, tuple[int | None, float]] = dict.fromkeys(true_ids, (None, 0.0))
        for row, column in zip(*linear_sum_assignment(iou_matrix, maximize=True), strict=True):
            if iou := float(iou_matrix[row, column]):
                matches[true_ids[row]] = predicted_ids[column], iou
        return matches

    def count_matched_instances(self, predicted_ids: Collection[int]) -> int:
        """Count the true ids that one of `predicted_ids` overlaps at an IoU above `MIN_INSTANCE_IOU`."""
        ious = self.compute_pairwise_ious()
        return sum(iou > MIN_INSTANCE_IOU for pair, iou in ious.items() if pair[0] in predicted_ids)
