"""Time and memory from 100 to 10,000 images. `--limit N` selects the first N sizes."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import coseg
from benchmarks.datasets import composed
from benchmarks.datasets.layout import (
    list_paths,
    read_group,
)
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from benchmarks.harness.timing import ProcessUsage, measure_command

_IMAGE_COUNTS = (100, 1_000, 10_000)
_INCREMENTAL_IMAGE_COUNT = 1_000
_ADDED_IMAGE_COUNT = 10
_MAX_SIDE = 256
_RARE_INTERVAL = 100

FIRST_RUNS = define_table(
    "First run",
    "Whole processes at `--quality fast`, on distinct 256-pixel crops of the images of iCoseg's three "
    "largest groups. One image in 100 is from the third group, the rare class. Ratios are relative to the "
    "previous row.",
    "Images",
    Column("Time", "CPU s", 1),
    Column("Time ratio", "ratio"),
    Column("Peak memory", "MB"),
    Column("Memory ratio", "ratio", 2),
    *define_columns("count", "Rare images", "In a separate class"),
    Column("Report", "MB", 1),
    Column("Database", "MB", 1),
)
REPEATED_RUNS = define_table(
    "Repeated run",
    "The same command on the existing output directory. Without added images, the median of 3 runs.",
    "Images",
    "Added images",
    Column("Time", "CPU s"),
    Column("Peak memory", "MB"),
)


def _generate_images(context: Context) -> Iterator[tuple[str, Image.Image]]:
    groups = sorted(context.list_all_groups("icoseg"), key=lambda group: -len(list_paths(group)))
    sources, rng = [read_group(group) for group in groups[:3]], np.random.default_rng(0)
    for index in itertools.count():
        is_rare = index % _RARE_INTERVAL == 0
        pairs = sources[2 if is_rare else index % 2]
        image, _ = composed.crop_randomly(pairs[rng.integers(len(pairs))], _MAX_SIDE, rng)
        yield f"{index:05}-{'rare' if is_rare else 'common'}.jpg", image


def _count_rare_images(output_directory: Path) -> tuple[int, int]:
    """Count the rare images, and those that share a class which occurs mostly in rare images."""
    rare_count, rare_classes, common_classes = 0, Counter[int](), Counter[int]()
    for result in coseg.Project(output_directory).photos():
        is_rare = "rare" in result.name
        rare_count += is_rare
        (rare_classes if is_rare else common_classes).update(
            {instance.class_id for instance in result.instances}
        )
    return rare_count, max(
        (count for class_id, count in rare_classes.items() if count > common_classes[class_id]), default=0
    )


def run_benchmark(context: Context) -> Iterator[Row]:
    image_directory, images, previous = context.create_directory(), _generate_images(context), None

    def extend_images(total_count: int) -> None:
        for name, image in itertools.islice(images, total_count - len(list_paths(image_directory))):
            image.save(image_directory / name, quality=90)

    def measure_run(output_directory: Path) -> ProcessUsage:
        return measure_command("run", image_directory, "-o", output_directory, "--quality", "fast")

    extend_images(_IMAGE_COUNTS[0])
    measure_run(context.create_directory())  # Excludes downloads and compilation.
    for count in context.apply_limit(_IMAGE_COUNTS):
        extend_images(count)
        usage = measure_run(output_directory := context.create_directory())
        _, time_ratio, memory_ratio = np.divide(usage, previous or math.nan)
        file_sizes = [
            (output_directory / name).stat().st_size / 1e6 for name in ("report.html", "coseg.sqlite")
        ]
        yield FIRST_RUNS.create_row(
            f"{count:,}",
            usage.cpu_seconds,
            time_ratio,
            usage.peak_megabytes,
            memory_ratio,
            *_count_rare_images(output_directory),
            *file_sizes,
        )
        previous = usage
        if count >= _INCREMENTAL_IMAGE_COUNT:
            _, cpu_seconds, megabytes = np.median([measure_run(output_directory) for _ in range(3)], axis=0)
            yield REPEATED_RUNS.create_row(f"{count:,}", "0", cpu_seconds, megabytes)
        if count == _INCREMENTAL_IMAGE_COUNT:
            extend_images(count + _ADDED_IMAGE_COUNT)
            usage = measure_run(output_directory)
            yield REPEATED_RUNS.create_row(
                f"{count:,}", str(_ADDED_IMAGE_COUNT), usage.cpu_seconds, usage.peak_megabytes
            )
