"""The IoU that two examples or two corrections per group add."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

import coseg
from benchmarks.harness.context import Context
from benchmarks.harness.examples import (
    apply_true_masks,
    run_with_examples,
)
from benchmarks.harness.metrics import (
    compute_iou,
)
from benchmarks.harness.tables import Column, Row, define_columns, define_table

_EXAMPLE_COUNT = 2
_MAX_TOLERATED_LOSS = 0.01

GAINS = define_table(
    "Two true masks per group",
    "IoU is scored on the other images. Examples are each group's first 2 masks, given as `--examples`. "
    "Corrections replace the masks of the 2 images with the lowest confidence, and are then applied.",
    "Dataset",
    "Given as",
    *define_columns("score", "IoU before", "IoU after"),
    Column("Groups that lose over 0.01", "count"),
)


def _score_examples(context: Context, group: Path) -> tuple[float, float]:
    ious_before, ious_after = (
        [compute_iou(segmentation.mask == 1, ground_truth) for segmentation, ground_truth in pairs]
        for _, pairs in run_with_examples(context, group, (0, _EXAMPLE_COUNT))
    )
    return fmean(ious_before[_EXAMPLE_COUNT:]), fmean(ious_after)


def _score_corrections(context: Context, group: Path) -> tuple[float, float]:
    project = coseg.Project.start(group, context.create_directory())
    image_ids = [result.id for result in project.photos("confidence", limit=_EXAMPLE_COUNT)]
    ious_before, ious_after = apply_true_masks(project, image_ids)
    shutil.rmtree(project.out)
    return fmean(ious_before), fmean(ious_after)


def run_benchmark(context: Context) -> Iterator[Row]:
    for dataset, label, score_group in (
        ("pascal", "examples", _score_examples),
        ("icoseg", "corrections", _score_corrections),
    ):
        before, after = np.transpose([score_group(context, group) for group in context.list_groups(dataset)])
        yield GAINS.create_row(
            dataset, label, before.mean(), after.mean(), np.sum(before - after > _MAX_TOLERATED_LOSS)
        )
