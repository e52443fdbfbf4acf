"""The confidence in each instance, and in the mask of an image."""

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.discovery.consensus.arrays import dilate_mask, resize_mask
from coseg.discovery.consensus.classifier import CropPrediction
from coseg.discovery.consensus.instances import CropInstances

_MIN_PATCH_COVERAGE = 0.1
_AMBIGUOUS_SCORE = 0.7  # A score of smaller magnitude counts as partly ambiguous.
_MAX_BACKGROUND_PROBABILITY = 0.2


def compute_instance_confidences(instances: CropInstances, prediction: CropPrediction) -> Array:
    """Multiply the probability that each instance's cluster is present by its pixels' mean probability."""
    confidences = np.zeros(instances.count)
    for label in np.unique(instances.labels):
        probabilities = _convert_to_probabilities(prediction.scores[label - 1])
        sums = instances.sum_pixels(cv2.resize(probabilities, instances.crop.working_size))
        rows = instances.labels == label
        presence = _compute_sigmoid(prediction.presence_logits[label - 1])
        confidences[rows] = (sums / np.maximum(instances.areas, 1))[rows] * presence
    return confidences


def compute_image_confidence(
    prediction: CropPrediction, presence_logit: np.float32, instance_map: Array
) -> float:
    """Rate `instance_map`, given the full image's `prediction` and the highest presence logit of any crop.

    For an empty mask, this is the probability that no class is present. Otherwise it falls as the mask covers
    low scores, as more patches are ambiguous, and as more high scores or saliency lie outside the mask.
    """
    crop = prediction.crop
    coverage = resize_mask(crop.resize_labels(instance_map) > 0, crop.grid_size)
    if not coverage.any():
        return _compute_sigmoid(-presence_logit)
    probabilities = _convert_to_probabilities(prediction.scores.max(axis=0))
    is_outside = ~dilate_mask(coverage > _MIN_PATCH_COVERAGE)
    mean_inside = np.average(probabilities, weights=coverage)
    ambiguous = (_AMBIGUOUS_SCORE - 2 * np.abs(probabilities - 0.5)).clip(0).sum() / coverage.sum()
    missed = (probabilities[is_outside] - _MAX_BACKGROUND_PROBABILITY).clip(0).sum() / coverage.sum()
    salient_outside = is_outside[crop.is_salient[crop.patch_cluster_map]].mean()
    # The coefficients are fitted; see "Where the constants come from" in docs/consensus.md.
    logit = 6.8 * mean_inside - 0.5 * np.log(ambiguous + 0.01) - 0.3 * np.log(missed + 0.02)
    return _compute_sigmoid(logit - 0.8 * salient_outside - 5.1) * _compute_sigmoid(presence_logit)


def _convert_to_probabilities(scores: FloatArray) -> FloatArray:
    return np.asarray(scores.clip(-1, 1) / 2 + 0.5)


def _compute_sigmoid(logit: float | np.floating) -> float:
    return float(1 / (1 + np.exp(-logit)))
