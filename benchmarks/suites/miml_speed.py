"""The time of `miml`, compared with the default method."""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_table
from benchmarks.harness.timing import measure_command

TIMES = define_table(
    "Time",
    "A whole process on the 33 images of iCoseg's cheetah group: the median of 3.",
    Column("`miml`", "s", 1),
    Column("`consensus`", "s", 1),
    Column("Ratio to `consensus`", "ratio"),
)


def run_benchmark(context: Context) -> Iterator[Row]:
    arguments = "run", context.get_group("icoseg", "cheetah"), "--quiet", "--method"
    seconds, default_seconds = (
        median(
            measure_command(*arguments, method, "-o", context.create_directory()).seconds for _ in range(3)
        )
        for method in ("miml", "consensus")
    )
    yield TIMES.create_row(seconds, default_seconds, seconds / default_seconds)
