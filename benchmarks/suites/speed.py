"""The time of a whole process on the large iCoseg groups, compared with GrabCut."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import coseg
from benchmarks.datasets.layout import (
    get_mask_directory,
    list_paths,
    read_ground_truth,
)
from benchmarks.datasets.strokes import (
    run_grabcut,
)
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compute_iou,
)
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from benchmarks.harness.timing import measure_command, time_call
from coseg.core.box import Box
from coseg.io.images import Photo

_MIN_IMAGE_COUNT = 30
_QUALITIES = ("balanced", "fast")

TIMES = define_table(
    "Time per group",
    "A whole process with an empty output directory, on each iCoseg group of 30 images or more. The "
    "baseline is the time in `cv2.grabCut` alone, with 5 iterations from a box inset by 10%.",
    "Group",
    Column("Images", "count"),
    Column("`cv2.grabCut`", "s", 1),
    Column("`balanced`", "s", 1),
    Column("`balanced` speedup", "ratio"),
    Column("`fast`", "s", 1),
    Column("`fast` speedup", "ratio"),
)
ACCURACY = define_table(
    "IoU of the timed runs",
    "The same runs.",
    "Group",
    *define_columns("score", "`cv2.grabCut`", "`balanced`", "`fast`"),
)


def _measure_grabcut(path: Path) -> tuple[float, float]:
    """Return the seconds and the IoU."""
    image = Photo(path)
    x, y = (side // 10 for side in image.size)
    box = Box.from_corners(x, y, image.size[0] - x, image.size[1] - y)
    foreground, seconds, _ = time_call(run_grabcut, image.pixels(), box)
    return seconds, compute_iou(foreground, read_ground_truth(path))


def run_benchmark(context: Context) -> Iterator[Row]:
    def measure_run(group: Path, quality: str) -> tuple[float, float]:
        output_directory = context.create_directory()
        usage = measure_command("run", group, "-o", output_directory, "--quality", quality, "--quiet")
        return usage.seconds, coseg.score(output_directory, get_mask_directory(group)).j

    groups = context.apply_limit(
        group for group in context.list_all_groups("icoseg") if len(list_paths(group)) >= _MIN_IMAGE_COUNT
    )
    for quality in _QUALITIES:  # Excludes compilation and graph construction, which `footprint` measures.
        measure_run(groups[0], quality)
    for group in groups:
        baseline_times, baseline_ious = np.transpose([_measure_grabcut(path) for path in list_paths(group)])
        baseline = baseline_times.sum()
        (balanced, balanced_iou), (fast, fast_iou) = (measure_run(group, quality) for quality in _QUALITIES)
        yield TIMES.create_row(
            group.name, len(baseline_times), baseline, balanced, baseline / balanced, fast, baseline / fast
        )
        yield ACCURACY.create_row(group.name, baseline_ious.mean(), balanced_iou, fast_iou)
