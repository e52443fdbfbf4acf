"""The scene parsing paper's still life experiment, and the IoU of object parts."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import coseg
from benchmarks.datasets.layout import (
    list_paths,
    read_ground_truth,
)
from benchmarks.datasets.rendered import ROOM_CLASSES, STILL_LIFE_CLASSES, render_room, render_still_life
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compute_class_ious,
    compute_mean_iou,
)
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from coseg.core.constants import UNLABELED, SceneStep
from coseg.core.types import Array

_NYU_IDS = {
    "wall": 1,
    "floor": 2,
    "ceiling": 22,
    "door": 8,
    "window": 9,
    "carpet": 20,
    "table": 7,
    "chair": 5,
}

STILL_LIFE = define_table(
    "Still life",
    "The journal paper's experiment: the mean IoU on 20 rendered still lifes with its 7 classes. The model "
    "is trained on one other image without deep features, and starts from 7 clusters.",
    "k-means",
    *define_columns("score", "k fixed at 7", "With split and merge"),
)
PARTS = define_table(
    "Parts",
    "The rendered rooms are easy. `masks40` has 90 training images and 64 test images, and its `carpet` is "
    "NYU's floor mat.",
    "Dataset",
    "Class",
    Column("IoU", "score", 2),
)


def _list_masks(run: coseg.Run) -> list[Array]:
    return [result.segmentation.mask for result in run.photos]


def _score_still_lifes(context: Context) -> Iterator[Row]:
    example, scenes = render_still_life(0), context.apply_limit(map(render_still_life, range(1, 21)))
    model = coseg.scene.train(example.rgb, example.mask, classes=STILL_LIFE_CLASSES, deep=False).model

    def score_without(*steps: SceneStep) -> float:
        run = coseg.scene.parse(model, [scene.rgb for scene in scenes], clusters=7, without=steps)
        return compute_mean_iou(_list_masks(run), [scene.mask for scene in scenes])

    yield STILL_LIFE.create_row("Plain", score_without("guidance", "split-merge"), score_without("guidance"))
    yield STILL_LIFE.create_row("Guided", score_without("split-merge"), score_without())


def _score_parts(
    dataset: str,
    classes: Sequence[str],
    parts: Sequence[str],
    train_pairs: Sequence[Any],
    test_pairs: Sequence[Any],
) -> Iterator[Row]:
    """Each of `train_pairs` and `test_pairs` starts with an image and its mask."""
    images, masks, *_ = zip(*train_pairs, strict=True)
    model = coseg.scene.train(images, masks, classes=classes, grammar="indoor").model
    images, masks, *_ = zip(*test_pairs, strict=True)
    ious = compute_class_ious(_list_masks(coseg.scene.parse(model, images)), masks)
    for part in parts:
        yield PARTS.create_row(dataset, part, ious.get(classes.index(part) + 1))


def run_benchmark(context: Context) -> Iterator[Row]:
    yield from _score_still_lifes(context)
    parts = ("table top", "table legs", "chair top", "chair legs")
    test_rooms = context.apply_limit(map(render_room, range(20, 30)))
    yield from _score_parts(
        "Rendered rooms", ROOM_CLASSES, parts, list(map(render_room, range(6))), test_rooms
    )

    classes = [*_NYU_IDS, "objects"]
    lookup = np.full(256, len(classes), np.uint8)
    lookup[[0, UNLABELED, *_NYU_IDS.values()]] = 0, UNLABELED, *range(1, len(classes))

    def load_pairs(split: str, stride: int) -> list[tuple[Path, Array]]:
        paths = context.apply_limit(list_paths(context.data_directory / "rooms" / split / "images")[::stride])
        return [(path, lookup[read_ground_truth(path, "masks40")]) for path in paths]

    yield from _score_parts(
        "`masks40`", classes, ("door", "window", "carpet"), load_pairs("train", 3), load_pairs("test", 2)
    )
