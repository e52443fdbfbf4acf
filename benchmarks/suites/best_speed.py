"""The time per image at the quality `best`."""

from collections.abc import Iterator

import coseg
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_table
from benchmarks.harness.timing import time_call

TIMES = define_table(
    "Time at `--quality best`",
    "`coseg.run` on every group, in one process.",
    "Dataset",
    Column("Time per image", "s"),
)


def run_benchmark(context: Context) -> Iterator[Row]:
    for dataset in ("icoseg", "pascal"):
        calls = [
            time_call(coseg.run, group, context.create_directory(), quality="best")
            for group in context.list_groups(dataset)
        ]
        yield TIMES.create_row(
            dataset, sum(call.seconds for call in calls) / sum(len(call.result.photos) for call in calls)
        )
