"""The latency of smart strokes in the editor at 12 megapixels, and the IoU that they add."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from PIL import Image

import coseg
from benchmarks.datasets.layout import (
    list_paths,
    read_ground_truth,
)
from benchmarks.datasets.strokes import (
    compute_interior_distance,
)
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compute_iou,
)
from benchmarks.harness.tables import Column, Row, define_table
from coseg.core.types import Array, Mask
from coseg.editor.server import serve_project
from coseg.io.masks import read_id_map

_PIXEL_COUNT = 12_000_000
_STROKE_COUNT = 6
_LATENCY_SCRIPT = """
addEventListener("pointerup", ({ timeStamp }) => {
  window.strokeLatency = new Promise((resolve) => {
    const strokePreview = document.getElementById("ink");
    const observer = new MutationObserver(() => {
      if (strokePreview.children.length) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp)));
    });
    observer.observe(strokePreview, { childList: true });
  });
}, true);
"""

LATENCY = define_table(
    "Stroke latency",
    "One image from each of nine iCoseg groups is upscaled to 12 megapixels and run with `--each`. "
    "Headless Chromium, at 1440 x 900 and without a GPU, draws six smart strokes on each, every one along "
    "the thickest misclassified region. The latency runs from the pointer's release to the end of the "
    "frame that shows the new mask, once the image's features are computed. It needs the `browser` extra, "
    "and Chromium on `PATH`.",
    Column("Strokes", "count"),
    Column("Median", "ms", 0),
    Column("95th percentile", "ms", 0),
)
ACCURACY = define_table("Accuracy after strokes", "The same strokes.", "Strokes", Column("IoU", "score"))


def _upscale_image(path: Path) -> Image.Image:
    with Image.open(path) as image:
        scale = (_PIXEL_COUNT / (image.width * image.height)) ** 0.5
        return image.resize(
            (round(image.width * scale), round(image.height * scale)), Image.Resampling.BICUBIC
        )


def _read_foreground(mask_path: Path, ground_truth: Array) -> Mask:
    return (
        cv2.resize(read_id_map(mask_path), ground_truth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        > 0
    )


def _plan_stroke(foreground: Mask, ground_truth: Array) -> tuple[bool, list[tuple[int, int]]]:
    """Return whether the stroke adds foreground, and its points along the thickest misclassified region."""
    false_negatives, false_positives = (
        compute_interior_distance(region, kernel_side=3)
        for region in ((ground_truth == 1) & ~foreground, (ground_truth == 0) & foreground)
    )
    distance = max(false_negatives, false_positives, key=np.max)

    def find_maximum(values: Array) -> tuple[int, int]:
        y, x = divmod(int(values.argmax()), values.shape[1])
        return x, y

    step, points = max(3, 0.8 * distance.max()), [find_maximum(distance)]
    rows, columns = np.indices(distance.shape)
    for _ in range(2):  # Extends each end of the stroke by up to 3 points.
        for _ in range(3):
            radii = [np.hypot(columns - x, rows - y) for x, y in points]
            candidates = distance * ((radii[-1] < 1.3 * step) & (np.min(radii, axis=0) >= step))
            if candidates.max() < 0.45 * distance.max():
                break
            points.append(find_maximum(candidates))
        points.reverse()
    return distance is false_negatives, points


def run_benchmark(context: Context) -> Iterator[Row]:
    from benchmarks.harness.browser import convert_to_screen, drag_pointer, launch_chromium

    sources = {
        f"{group.name}.jpg": list_paths(group)[0]
        for group in context.apply_limit(context.list_all_groups("icoseg")[::3])
    }
    image_directory = context.create_directory()
    for name, path in sources.items():
        _upscale_image(path).save(image_directory / name, quality=92)
    project = coseg.Project.start(image_directory, context.create_directory(), each=True)

    latencies, ious = [], defaultdict(list)
    with serve_project(project) as address, launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(_LATENCY_SCRIPT)
        for result in project.photos():
            ground_truth = read_ground_truth(sources[result.name])
            with page.expect_response("**/view", timeout=120_000):
                page.goto(f"{address}#photo-{result.id}")
            page.wait_for_timeout(500)
            assert result.mask_path
            foreground = _read_foreground(result.mask_path, ground_truth)
            ious[0].append(compute_iou(foreground, ground_truth))
            for stroke_count in range(1, _STROKE_COUNT + 1):
                is_positive, points = _plan_stroke(foreground, ground_truth)
                drag_pointer(
                    page,
                    convert_to_screen(page, points, ground_truth.shape[1]),
                    "left" if is_positive else "right",
                )
                latencies.append(page.evaluate("window.strokeLatency"))
                page.wait_for_selector("#saved.done", state="attached")
                foreground = _read_foreground(result.mask_path, ground_truth)
                ious[stroke_count].append(compute_iou(foreground, ground_truth))

    yield LATENCY.create_row(len(latencies), *np.percentile(latencies, (50, 95)))
    for stroke_count in (0, 1, 3, _STROKE_COUNT):
        yield ACCURACY.create_row(str(stroke_count), fmean(ious[stroke_count]))
