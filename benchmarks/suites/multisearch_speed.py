"""The time of `multisearch`, from the paper's 10 images of 300 x 200 to 1,000 images."""

import itertools
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np
from PIL import Image

import coseg
from benchmarks.datasets.layout import (
    ImageWithMask,
    get_mask_directory,
    read_group,
    write_group,
)
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_table
from benchmarks.harness.timing import measure_command

_SIZE = (300, 200)

TIMES = define_table(
    "Time",
    "Whole processes with `--classes auto`, on distinct 300 x 200 crops of iCoseg's cheetah group. For 10 "
    "images, the median of 5.",
    "Images",
    "Proposals",
    Column("Time", "s", 1),
    Column("IoU", "score"),
)


def _generate_crops(sources: Sequence[ImageWithMask], count: int) -> Iterator[ImageWithMask]:
    rng = np.random.default_rng(0)
    for image, mask in itertools.islice(itertools.cycle(sources), count):
        width, height = image.size
        left, top, right, bottom = rng.uniform(0, 0.08, 4) * (width, height, width, height)
        box = (left, top, width - right, height - bottom)
        yield image.resize(_SIZE, box=box), mask.resize(_SIZE, Image.Resampling.NEAREST, box)


def run_benchmark(context: Context) -> Iterator[Row]:
    sources = read_group(context.get_group("icoseg", "cheetah"))
    workloads = [(10, "classical", 5), (10, "deep", 5), (100, "classical", 1), (1000, "classical", 1)]
    for image_count, proposals, repeat_count in context.apply_limit(workloads):
        group = write_group(context.create_directory(), _generate_crops(sources, image_count), quality=95)
        arguments = "run", group, "--method", "multisearch", "--proposals", proposals, "--quiet", "-o"
        output_directories = [context.create_directory() for _ in range(repeat_count)]
        # The median excludes compilation in the first process.
        seconds = median(measure_command(*arguments, directory).seconds for directory in output_directories)
        iou = coseg.score(output_directories[0], get_mask_directory(group)).j
        yield TIMES.create_row(f"{image_count:,}", f"`{proposals}`", seconds, iou)
