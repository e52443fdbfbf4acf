"""Evaluates many configurations of a proposal-based method, while describing each image only once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.datasets.layout import list_paths, read_ground_truth
from benchmarks.harness.metrics import count_instances
from benchmarks.harness.tables import Column, define_columns
from coseg.core.segmentation import Segmentation
from coseg.core.types import Array
from coseg.discovery.method import Description, Method
from coseg.evaluation.metrics import ConfusionMatrix
from coseg.io.images import Photo

MIXED_COLUMNS = (
    Column("Mean IoU", "score"),
    *define_columns("count", "Groups", "With the correct class count", "Negative images", "Left empty"),
)
_MAX_EMPTY_FRACTION = 0.01


class DescribedImage(NamedTuple):
    image: Photo
    description: Description
    ground_truth: Array


class ImageEvaluation(NamedTuple):
    confusion: ConfusionMatrix
    matched_instances: Counter[int]
    """The number of true instances that each predicted class matches."""


def describe_group(method: Method, group: Path) -> list[DescribedImage]:
    images = {path: Photo(path) for path in list_paths(group)}
    return [
        DescribedImage(image, method.describe(image), read_ground_truth(path))
        for path, image in images.items()
    ]


def fit_method(method: Method, descriptions: Sequence[Description]) -> Any:
    """Fit `method` to at most `method.sample_size` evenly spaced `descriptions`."""
    indices = np.linspace(0, len(descriptions) - 1, min(len(descriptions), method.sample_size))
    return method.learn([descriptions[index] for index in indices.round().astype(int)])


def evaluate_image(segmentation: Segmentation, ground_truth: Array) -> ImageEvaluation:
    matches = {
        class_id: count_instances(segmentation, ground_truth, class_id).matched
        for class_id in set(segmentation.classes.values())
    }
    return ImageEvaluation(ConfusionMatrix.from_masks(segmentation.mask, ground_truth), Counter(matches))


def find_first_class(group: Sequence[ImageEvaluation]) -> int:
    """Return the class to which a run would assign id 1: that with the most images, then the most pixels."""
    image_counts = Counter(class_id for image in group for class_id in image.confusion.predicted_ids)
    areas = Counter[int]()
    for (class_id, _), count in ConfusionMatrix.from_sum(image.confusion for image in group).counts.items():
        areas[class_id] += count
    return max(image_counts, key=lambda class_id: (image_counts[class_id], areas[class_id]), default=1)


def average_iou_and_error(groups: Iterable[Sequence[ImageEvaluation]]) -> tuple[float, float]:
    """Return class 1's IoU and error in percent, averaged over each group's images and then over groups."""
    means = []
    for group in groups:
        class_ids = {find_first_class(group)}
        means.append(np.mean([image.confusion.compute_iou_and_error(class_ids) for image in group], axis=0))
    iou, error = np.mean(means, axis=0) if means else (np.nan, np.nan)
    return iou, 100 * error


def summarize_mixed_groups(groups: Sequence[Sequence[ImageEvaluation]]) -> tuple[float, ...]:
    """Return the values of `MIXED_COLUMNS`."""
    matrices = [ConfusionMatrix.from_sum(image.confusion for image in group) for group in groups]
    negatives = [image.confusion for group in groups for image in group if not image.confusion.true_ids]
    return (
        fmean(fmean(iou for _, iou in matrix.match_classes().values()) for matrix in matrices),
        len(matrices),
        sum(len(matrix.predicted_ids) == len(matrix.true_ids) for matrix in matrices),
        len(negatives),
        sum(matrix.foreground_fraction < _MAX_EMPTY_FRACTION for matrix in negatives),
    )
