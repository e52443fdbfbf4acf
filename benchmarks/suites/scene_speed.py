"""The time to train a scene model and to parse an image."""

from collections.abc import Iterator

import coseg
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_table
from benchmarks.harness.timing import time_call
from benchmarks.suites.scene import list_split, train_model

TIMES = define_table(
    "Time",
    "Training on 270 images, and parsing each test image with all outputs.",
    Column("Train", "s", 0),
    Column("Parse an image", "s"),
)


def run_benchmark(context: Context) -> Iterator[Row]:
    training, test_paths = (
        time_call(train_model, context, list_split(context, "train")),
        list_split(context, "test"),
    )
    parsing = time_call(coseg.scene.parse, training.result, test_paths, context.create_directory())
    yield TIMES.create_row(training.seconds, parsing.seconds / len(test_paths))
