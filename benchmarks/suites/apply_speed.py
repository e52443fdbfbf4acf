"""The time to apply corrections, compared with the first run."""

from collections.abc import Iterator

import coseg
from benchmarks.datasets.layout import (
    list_paths,
)
from benchmarks.harness.context import Context
from benchmarks.harness.examples import (
    save_true_masks,
)
from benchmarks.harness.tables import Column, Row, define_table
from benchmarks.harness.timing import time_call

_IMAGE_COUNT = 100

TIMES = define_table(
    "Time to apply",
    "Two corrections are applied to the first 100 images of PASCAL, in one process. Every image is "
    "segmented again; only the network's outputs are reused.",
    "Step",
    Column("Time", "s", 1),
    Column("Time", "CPU s", 1),
)


def run_benchmark(context: Context) -> Iterator[Row]:
    images = [path for group in context.list_groups("pascal") for path in list_paths(group)][:_IMAGE_COUNT]
    project, *durations = time_call(coseg.Project.start, images, context.create_directory())
    yield TIMES.create_row("First run", *durations)
    save_true_masks(project, [result.id for result in project.photos("confidence", limit=2)])
    yield TIMES.create_row("Apply", *time_call(project.apply)[1:])
