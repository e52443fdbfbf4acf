"""The accuracy of the alpha channel of exported cutouts."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import coseg
from benchmarks.datasets.layout import (
    get_mask_path,
    list_paths,
    read_ground_truth,
)
from benchmarks.harness.context import Context
from benchmarks.harness.examples import copy_example_masks
from benchmarks.harness.metrics import (
    compute_alpha_error,
    compute_boundary_f,
    compute_iou,
)
from benchmarks.harness.tables import Column, Row, define_columns, define_table

ACCURACY = define_table(
    "Mattes",
    "14 unrelated objects with hair and fur, run with `--each` and exported as `cutout`. The rows with "
    "true masks give every mask as an example, which isolates the matting. The alpha error is the median "
    "over images; the other columns are means.",
    "Masks",
    Column("Alpha error of the cutout", "score", 4),
    Column("Alpha error of the binary mask", "score", 4),
    *define_columns("score", "IoU", "Boundary F"),
)


def _score_cutouts(context: Context, label: str, images: Sequence[Path], **options: Any) -> Row:
    output_directory, destination = context.create_directory(), context.create_directory() / "cutouts"
    run = coseg.run(images, output_directory, **options)
    coseg.export(output_directory, destination, "cutout")
    alpha_errors, mask_scores = [], []
    for path, result in zip(images, run.photos, strict=True):
        foreground, ground_truth = result.segmentation.mask > 0, read_ground_truth(path)
        binary_alpha, cutout_path = foreground * np.uint8(255), destination / f"{path.stem}.png"
        alpha = np.asarray(Image.open(cutout_path).getchannel("A")) if foreground.any() else binary_alpha
        true_alpha = np.asarray(Image.open(get_mask_path(path, "alpha")).convert("L"))
        alpha_errors.append([compute_alpha_error(matte, true_alpha) for matte in (alpha, binary_alpha)])
        mask_scores.append(
            [compute_iou(foreground, ground_truth), compute_boundary_f(foreground, ground_truth)]
        )
    return ACCURACY.create_row(label, *np.median(alpha_errors, axis=0), *np.mean(mask_scores, axis=0))


def run_benchmark(context: Context) -> Iterator[Row]:
    images = context.apply_limit(list_paths(context.get_group("mattes", "all")))
    yield _score_cutouts(context, "predicted", images, each=True)
    yield _score_cutouts(
        context, "true", images, examples=copy_example_masks(context.create_directory(), images)
    )
