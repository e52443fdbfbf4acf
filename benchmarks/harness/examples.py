"""Gives a run some true masks, as examples or as corrections."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

import coseg
from benchmarks.datasets.layout import get_mask_path, list_paths, read_ground_truth
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import compute_iou
from coseg.core.constants import UNLABELED
from coseg.core.types import Array

EXAMPLE_COUNTS = (0, 1, 3)
EXAMPLES_METHOD = (
    "With N examples, the first N images by name are given with their masks, and the other images are scored."
)


def copy_example_masks(directory: Path, images: Sequence[Path]) -> Path:
    for path in images:
        shutil.copy(get_mask_path(path), directory)
    return directory


def write_coco_examples(directory: Path, images: Sequence[Path]) -> Path:
    """Write the true instances as one class. In a mask file, each instance id would be a separate class."""
    records, annotations = [], list[dict[str, object]]()
    for image_id, path in enumerate(images, 1):
        instances = read_ground_truth(path)
        height, width = instances.shape
        records.append({"id": image_id, "file_name": path.name, "width": width, "height": height})
        for instance_id in np.setdiff1d(instances, (0, UNLABELED)):
            rle = coco_mask.encode(np.asfortranarray(instances == instance_id, np.uint8))
            segmentation = {"size": rle["size"], "counts": rle["counts"].decode()}
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": 1,
                    "segmentation": segmentation,
                }
            )
    document = {"images": records, "annotations": annotations, "categories": [{"id": 1, "name": "object"}]}
    (directory / "examples.json").write_text(json.dumps(document))
    return directory / "examples.json"


def run_with_examples(
    context: Context, group: Path, example_counts: Iterable[int] = EXAMPLE_COUNTS, has_instances: bool = False
) -> Iterator[tuple[int, list[tuple[coseg.Segmentation, Array]]]]:
    """Yield each example count, with the prediction and the ground truth of each image that is no example."""
    images, output_directory = list_paths(group), context.create_directory()
    write_examples = write_coco_examples if has_instances else copy_example_masks
    for count in example_counts:
        examples = write_examples(context.create_directory(), images[:count]) if count else None
        run = coseg.run(group, output_directory, examples=examples)
        predictions = {result.name: result.segmentation for result in run.photos}
        yield count, [(predictions[path.name], read_ground_truth(path)) for path in images[count:]]
    shutil.rmtree(output_directory)


def _read_result_ground_truth(result: coseg.PhotoResult) -> Array:
    assert result.path
    return read_ground_truth(result.path)


def compute_project_ious(project: coseg.Project) -> dict[int, float]:
    """Return the IoU of class 1 for each image id."""
    return {
        result.id: compute_iou(result.segmentation.mask == 1, _read_result_ground_truth(result))
        for result in project.each()
    }


def save_true_masks(project: coseg.Project, image_ids: Iterable[int]) -> None:
    """Replace the masks of `image_ids` with their true masks, as class 1."""
    if not project.classes():
        project.add_class()
    for result in map(project.photo, image_ids):
        project.save(result.id, _read_result_ground_truth(result) == 1, {1: 1}, result.revision)


def apply_true_masks(project: coseg.Project, image_ids: Sequence[int]) -> tuple[list[float], list[float]]:
    """Correct `image_ids` and apply. Return the IoUs of the other images before and after."""
    ious_before = compute_project_ious(project)
    save_true_masks(project, image_ids)
    project.apply()
    ious_after = compute_project_ious(project)
    scored_ids = [image_id for image_id in ious_before if image_id not in image_ids]
    return [ious_before[image_id] for image_id in scored_ids], [
        ious_after[image_id] for image_id in scored_ids
    ]
