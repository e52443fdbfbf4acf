"""The effect of correcting the two worst masks of a group and applying the corrections."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import coseg
from benchmarks.datasets.layout import (
    list_paths,
)
from benchmarks.harness.context import Context
from benchmarks.harness.examples import (
    apply_true_masks,
    compute_project_ious,
)
from benchmarks.harness.metrics import (
    count_ruined_masks,
)
from benchmarks.harness.tables import Column, Row, define_columns, define_table

_IMAGE_COUNT = 24
_CORRECTION_COUNT = 2

GAINS = define_table(
    "Apply test",
    "In the first 24 images of each PASCAL group, the two masks with the lowest IoU are replaced with the "
    "true ones, and applied. The gain is the other images' mean change in IoU. A mask is ruined if its IoU "
    "was above 0.8 and decreased by over 0.2.",
    "Group",
    *define_columns("score", "IoU before", "IoU after", "Gain"),
    Column("Ruined masks", "count"),
)


def _create_row(label: str, before: Sequence[float], after: Sequence[float]) -> Row:
    return GAINS.create_row(
        label, fmean(before), fmean(after), fmean(after) - fmean(before), count_ruined_masks(before, after)
    )


def run_benchmark(context: Context) -> Iterator[Row]:
    all_before, all_after = [], []
    for group in context.list_groups("pascal"):
        project = coseg.Project.start(list_paths(group)[:_IMAGE_COUNT], context.create_directory())
        ious = compute_project_ious(project)
        before, after = apply_true_masks(project, sorted(ious, key=ious.__getitem__)[:_CORRECTION_COUNT])
        all_before += before
        all_after += after
        yield _create_row(group.name, before, after)
    yield _create_row("All", all_before, all_after)
