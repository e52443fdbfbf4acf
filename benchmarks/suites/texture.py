"""The accuracy of `texture` on the Prague mosaics and on animals."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import get_args

import cv2
import numpy as np
from skimage.feature import multiscale_basic_features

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
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from coseg.core.box import Box
from coseg.core.constants import UNLABELED, TextureMethod
from coseg.core.types import Array, Mask
from coseg.features.deep import DeepFeatures
from coseg.io.images import Photo
from coseg.networks.dinov2 import PATCH_SIDE
from coseg.solvers.ridge import fit_ridge

_TABBY_CAT_INDICES = (4, 5, 10, 12, 18, 19, 20, 21, 22, 24)
_SAMPLE_SIDES = (100, 64, 48, 32)
_MAX_FOREST_PIXELS = 500_000

MOSAICS = define_table(
    "Pixel accuracy on the Prague mosaics",
    "Ten mosaics. The baselines are scikit-learn's random forest on scikit-image's multiscale features, "
    "and ridge regression on DINOv2's last block.",
    "Samples",
    *define_columns("score", "`auto`", "`texton`", "Random forest", "Ridge on DINOv2"),
)
ANIMALS = define_table(
    "IoU on grayscale animals",
    "Each image has one sample per class: squares of 32 to 100 pixels, at the points deepest inside and "
    "outside its true mask.",
    "Animals",
    Column("Images", "count"),
    *define_columns("score", "`auto`", "`texton`", "Random forest"),
)


def _read_grayscale(path: Path) -> Array:
    return cv2.cvtColor(Photo(path).pixels(), cv2.COLOR_RGB2GRAY)


def read_mosaic(path: Path, sample_side: int | None = None) -> tuple[Array, list[Array], Array]:
    """Return the mosaic, its samples (center-cropped to `sample_side`, if given) and its ground truth."""
    samples = list(map(_read_grayscale, list_paths(path.parents[1] / "samples" / path.stem)))
    if sample_side:
        corners = [(np.array(sample.shape) - sample_side) // 2 for sample in samples]
        samples = [
            sample[top : top + sample_side, left : left + sample_side]
            for sample, (top, left) in zip(samples, corners, strict=True)
        ]
    return _read_grayscale(path), samples, read_ground_truth(path)


def predict_with_coseg(method: TextureMethod, gray: Array, samples: Sequence[Array]) -> Array:
    return coseg.texture(gray, samples=samples, method=method).photos[0].segmentation.mask


def predict_with_forest(gray: Array, samples: Sequence[Array]) -> Array:
    """Return class ids from 1, by scikit-image's trainable segmentation as its gallery configures it."""
    from sklearn.ensemble import RandomForestClassifier

    def compute_features(image: Array) -> Array:
        return multiscale_basic_features(image, sigma_min=1, sigma_max=16).reshape(image.size, -1)

    stride = sum(sample.size for sample in samples) // _MAX_FOREST_PIXELS + 1
    features = [compute_features(sample)[::stride].copy() for sample in samples]
    labels = np.repeat(np.arange(1, len(samples) + 1), list(map(len, features)))
    forest = RandomForestClassifier(50, max_depth=10, max_samples=0.05, random_state=0)
    return forest.fit(np.concatenate(features), labels).predict(compute_features(gray)).reshape(gray.shape)


def _predict_with_ridge(backbone: DeepFeatures, gray: Array, samples: Sequence[Array]) -> Array:
    *sample_grids, grid = (
        backbone(Photo(image), patch_count=image.size // PATCH_SIDE**2).features for image in (*samples, gray)
    )
    features = [sample_grid.reshape(-1, grid.shape[2]) for sample_grid in sample_grids]
    targets = np.eye(len(samples)).repeat(list(map(len, features)), axis=0)
    coefficients, intercepts = fit_ridge(np.concatenate(features), targets, np.ones(len(targets)), 1e-3)
    return cv2.resize(grid @ coefficients + intercepts, gray.shape[::-1]).argmax(axis=2) + 1


def _find_inscribed_square(region: Mask) -> Box | None:
    """Return the largest of `_SAMPLE_SIDES` that fits around the deepest point of `region`."""
    distance = compute_interior_distance(region, cv2.DIST_C, 3)
    y, x = divmod(int(distance.argmax()), distance.shape[1])
    side = next((side for side in _SAMPLE_SIDES if side < 2 * distance.max()), None)
    return Box(x - side // 2, y - side // 2, side, side) if side else None


def _score_animals(label: str, paths: Iterable[Path]) -> Row:
    ious = []
    for path in paths:
        gray, ground_truth = _read_grayscale(path), read_ground_truth(path)
        regions = (ground_truth > 0) & (ground_truth != UNLABELED), ground_truth == 0
        boxes = [box for region in regions if (box := _find_inscribed_square(region))]
        if len(boxes) == len(regions):
            masks = [
                coseg.texture(gray, boxes=boxes, method=method).photos[0].segmentation.mask
                for method in get_args(TextureMethod)
            ]
            masks.append(predict_with_forest(gray, [gray[box.slices] for box in boxes]))
            ious.append([compute_iou(mask == 1, ground_truth) for mask in masks])
    return ANIMALS.create_row(label, len(ious), *np.mean(ious, axis=0))


def run_benchmark(context: Context) -> Iterator[Row]:
    predictors: list[Callable[[Array, Sequence[Array]], Array]] = [
        partial(predict_with_coseg, method) for method in get_args(TextureMethod)
    ]
    predictors += [predict_with_forest, partial(_predict_with_ridge, DeepFeatures())]
    paths = context.apply_limit(list_paths(context.data_directory / "prague/images"))
    for sample_side, label in ((None, "Whole"), (128, "The central 128 x 128 pixels")):
        mosaics = [read_mosaic(path, sample_side) for path in paths]
        yield MOSAICS.create_row(
            label,
            *(
                fmean(
                    (predict(gray, samples) == ground_truth).mean() for gray, samples, ground_truth in mosaics
                )
                for predict in predictors
            ),
        )
    yield _score_animals("Cheetahs", context.apply_limit(list_paths(context.get_group("icoseg", "cheetah"))))
    cats = [context.get_group("msrc", "cat") / f"15_{index}_s.jpg" for index in _TABBY_CAT_INDICES]
    yield _score_animals("Tabby cats", context.apply_limit(cats))
