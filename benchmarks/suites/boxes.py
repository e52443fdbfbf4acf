"""Box F1 on a dataset with YOLO labels."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import coseg
from benchmarks.datasets.layout import (
    get_mask_directory,
    list_paths,
)
from benchmarks.datasets.yolo import parse_yolo_boxes
from benchmarks.harness.context import Context
from benchmarks.harness.examples import (
    EXAMPLE_COUNTS,
)
from benchmarks.harness.metrics import (
    compute_f1,
    count_boxes,
)
from benchmarks.harness.tables import Row, define_columns, define_table
from coseg.core.box import Box

ACCURACY = define_table(
    "Boxes",
    "Bolts, bottles and washers at 1920 x 1080. Boxes of the same class match at an IoU above 0.5. Without "
    "examples, predicted classes are assigned to true ones by the Hungarian method. With N examples, the "
    "YOLO labels of the first N images are given as `--examples`, and the other images are scored. If "
    "coseg rejects those labels, the row says so and has no scores.",
    "Group",
    "Examples",
    "Status",
    *define_columns("score", "Box F1", "Recall", "Precision"),
)


def _score_group(context: Context, group: Path, example_count: int) -> Row:
    label_directory, examples = get_mask_directory(group, "labels"), None
    label_paths = {path.name: label_directory / f"{path.stem}.txt" for path in list_paths(group)}
    if example_count:
        examples = context.create_directory()
        for path in [label_directory / "data.yaml", *list(label_paths.values())[:example_count]]:
            shutil.copy(path, examples)
    try:
        run = coseg.run(group, context.create_directory(), examples=examples)
    except coseg.InputError as error:
        if examples is None:
            raise
        print(f"coseg rejected the YOLO labels: {error}", file=sys.stderr)
        return ACCURACY.create_row(group.name, str(example_count), "labels rejected", None, None, None)
    results = run.photos[example_count:]
    counts = count_boxes(
        [[(instance.class_id, Box(*instance.box)) for instance in result.instances] for result in results],
        [parse_yolo_boxes(label_paths[result.name].read_text(), result.size) for result in results],
        match_classes=not example_count,
    )
    return ACCURACY.create_row(
        group.name, str(example_count), "scored", compute_f1(counts), counts.recall, counts.precision
    )


def run_benchmark(context: Context) -> Iterator[Row]:
    for group in context.list_groups("boxes"):
        for example_count in EXAMPLE_COUNTS:
            yield _score_group(context, group, example_count)
