"""The time of a COCO export compared with supervision, and the fidelity of YOLO polygons."""

import math
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import ClassVar

import cv2
import numpy as np

import coseg
from benchmarks.datasets.layout import (
    list_paths,
    read_ground_truth,
)
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compute_iou,
)
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from benchmarks.harness.timing import measure_process
from coseg.core.constants import UNLABELED
from coseg.discovery.method import Description
from coseg.io.images import Photo

_READERS_ENVIRONMENT = Path(os.environ.get("COSEG_READERS", Path(__file__).parents[2] / ".venv-readers"))
_BASELINE_SCRIPT = Path(__file__).parents[1] / "harness" / "export_baseline.py"
_IMAGE_COUNT = 1000
_REPEAT_COUNT = 3

TIMES = define_table(
    "COCO export",
    "Whole processes, the fastest of 3. The project has 1,000 images from `pedestrians`, iCoseg and PASCAL "
    "with their true masks; an instance is a person or a connected region. The baseline is supervision "
    "0.34.4, which reads the same instance maps and calls `as_coco`. It runs in the readers' environment "
    "that `.ci/run` creates.",
    "Content",
    *define_columns("s", "coseg", "supervision"),
    Column("Speedup", "ratio"),
)
POLYGONS = define_table(
    "YOLO polygons",
    "The IoU of each filled polygon of that project with its mask.",
    Column("Instances", "count"),
    Column("Mean IoU", "score", 4),
    Column("Minimum IoU", "score", 4),
)


class _GroundTruthMethod:
    """Returns each image's true mask, so that the benchmark does not depend on a method's accuracy."""

    cache_key = "true masks"
    sample_size = 1
    class_count = 1
    feature_weights: ClassVar[Mapping[str, float]] = {}

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths_by_hash = {Photo(path).compute_file_hash(): path for path in paths}

    def describe(self, photo: Photo) -> Description:
        return {}

    def learn(self, sample: Sequence[Description]) -> _GroundTruthMethod:
        return self

    def segment(self, photo: Photo, description: Description) -> coseg.Segmentation:
        path = self._paths_by_hash[photo.compute_file_hash()]
        ids = read_ground_truth(path) % UNLABELED
        if "pedestrians" not in path.parts:
            ids = cv2.connectedComponents(ids)[1]
        return coseg.Segmentation.from_regions(ids, [1] * ids.max(), [1.0] * ids.max(), 1.0)


def _score_yolo_polygons(run: coseg.Run, output_directory: Path, destination: Path) -> Row:
    coseg.export(output_directory, destination, "yolo", val=0)
    ious = []
    for result in run.photos:
        lines = (destination / "labels/train" / result.name).with_suffix(".txt").read_text().splitlines()
        ids = result.instance_map
        for line, instance in zip(lines, result.instances, strict=True):
            polygon = np.rint(np.array(line.split()[1:], float).reshape(-1, 2) * result.size).astype(np.int32)
            ious.append(
                compute_iou(ids == instance.id, cv2.fillPoly(np.zeros(ids.shape, np.uint8), [polygon], 1))
            )
    return POLYGONS.create_row(len(ious), fmean(ious), min(ious))


def run_benchmark(context: Context) -> Iterator[Row]:
    groups = [
        group for dataset in ("pedestrians", "icoseg", "pascal") for group in context.list_all_groups(dataset)
    ]
    paths = context.apply_limit([path for group in groups for path in list_paths(group)][:_IMAGE_COUNT])
    image_directory, output_directory = context.create_directory(), context.create_directory()
    for index, path in enumerate(paths):
        shutil.copyfile(path, image_directory / f"{index:04}.jpg")
    run = coseg.run(image_directory, output_directory, method=_GroundTruthMethod(paths))

    def time_export(command: Sequence[object], name: str) -> float:
        return min(
            measure_process([*command, context.create_directory() / name]).seconds
            for _ in range(_REPEAT_COUNT)
        )

    python = _READERS_ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    baseline_command = [python, _BASELINE_SCRIPT, image_directory, output_directory / "instances"]
    command = [sys.executable, "-m", "coseg", "export", output_directory, "--format", "coco", "--quiet"]
    for label, name, flags in (
        ("Annotations", "annotations.json", []),
        ("Annotations as polygons", "annotations.json", ["--polygons"]),
        ("Annotations and images", "dataset", []),
    ):
        seconds = time_export([*command, *flags, "-o"], name)
        baseline = time_export(baseline_command, name) if python.exists() and not flags else math.nan
        yield TIMES.create_row(label, seconds, baseline, baseline / seconds)
    yield _score_yolo_polygons(run, output_directory, context.create_directory())
