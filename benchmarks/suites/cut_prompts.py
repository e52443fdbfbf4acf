"""The accuracy of `cut` from a box, and the number of clicks that it needs."""

from collections.abc import Iterator
from statistics import fmean
from typing import get_args

import numpy as np

import coseg
from benchmarks.datasets.strokes import (
    StrokeCase,
    find_next_click,
    load_stroke_cases,
    run_grabcut,
)
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compute_iou,
)
from benchmarks.harness.tables import Column, Row, define_table
from coseg.core.constants import CutQuality

_MAX_CLICKS = 20
_TARGET_IOU = 0.9

PROMPTS = define_table(
    "From a box or clicks",
    "The same images. Each simulated click goes to the point deepest inside a misclassified region, up to "
    "20 clicks.",
    "Method",
    Column("IoU from the box", "score"),
    Column("Clicks to reach IoU 0.9", "mean count"),
)


def _count_clicks(case: StrokeCase, quality: CutQuality) -> int:
    cutter, foreground = coseg.Cutter(case.rgb, quality=quality), np.zeros(case.ground_truth.shape, bool)
    for click_count in range(_MAX_CLICKS):
        if compute_iou(foreground, case.ground_truth) >= _TARGET_IOU:
            return click_count
        x, y, is_object = find_next_click(foreground, case.ground_truth)
        cutter.add_click(x, y, int(is_object))
        foreground = cutter.mask == 1
    return _MAX_CLICKS


def run_benchmark(context: Context) -> Iterator[Row]:
    cases = load_stroke_cases(context)
    for quality in get_args(CutQuality):
        iou = fmean(
            compute_iou(coseg.cut(case.rgb, box=case.box, quality=quality).mask == 1, case.ground_truth)
            for case in cases
        )
        yield PROMPTS.create_row(
            f"`--quality {quality}`", iou, fmean(_count_clicks(case, quality) for case in cases)
        )
    iou = fmean(compute_iou(run_grabcut(case.rgb, case.box), case.ground_truth) for case in cases)
    yield PROMPTS.create_row("`cv2.grabCut`", iou, None)
