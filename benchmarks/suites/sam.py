"""The accuracy of the 8-bit SAM 2 encoder, and the best possible selection among its proposals."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from benchmarks.datasets.layout import (
    list_paths,
    read_ground_truth,
)
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from coseg.core.constants import UNLABELED
from coseg.core.types import Array, Mask
from coseg.features.deep import DeepFeatures
from coseg.io.images import Photo, fit_size
from coseg.networks.sam2 import Prompt, Sam
from coseg.regions.proposals.sam import SamSource

DATASETS = ("icoseg", "pascal", "pedestrians")
PROPOSAL_SIDE = 320
_SAMPLE_SIZE = 40
_MIN_PREDICTED_IOU = 0.7

QUANTIZATION = define_table(
    "Quantization",
    "The agreement of masks from the 8-bit and the 32-bit encoder, where the predicted IoU exceeds 0.7.",
    Column("Mean IoU", "score"),
)
ORACLE = define_table(
    "Oracle selection of proposals",
    "The selection uses the ground truth, so it measures what the proposals contain and not what a run "
    "predicts. Each row is 40 evenly spaced images. A true region is a person in `pedestrians`, and an "
    "image's whole foreground elsewhere. The union is built greedily.",
    "Dataset",
    *define_columns("score", "IoU of the best mask", "IoU of the best union"),
    Column("Recall at IoU 0.5", "score", 2),
)


def sample_images(context: Context, dataset: str) -> list[Path]:
    paths = [path for group in context.list_all_groups(dataset) for path in list_paths(group)]
    return context.apply_limit(paths[index * len(paths) // _SAMPLE_SIZE] for index in range(_SAMPLE_SIZE))


def create_grid_prompts(rgb: Array) -> list[Prompt]:
    height, width = rgb.shape[:2]
    return [Prompt([(width * x, height * y)]) for x in (0.2, 0.4, 0.6, 0.8) for y in (0.4, 0.6)]


def _compute_ious(masks: Mask, target: Mask) -> Array:
    """Return the IoU of each flat mask with `target`, vectorized for the greedy search."""
    return (masks & target).sum(axis=-1) / np.maximum((masks | target).sum(axis=-1), 1)


def _compute_best_union_iou(masks: Mask, target: Mask) -> float:
    union, best_iou = np.zeros_like(target), 0.0
    while (ious := _compute_ious(masks | union, target)).max(initial=0) > best_iou:
        union, best_iou = union | masks[ious.argmax()], ious.max()
    return best_iou


def _score_quantization(paths: Sequence[Path]) -> Row:
    models, ious = (Sam(exact=True), Sam()), []
    for path in paths:
        rgb = Photo(path).pixels()
        (logits, predicted_ious), (quantized_logits, _) = (
            sam.decode(sam.encode(rgb), create_grid_prompts(rgb)) for sam in models
        )
        is_confident = predicted_ious > _MIN_PREDICTED_IOU
        for mask, quantized_mask in zip(
            logits[is_confident] > 0, quantized_logits[is_confident] > 0, strict=True
        ):
            ious.append(_compute_ious(quantized_mask.ravel(), mask.ravel()))
    return QUANTIZATION.create_row(fmean(ious))


def run_benchmark(context: Context) -> Iterator[Row]:
    yield _score_quantization(sample_images(context, "pascal")[:8])
    backbone, source = DeepFeatures(), SamSource()
    for dataset in DATASETS:
        region_ious, union_ious = [], []
        for path in sample_images(context, dataset):
            image = Photo(path)
            size = fit_size(image.size, PROPOSAL_SIDE)
            ground_truth = cv2.resize(read_ground_truth(path), size, interpolation=cv2.INTER_NEAREST_EXACT)
            is_scored = ground_truth != UNLABELED
            masks = source.propose(image, image.pixels(size), backbone(image)).masks[:, is_scored]
            ids = ground_truth[is_scored]
            region_ious += [
                _compute_ious(masks, ids == true_id).max(initial=0) for true_id in np.unique(ids[ids > 0])
            ]
            union_ious.append(_compute_best_union_iou(masks, ids > 0))
        yield ORACLE.create_row(
            dataset, fmean(region_ious), fmean(union_ious), fmean(iou > 0.5 for iou in region_ious)
        )
