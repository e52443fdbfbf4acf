"""Scoring predicted masks against ground truth, per image and per group."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np

from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable
from coseg.evaluation.metrics import ConfusionMatrix
from coseg.evaluation.scores import ClassScore, GroupScore, InstanceCounts, PhotoScore, Scores
from coseg.io.directories import get_parent_name
from coseg.io.masks import MaskSource, read_mask
from coseg.io.pairing import (
    Masks,
    convert_to_mask_list,
    list_mask_files,
    pair_masks_by_name,
    pair_masks_by_position,
)

ClassSelection = int | Literal["all"] | None
_MAX_EMPTY_FRACTION = 0.01


@dataclass(frozen=True, eq=False)
class PredictedMask:
    """A predicted mask. One from a run also has an instance map, and the class id of each instance id."""

    mask: MaskSource
    instance_map: Path | None = None
    instance_classes: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _MaskPair:
    name: str
    ground_truth: MaskSource
    prediction: PredictedMask | None


def score_lists(predicted: Masks, ground_truth: Masks, class_id: ClassSelection, instances: bool) -> Scores:
    """Score masks that pair by position, as one group."""
    pairs = []
    masks = pair_masks_by_position(convert_to_mask_list(predicted), ground_truth, "prediction")
    for index, (predicted_mask, true_mask) in enumerate(masks):
        name = Path(true_mask).name if isinstance(true_mask, str | os.PathLike) else str(index)
        pairs.append(_MaskPair(name, true_mask, PredictedMask(predicted_mask)))
    return Scores((_score_group("", pairs, class_id, instances),), missing=(), unscored=())


def score_directory(
    predictions: Mapping[str, PredictedMask], directory: Path, class_id: ClassSelection, instances: bool
) -> Scores:
    """Score `predictions`, keyed by relative path, against the ground-truth masks in `directory`."""
    pairing = pair_masks_by_name(directory, dict.fromkeys(predictions), are_masks=True)
    _, true_names = list_mask_files(directory)
    if not pairing.mask_paths:
        message = (
            f"No predicted mask (such as {next(iter(predictions))}) has the name of a mask in {directory} "
            f"(such as {true_names[0]}). Subdirectories must match too."
        )
        raise InputError(escape_unprintable(message))
    predictions_by_path = {path: predictions[name] for name, path in pairing.mask_paths.items()}
    pairs = [
        _MaskPair(name, directory / name, predictions_by_path.get(directory / name)) for name in true_names
    ]
    groups = defaultdict(list)
    for pair in pairs:
        groups[get_parent_name(pair.name)].append(pair)
    return Scores(
        groups=tuple(_score_group(name, groups[name], class_id, instances) for name in sorted(groups)),
        missing=tuple(pair.name for pair in pairs if pair.prediction is None),
        unscored=tuple(name for name in predictions if name not in pairing.mask_paths),
    )


def _score_group(
    name: str, pairs: Sequence[_MaskPair], class_id: ClassSelection, instances: bool
) -> GroupScore:
    matrices = [_compare_masks(pair, pair.prediction.mask if pair.prediction else None) for pair in pairs]
    pooled = ConfusionMatrix.from_sum(matrices)
    predicted_ids = pooled.predicted_ids
    if class_id is None:
        # Without a run's instance maps, the ids in the predicted masks are instance ids.
        has_instance_maps = any(pair.prediction and pair.prediction.instance_map for pair in pairs)
        scores_all_ids = not has_instance_maps if instances else len(pooled.true_ids) > 1
        scored_ids = predicted_ids if scores_all_ids else predicted_ids[:1]
    else:
        scored_ids = predicted_ids if class_id == "all" else [int(class_id)]
    images = tuple(
        PhotoScore(pair.name, *matrix.compute_iou_and_error(scored_ids))
        for pair, matrix in zip(pairs, matrices, strict=True)
    )
    matches = {} if instances else pooled.match_classes()
    classes = tuple(ClassScore(true_id, *match) for true_id, match in matches.items())
    counts = [_count_instances(pair, scored_ids) for pair in pairs] if instances else None
    negatives = [matrix for matrix in matrices if not matrix.true_ids]
    return GroupScore(
        name=name,
        j=fmean(image.j for image in images),
        error=fmean(image.error for image in images),
        mean_iou=fmean(match.iou for match in classes) if classes else None,
        found_ids=tuple(predicted_ids),
        scored_ids=tuple(scored_ids),
        classes=classes,
        strays=len(negatives),
        empty_strays=sum(matrix.foreground_fraction < _MAX_EMPTY_FRACTION for matrix in negatives),
        instances=InstanceCounts.from_sum(counts) if counts else None,
        photos=images,
    )


def _count_instances(pair: _MaskPair, class_ids: Sequence[int]) -> InstanceCounts:
    prediction = pair.prediction
    matrix = _compare_masks(pair, (prediction.instance_map or prediction.mask) if prediction else None)
    classes = prediction.instance_classes if prediction else {}
    instance_ids = {
        instance_id
        for instance_id in matrix.predicted_ids
        if classes.get(instance_id, instance_id) in class_ids
    }
    return InstanceCounts(
        len(matrix.true_ids), len(instance_ids), matrix.count_matched_instances(instance_ids)
    )


def _compare_masks(pair: _MaskPair, predicted_mask: MaskSource | None) -> ConfusionMatrix:
    ground_truth = read_mask(pair.ground_truth)
    predicted = np.zeros_like(ground_truth) if predicted_mask is None else read_mask(predicted_mask)
    if predicted.shape != ground_truth.shape:
        predicted_size, true_size = (f"{ids.shape[1]} x {ids.shape[0]}" for ids in (predicted, ground_truth))
        raise InputError(
            f"The masks of {escape_unprintable(pair.name)} differ in size: the prediction is "
            f"{predicted_size} and the ground truth is {true_size}. "
            "Both must have the image's size after EXIF orientation."
        )
    return ConfusionMatrix.from_masks(predicted, ground_truth)
