"""The mean IoU and depth order of scene parsing on `rooms`, with baselines and ablations."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import cv2
import numpy as np

import coseg
from benchmarks.datasets.layout import (
    get_mask_path,
    list_paths,
    read_ground_truth,
)
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compare_depth_order,
    compute_mean_iou,
)
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from coseg.core.constants import UNLABELED, SceneStep
from coseg.core.executor import create_executor
from coseg.core.types import Array
from coseg.io.images import Photo
from coseg.io.masks import read_id_map
from coseg.scenes.features import SceneFeatureExtractor
from coseg.scenes.model import SceneModel

_FEW_IMAGE_COUNT = 10
_ABLATIONS: dict[str, dict[str, Any]] = {
    "Defaults": {},
    **{f"`--without {step}`": {"without": [step]} for step in get_args(SceneStep)},
    **{f"`--start {start}`": {"start": start} for start in ("mean-shift", "graph")},
}

ACCURACY = define_table(
    "Mean IoU",
    "13 classes and 128 test images, with the indoor grammar. IoU is computed per class over all pixels, "
    "and averaged. The baseline is logistic regression on the same features.",
    "Training images",
    *define_columns("score", "coseg", "Logistic regression"),
)
DEPTH_ORDER = define_table(
    "Depth order",
    "The pairs of true connected regions, other than wall, floor and ceiling, whose median predicted "
    "depths are in the correct order. A pair counts if each region covers 1% of the image and their true "
    "depths differ by 10%. The baselines assume that the region lower in the image is nearer.",
    "Test images",
    Column("Pairs", "count"),
    *(Column(name, "%", 1) for name in ("coseg", "By median row", "By lowest row")),
)
ABLATIONS = define_table(
    "Ablations",
    "Mean IoU on every second test image, with one option changed.",
    "Option",
    *define_columns("score", "270 training images", "10 training images", "270, `--no-deep`"),
)


def list_split(context: Context, split: str) -> list[Path]:
    return context.apply_limit(list_paths(context.data_directory / "rooms" / split / "images"))


def train_model(context: Context, paths: Sequence[Path], deep: bool = True) -> SceneModel:
    classes = context.data_directory / "rooms/classes.txt"
    return coseg.scene.train(
        paths, list(map(get_mask_path, paths)), classes=classes, grammar="indoor", deep=deep
    ).model


def _score_model(model: SceneModel, paths: Sequence[Path], output_directory: Path, **options: Any) -> float:
    results = coseg.scene.parse(model, paths, output_directory, **options).photos
    return compute_mean_iou((result.segmentation.mask for result in results), map(read_ground_truth, paths))


def _score_regression(train_paths: Sequence[Path], test_paths: Sequence[Path]) -> float:
    from sklearn.linear_model import LogisticRegression

    extractor, stride = SceneFeatureExtractor(None), 1 + len(train_paths) // 60

    def compute_grid(path: Path) -> Array:
        """Return the inputs of coseg's classification head for each patch, except its row coordinate."""
        features = extractor(Photo(path))
        return features.to_matrix()[:, :-1].reshape(*features.fine.shape[:2], -1)

    def sample_patches(path: Path) -> tuple[Array, Array]:
        grid = compute_grid(path)
        labels = cv2.resize(read_ground_truth(path), grid.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        indices = np.flatnonzero((labels > 0) & (labels < UNLABELED))[::stride]
        return grid.reshape(labels.size, -1)[indices].astype(np.float32), labels.ravel()[indices]

    def predict_mask(path: Path) -> Array:
        logits = compute_grid(path) @ classifier.coef_.T + classifier.intercept_
        return classifier.classes_[cv2.resize(logits, Photo(path).size).argmax(axis=-1)]

    with create_executor() as executor:
        features, labels = map(np.concatenate, zip(*executor.map(sample_patches, train_paths), strict=True))
        classifier = LogisticRegression(alpha=0.1, max_iter=300).fit(features, labels)
        return compute_mean_iou(executor.map(predict_mask, test_paths), map(read_ground_truth, test_paths))


def _score_depth_order(model: SceneModel, paths: Sequence[Path], output_directory: Path) -> Iterator[Row]:
    ignored_ids = [model.names.index(name) + 1 for name in ("wall", "floor", "ceiling")]
    comparisons = [
        compare_depth_order(
            read_ground_truth(path),
            read_ground_truth(path, "depth"),
            read_id_map(output_directory / "depth" / f"{path.stem}.png"),
            ignored_ids,
        )
        for path in paths
    ]
    for label, start in (("All", 0), ("Second half", len(paths) // 2)):
        is_correct = np.concatenate(comparisons[start:])
        yield DEPTH_ORDER.create_row(label, len(is_correct), *100 * is_correct.mean(axis=0))


def run_benchmark(context: Context) -> Iterator[Row]:
    train_paths, test_paths = list_split(context, "train"), list_split(context, "test")
    few_paths = train_paths[:: max(1, len(train_paths) // _FEW_IMAGE_COUNT)][:_FEW_IMAGE_COUNT]
    models = []
    for paths in (train_paths, few_paths):
        models.append(model := train_model(context, paths))
        iou = _score_model(model, test_paths, output_directory := context.create_directory())
        yield ACCURACY.create_row(str(len(paths)), iou, _score_regression(paths, test_paths))
        if paths is train_paths:
            yield from _score_depth_order(model, test_paths, output_directory)
    models.append(train_model(context, train_paths, deep=False))
    shared_directory = context.create_directory()  # Every ablation reuses the features that are cached here.
    for label, options in _ABLATIONS.items():
        yield ABLATIONS.create_row(
            label, *(_score_model(model, test_paths[::2], shared_directory, **options) for model in models)
        )
