"""The `strokes` dataset of images with scribbles and boxes, and simulated corrections."""

import json
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import coseg
from benchmarks.datasets.layout import list_paths, read_ground_truth
from benchmarks.harness.context import Context
from coseg.core.box import Box
from coseg.core.constants import CutMethod, CutQuality
from coseg.core.types import Array, Mask, RgbArray
from coseg.io.images import Photo

_GRABCUT_ITERATIONS = 5


class StrokeCase(NamedTuple):
    path: Path
    rgb: RgbArray
    scribbles: Array
    """1 is the object and 2 is the background."""
    box: Box
    ground_truth: Array

    def create_cutter(self, method: CutMethod = "auto", quality: CutQuality = "balanced") -> coseg.Cutter:
        cutter = coseg.Cutter(self.rgb, method, quality=quality)
        cutter.add_scribbles(self.scribbles)
        return cutter

    def segment_scribbles(self, method: CutMethod = "auto", quality: CutQuality = "balanced") -> Mask:
        return self.create_cutter(method, quality).mask == 1


def load_stroke_cases(context: Context) -> list[StrokeCase]:
    boxes = json.loads((context.data_directory / "strokes/boxes.json").read_bytes())
    return [
        StrokeCase(
            path,
            Photo(path).pixels(),
            read_ground_truth(path, "scribbles"),
            Box(*boxes[path.stem]),
            read_ground_truth(path),
        )
        for path in context.apply_limit(list_paths(context.data_directory / "strokes/images"))
    ]


def compute_interior_distance(region: Mask, metric: int = cv2.DIST_L2, kernel_side: int = 5) -> Array:
    """Return the distance transform of `region`, in which the image border counts as outside."""
    return cv2.distanceTransform(np.pad(region, 1).view(np.uint8), metric, kernel_side)[1:-1, 1:-1]


def find_next_click(foreground: Mask, ground_truth: Array) -> tuple[int, int, bool]:
    """Return x and y of the point deepest inside a misclassified region, and whether it is on the object."""
    candidates = []
    for is_object in (True, False):
        distance = compute_interior_distance((ground_truth == is_object) & (foreground != is_object))
        y, x = divmod(int(distance.argmax()), distance.shape[1])
        candidates.append((distance[y, x], x, y, is_object))
    return max(candidates)[1:]


def run_grabcut(rgb: RgbArray, prompt: Box | Array) -> Mask:
    """Run the baseline `cv2.grabCut` from a box, or from scribbles with the rest as probable background."""
    if isinstance(prompt, Box):
        labels = np.full(rgb.shape[:2], cv2.GC_BGD, np.uint8)
        labels[prompt.slices] = cv2.GC_PR_FGD
        if labels.all():  # OpenCV requires at least one background pixel.
            labels[0] = cv2.GC_BGD
    else:
        labels = np.array([cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD], np.uint8)[prompt]
    cv2.setRNGSeed(0)
    color_models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(rgb, labels, (0, 0, 0, 0), *color_models, _GRABCUT_ITERATIONS, cv2.GC_INIT_WITH_MASK)
    return np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD))
