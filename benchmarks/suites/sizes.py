"""Time, memory and boundary accuracy of the same images at 500 pixels, and at 12 and 48 megapixels."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.datasets.high_resolution import upscale_images, write_phone_group
from benchmarks.datasets.layout import (
    list_paths,
    read_ground_truth,
)
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compute_boundary_f,
)
from benchmarks.harness.tables import Column, Row, define_table
from benchmarks.harness.timing import ProcessUsage, measure_command
from coseg.io.images import Photo, fit_size
from coseg.io.masks import read_id_map
from coseg.refinement.graph_cut import WORKING_SIDE
from coseg.refinement.upsampling import upsample_labels

_GROUPS = ("cheetah", "women-soccer")
_IMAGE_COUNT = 30
_HUGE_IMAGE_COUNT = 6
_BOUNDARY_IMAGE_COUNT = 8
_MANY_WORKERS = 16

USAGE = define_table(
    "Time and memory by image size",
    "Whole processes on 30 iCoseg images, upscaled to a phone's resolution with fine detail, noise and "
    "perturbed contours, and saved at 4 to 5 MB. The small images are those downscaled to 500 pixels. "
    "Ratios are relative to the small images.",
    "Group",
    "Size",
    Column("Time", "s", 1),
    Column("Time ratio", "ratio"),
    Column("Peak memory", "MB"),
    Column("Each further image", "CPU s", 3),
    Column("Further image ratio", "ratio"),
)
BOUNDARIES = define_table(
    "Boundary F at 12 megapixels",
    "The first 8 images of each group. For predicted masks, the baselines upsample the masks of the run at "
    "500 pixels. True masks are downscaled to 320 pixels and upsampled again.",
    "Group",
    "Masks",
    *(Column(name, "score", 2) for name in ("coseg", "Nearest neighbor", "Bilinear")),
)
WORKERS = define_table(
    "Memory with 16 workers",
    "The women-soccer images: 30 of 12 megapixels, or 6 of 48.",
    "Size",
    Column("Peak memory", "MB"),
)


def _measure_run(images: Path, output_directory: Path, *options: object) -> ProcessUsage:
    return measure_command("run", images, "-o", output_directory, "--quiet", *options)


def _score_boundaries(path: Path, small_output: Path, large_output: Path) -> list[list[float]]:
    """Return the values of `BOUNDARIES` for the predicted mask and for the true mask of one image."""
    image, ground_truth = Photo(path), read_ground_truth(path)
    small_mask, large_mask = (
        (read_id_map(directory / "masks" / f"{path.stem}.png") == 1).view(np.uint8)
        for directory in (small_output, large_output)
    )
    downscaled = cv2.resize(ground_truth, fit_size(image.size, WORKING_SIDE), interpolation=cv2.INTER_AREA)
    scores = []
    for fine, coarse in ((large_mask, small_mask), (upsample_labels(downscaled, image), downscaled)):
        baselines = [
            cv2.resize(255 * coarse, image.size, interpolation=mode) > 127
            for mode in (cv2.INTER_NEAREST_EXACT, cv2.INTER_LINEAR)
        ]
        scores.append([compute_boundary_f(mask, ground_truth) for mask in (fine > 0, *baselines)])
    return scores


def _compare_sizes(context: Context, name: str, small_group: Path, large_group: Path) -> Iterator[Row]:
    paths, small_output, large_output = (
        list_paths(large_group),
        context.create_directory(),
        context.create_directory(),
    )
    # The first of these runs may download and compile.
    _, startup = (_measure_run(min(small_group.iterdir()), context.create_directory()) for _ in range(2))
    small, large = _measure_run(small_group, small_output), _measure_run(large_group, large_output)
    small_marginal, large_marginal = (
        (usage.cpu_seconds - startup.cpu_seconds) / (len(paths) - 1) if len(paths) > 1 else math.nan
        for usage in (small, large)
    )
    yield USAGE.create_row(
        name, "500 pixels", small.seconds, None, small.peak_megabytes, small_marginal, None
    )
    yield USAGE.create_row(
        name,
        "12 megapixels",
        large.seconds,
        large.seconds / small.seconds,
        large.peak_megabytes,
        large_marginal,
        large_marginal / small_marginal,
    )
    scores = [_score_boundaries(path, small_output, large_output) for path in paths[:_BOUNDARY_IMAGE_COUNT]]
    for label, means in zip(("predicted", "true"), np.mean(scores, axis=0), strict=True):
        yield BOUNDARIES.create_row(name, label, *means)


def run_benchmark(context: Context) -> Iterator[Row]:
    for name in context.apply_limit(_GROUPS):
        paths = context.apply_limit(list_paths(context.get_group("icoseg", name))[:_IMAGE_COUNT])
        small_group, large_group = (
            write_phone_group(context.create_directory(), upscale_images(paths, 12.2), max_side)
            for max_side in (500, None)
        )
        yield from _compare_sizes(context, name, small_group, large_group)
    huge_group = write_phone_group(context.create_directory(), upscale_images(paths[:_HUGE_IMAGE_COUNT], 48))
    for label, group in (("12 megapixels", large_group), ("48 megapixels", huge_group)):
        yield WORKERS.create_row(
            label, _measure_run(group, context.create_directory(), "--workers", _MANY_WORKERS).peak_megabytes
        )
