"""Record the masks of every task on real groups, and compare a later commit with them.

    python -m benchmarks.regression record DATA DIRECTORY [PATTERN ...]
    python -m benchmarks.regression compare DATA DIRECTORY [PATTERN ...]

Only the public API is used, so the same file runs on any commit. Each PATTERN is a glob of case names.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import coseg

MAX_IOU_LOSS = 0.003
_UNLABELED = 255
_CUT_METHODS = (
    *("auto", "mlrw", "slrw", "random-walker", "grf", "llgc"),
    *("spline", "local-spline", "graph-cut", "gmmrf", "geodesic"),
)

type Predictions = dict[Path, coseg.Segmentation]
"""Maps the path of each ground truth mask to the prediction for its image."""
type Case = Callable[[Path, Path], Predictions]
"""Takes the data directory and an empty scratch directory."""


def _read_mask(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image)


def _select_images(data: Path, group: str, count: int) -> tuple[list[Path], Path]:
    """Return `count` evenly spaced images of the group `SET/GROUP`, and the directory of its masks."""
    dataset, name = group.split("/")
    paths = sorted((data / dataset / "images" / name).iterdir())
    indices = np.unique(np.linspace(0, len(paths) - 1, count).astype(int))
    return [paths[index] for index in indices], data / dataset / "masks" / name


def _collect_predictions(results: Any, mask_directory: Path) -> Predictions:
    return {mask_directory / f"{Path(result.name).stem}.png": result.segmentation for result in results}


def _run_group(
    group: str, count: int, data: Path, scratch: Path, example_count: int = 0, **options: Any
) -> Predictions:
    images, mask_directory = _select_images(data, group, count)
    for image in images[:example_count]:
        shutil.copy(mask_directory / f"{image.stem}.png", scratch)
    run = coseg.run(images, examples=scratch if example_count else None, **options)
    return _collect_predictions(run.photos, mask_directory)


def _apply_corrections(group: str, count: int, data: Path, scratch: Path, **options: Any) -> Predictions:
    images, mask_directory = _select_images(data, group, count)
    project = coseg.Project.start(images, scratch / "out", **options)
    for result in project.photos(limit=2):
        mask = _read_mask(mask_directory / f"{Path(result.name).stem}.png") == 1
        project.save(result.id, mask.astype(np.uint8), {1: 1}, result.revision)
    project.apply()
    return _collect_predictions(project.each(), mask_directory)


def _cut_images(prompt: str, count: int, data: Path, _: Path, **options: Any) -> Predictions:
    root, predictions = data / "strokes", {}
    boxes = json.loads((root / "boxes.json").read_bytes())
    for image in sorted((root / "images").iterdir())[::4][:count]:
        mask_path = root / "masks" / f"{image.stem}.png"
        points = np.argwhere(_read_mask(mask_path) == 1)
        row, column = points[np.abs(points - points.mean(axis=0)).sum(axis=1).argmin()].tolist()
        prompts = {
            "scribbles": {"scribbles": root / "scribbles" / mask_path.name, "background": 2},
            "box": {"box": boxes[image.stem]},
            "trimap": {"trimap": root / "trimaps" / mask_path.name},
            "click": {"clicks": [(column, row)]},
        }
        predictions[mask_path] = coseg.cut(image, **prompts[prompt], **options)
    return predictions


def _segment_textures(method: str, data: Path, _: Path) -> Predictions:
    root, predictions = data / "prague", {}
    for image in sorted((root / "images").iterdir())[::3]:
        run = coseg.texture(image, samples=root / "samples" / image.stem, method=method)
        predictions |= _collect_predictions(run.photos, root / "masks")
    return predictions


def _parse_scenes(data: Path, _: Path, deep: bool, starts: tuple[str, ...]) -> Predictions:
    root, predictions = data / "rooms", {}
    images = sorted((root / "train" / "images").iterdir())[:: 270 // (8 if deep else 20)]
    masks = [root / "train" / "masks" / f"{image.stem}.png" for image in images]
    training = coseg.scene.train(images, masks, classes=root / "classes.txt", grammar="indoor", deep=deep)
    for index, start in enumerate(starts):
        parsing = coseg.scene.parse(
            training.model, sorted((root / "test" / "images").iterdir())[index::16], start=start
        )
        predictions |= _collect_predictions(parsing.photos, root / "test" / "masks")
    return predictions


def list_cases() -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for group in (
        *(
            "icoseg/ferrari",
            "icoseg/liverpool",
            "icoseg/airshows",
            "msrc/cow",
            "pascal/chair",
            "pascal/plant",
        ),
        *("pedestrians/fudan", "scans/head"),
    ):
        cases[f"consensus/{group}"] = partial(_run_group, group, 14)
    for group, count in (
        ("mixed/farm", 30),
        ("mixed/riders", 20),
        ("carvana/suv", 6),
        ("dense/soybeans", 3),
        ("sparse/aerial-ship", 6),
    ):
        cases[f"consensus/{group}"] = partial(_run_group, group, count)
    cases["consensus/fast"] = partial(_run_group, "icoseg/red-sox", 14, quality="fast")
    cases["consensus/best"] = partial(_run_group, "pascal/dog", 8, quality="best")
    cases["consensus/each"] = partial(_run_group, "pascal/bottle", 8, each=True)
    cases["consensus/examples"] = partial(_run_group, "pascal/bicycle", 12, example_count=2)
    cases["consensus/apply"] = partial(_apply_corrections, "icoseg/women-soccer", 12)
    cases["consensus/apply-each"] = partial(_apply_corrections, "pascal/monitor", 8, each=True)
    for source, count in ("classical", 8), ("deep", 12), ("sam", 5):
        cases[f"multisearch/{source}"] = partial(
            _run_group, "icoseg/kite", count, method="multisearch", proposals=source
        )
    cases["multisearch/msrc"] = partial(_run_group, "msrc/sheep", 12, method="multisearch")
    for group in ("mixed/farm", "mixed/riders"):
        cases[f"miml/{group}"] = partial(_run_group, group, 24, method="miml")
    for method in _CUT_METHODS:
        cases[f"cut/{method}"] = partial(
            _cut_images, "scribbles", 8 if method == "auto" else 3, method=method
        )
    for prompt in ("box", "trimap", "click"):
        cases[f"cut/auto-{prompt}"] = partial(_cut_images, prompt, 6)
    for prompt in ("box", "click"):
        cases[f"cut/best-{prompt}"] = partial(_cut_images, prompt, 4, quality="best")
    cases["cut/gmmrf-box"] = partial(_cut_images, "box", 6, method="gmmrf")
    for method in ("auto", "texton"):
        cases[f"texture/{method}"] = partial(_segment_textures, method)
    cases["scene/deep"] = partial(_parse_scenes, deep=True, starts=("kmeans",))
    cases["scene/plain"] = partial(_parse_scenes, deep=False, starts=("kmeans", "mean-shift", "graph"))
    return cases


def compute_mean_iou(predictions: Predictions, is_semantic: bool) -> float:
    """Return the mean over images of the foreground IoU, or with `is_semantic` of each true class's IoU."""
    ious = []
    for path, segmentation in predictions.items():
        truth = _read_mask(path)
        predicted, truth = segmentation.mask[truth != _UNLABELED], truth[truth != _UNLABELED]
        class_ids = np.unique(truth[truth > 0])
        pairs = (
            [(predicted == class_id, truth == class_id) for class_id in class_ids]
            if is_semantic
            else [(predicted > 0, truth > 0)]
        )
        ious.append(np.mean([(a & b).sum() / (a | b).sum() if (a | b).any() else 1 for a, b in pairs]))
    return float(np.mean(ious))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("data", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    arguments, has_failed = parser.parse_args(), False
    for name, case in list_cases().items():
        if not any(fnmatch(name, pattern) for pattern in arguments.patterns):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            predictions = case(arguments.data, Path(scratch))
        iou = compute_mean_iou(predictions, is_semantic=name.startswith(("texture", "scene")))
        images = {
            path.stem: [result.revision, round(result.confidence, 4)] for path, result in predictions.items()
        }
        path = arguments.directory / f"{name.replace('/', '-')}.json"
        if arguments.action == "record":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"iou": iou, "images": images}))
            print(f"{name}: IoU {iou:.4f}", flush=True)
            continue
        recorded = json.loads(path.read_bytes())
        mask_count, confidence_count = (
            sum(values[index] != recorded["images"][stem][index] for stem, values in images.items())
            for index in (0, 1)
        )
        has_failed |= recorded["iou"] - iou > MAX_IOU_LOSS
        difference = (
            f"{mask_count} masks and {confidence_count} confidences of {len(images)} differ, "
            f"IoU {recorded['iou']:.4f} -> {iou:.4f}"
        )
        print(f"{name}: {difference if mask_count or confidence_count else 'identical'}", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
