"""The accuracy and CPU time of every `cut` method, from scribbles."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean
from typing import get_args

from benchmarks.datasets.strokes import (
    StrokeCase,
    load_stroke_cases,
    run_grabcut,
)
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compute_iou,
)
from benchmarks.harness.tables import Column, Row, define_table
from benchmarks.harness.timing import time_call
from coseg.core.constants import CutMethod
from coseg.core.types import Mask

SCRIBBLES = define_table(
    "From scribbles",
    "The object's IoU on the 49 `strokes` images, and the time per image without start-up. `auto` is the "
    "default. The baseline `cv2.grabCut` runs 5 iterations.",
    "Method",
    Column("IoU", "score"),
    Column("Time", "CPU s"),
)


def run_benchmark(context: Context) -> Iterator[Row]:
    cases = load_stroke_cases(context)
    segmenters: dict[str, Callable[[StrokeCase], Mask]] = {
        **{
            f"`{method}`": partial(StrokeCase.segment_scribbles, method=method)
            for method in get_args(CutMethod)
        },
        "`auto`, `--quality best`": partial(StrokeCase.segment_scribbles, quality="best"),
        "`cv2.grabCut`": lambda case: run_grabcut(case.rgb, case.scribbles),
    }
    scores = []
    for label, segment in segmenters.items():
        segment(cases[0])  # Excludes loading and compilation.
        calls = [time_call(segment, case) for case in cases]
        iou = fmean(
            compute_iou(call.result, case.ground_truth) for call, case in zip(calls, cases, strict=True)
        )
        scores.append((label, iou, fmean(call.cpu_seconds for call in calls)))
    for values in sorted(scores, key=lambda values: -values[1]):
        yield SCRIBBLES.create_row(*values)
