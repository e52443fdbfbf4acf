"""The time and memory of `texture` on a small mosaic and on large ones."""

from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import get_args

import numpy as np
from PIL import Image

import coseg
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from benchmarks.harness.timing import measure_command, time_call
from benchmarks.suites.texture import predict_with_coseg, predict_with_forest, read_mosaic
from coseg.core.constants import TextureMethod
from coseg.io.masks import read_id_map

SMALL_IMAGE = define_table(
    "Time on a small mosaic",
    "Training on five 100 x 100 samples and labeling 400 x 400 pixels, in a warm process: the median of 3.",
    *define_columns("s", "`texton`", "Random forest"),
)
LARGE_IMAGES = define_table(
    "Large mosaics",
    "Whole processes with a trained model, on mirrored copies of the mosaic of 12 textures.",
    "Method",
    "Megapixels",
    Column("Time", "s", 1),
    Column("Peak memory", "MB"),
    Column("Pixel accuracy", "score"),
)


def run_benchmark(context: Context) -> Iterator[Row]:
    gray, samples, _ = read_mosaic(context.data_directory / "prague/images/tm03.png", 100)
    yield SMALL_IMAGE.create_row(
        *(
            median(time_call(predict, gray[56:456, 56:456], samples).seconds for _ in range(3))
            for predict in (partial(predict_with_coseg, "texton"), partial(predict_with_forest))
        )
    )
    directory = context.create_directory()
    image_path, model_path, mask_path = (directory / name for name in ("large.tif", "model.npz", "mask.png"))
    gray, samples, ground_truth = read_mosaic(context.data_directory / "prague/images/tm10.png")
    for method in get_args(TextureMethod):
        coseg.texture(gray, samples=samples, method=method, save_model=model_path)
        for side in context.apply_limit((2500, 5000)):
            large_gray, expected = (
                np.pad(array, (0, side - len(array)), "symmetric") for array in (gray, ground_truth)
            )
            Image.fromarray(large_gray).save(image_path)
            usage = measure_command("texture", image_path, "-q", "--model", model_path, "-o", mask_path)
            accuracy = (read_id_map(mask_path) == expected).mean()
            yield LARGE_IMAGES.create_row(
                f"`{method}`", f"{side**2 / 1e6:g}", usage.seconds, usage.peak_megabytes, accuracy
            )
