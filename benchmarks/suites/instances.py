"""Instance F1 and count error on a dataset with one id per object, with and without examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

import coseg
from benchmarks.harness.context import Context
from benchmarks.harness.examples import (
    EXAMPLES_METHOD,
    run_with_examples,
)
from benchmarks.harness.metrics import (
    compute_count_error,
    compute_f1,
    compute_iou,
    count_instances,
)
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from coseg.core.types import Array
from coseg.evaluation.scores import InstanceCounts

_COLUMNS = (
    *define_columns("score", "Instance F1", "Recall", "Precision", "Foreground IoU"),
    Column("Count error", "%", 1),
)
MEANS = define_table(
    "Instance accuracy",
    f"Class 1 of a run with default options, averaged over groups. {EXAMPLES_METHOD} The examples are a "
    "COCO file, so they include their instances.",
    "Dataset",
    "Examples",
    *_COLUMNS,
)
GROUPS = define_table(
    "Instance accuracy by group", "The same runs.", "Dataset", "Group", "Examples", *_COLUMNS
)


def _score_group(pairs: Sequence[tuple[coseg.Segmentation, Array]]) -> tuple[float, ...]:
    image_counts = [count_instances(*pair) for pair in pairs]
    total = InstanceCounts.from_sum(image_counts)
    iou = fmean(compute_iou(segmentation.mask == 1, ground_truth) for segmentation, ground_truth in pairs)
    return compute_f1(total), total.recall, total.precision, iou, 100 * compute_count_error(image_counts)


def run_benchmark(context: Context, dataset: str) -> Iterator[Row]:
    group_rows, group_scores = [], defaultdict(list)
    for group in context.list_groups(dataset):
        for example_count, pairs in run_with_examples(context, group, has_instances=True):
            group_scores[example_count].append(scores := _score_group(pairs))
            group_rows.append(GROUPS.create_row(dataset, group.name, str(example_count), *scores))
    for example_count, all_scores in group_scores.items():
        yield MEANS.create_row(dataset, str(example_count), *np.mean(all_scores, axis=0))
    yield from group_rows
