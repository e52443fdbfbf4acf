"""Conversion between label maps and scores of shape (label_count, height, width)."""

import numpy as np

from coseg.core.types import Array, FloatArray, LabelMap
from coseg.solvers.softmax import softmax

_CUT_LABEL_WEIGHT = 0.51


def encode_one_hot(labels: LabelMap, label_count: int) -> FloatArray:
    scores: FloatArray = (labels == np.arange(label_count, dtype=np.uint8)[:, None, None]).astype(np.float32)
    return scores


def compute_argmax(scores: Array) -> LabelMap:
    """Return `scores.argmax(axis=0)`, which NumPy computes many times more slowly for few large channels."""
    labels, max_score = np.zeros(scores.shape[1:], np.uint8), scores[0]
    for label, channel in enumerate(scores[1:], 1):
        np.maximum(labels, (channel > max_score) * np.uint8(label), out=labels)
        max_score = np.maximum(max_score, channel)
    return labels


def normalize_scores(scores: FloatArray) -> FloatArray:
    """Clip `scores` at 0, and scale them to a sum of 1 at each pixel."""
    probabilities: FloatArray = np.maximum(scores, np.float32(1e-30))
    probabilities /= probabilities.sum(axis=0)
    return probabilities


def compute_cut_probabilities(labels: LabelMap, costs: FloatArray) -> FloatArray:
    """Return pseudo-probabilities for a graph cut, which has none of its own.

    The cut's label gets just over half, so that it stays the argmax. The softmax of `-costs` shares the rest.
    """
    probabilities: FloatArray = softmax(-costs.T).T
    return _CUT_LABEL_WEIGHT * encode_one_hot(labels, len(costs)) + (1 - _CUT_LABEL_WEIGHT) * probabilities
