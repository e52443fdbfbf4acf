"""The accuracy of class 1 on a dataset with binary masks, with and without examples."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import coseg
from benchmarks.harness.context import Context
from benchmarks.harness.examples import (
    EXAMPLES_METHOD,
    run_with_examples,
)
from benchmarks.harness.metrics import (
    compute_boundary_f,
    compute_iou_and_error,
)
from benchmarks.harness.tables import Column, Row, define_table
from coseg.core.types import Array

_COLUMNS = (Column("IoU", "score"), Column("Error", "%"), Column("Boundary F", "score"))
MEANS = define_table(
    "Foreground accuracy",
    "Class 1 of a run with default options, averaged over each group's images and then over groups. "
    f"{EXAMPLES_METHOD}",
    "Dataset",
    "Examples",
    *_COLUMNS,
)
GROUPS = define_table(
    "Foreground accuracy by group", "The same runs.", "Dataset", "Group", "Examples", *_COLUMNS
)


def _score_image(segmentation: coseg.Segmentation, ground_truth: Array) -> tuple[float, float, float]:
    foreground = segmentation.mask == 1
    iou, error = compute_iou_and_error(foreground, ground_truth)
    return iou, 100 * error, compute_boundary_f(foreground, ground_truth)


def run_benchmark(context: Context, dataset: str) -> Iterator[Row]:
    group_rows, group_scores = [], defaultdict(list)
    for group in context.list_groups(dataset):
        for example_count, pairs in run_with_examples(context, group):
            scores = np.mean([_score_image(*pair) for pair in pairs], axis=0)
            group_scores[example_count].append(scores)
            group_rows.append(GROUPS.create_row(dataset, group.name, str(example_count), *scores))
    for example_count, all_scores in group_scores.items():
        yield MEANS.create_row(dataset, str(example_count), *np.mean(all_scores, axis=0))
    yield from group_rows
