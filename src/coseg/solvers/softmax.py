"""Softmax along the last axis. `scipy.special` is slow to import, and cannot clamp the logits."""

import numpy as np

from coseg.core.types import Array


def softmax(logits: Array, min_logit: float | None = None) -> Array:
    """Return probabilities with the shape and floating-point dtype of `logits`.

    `min_logit` is a lower bound on each logit minus its row's maximum. It prevents subnormal numbers, which
    slow down every product that they enter.
    """
    probabilities: Array = logits - logits.max(axis=-1, keepdims=True)
    if min_logit is not None:
        np.maximum(probabilities, min_logit, out=probabilities)
    np.exp(probabilities, out=probabilities)
    probabilities /= probabilities.sum(axis=-1, keepdims=True)
    return probabilities


def log_softmax(logits: Array) -> Array:
    """Return log probabilities with the shape and floating-point dtype of `logits`."""
    shifted: Array = logits - logits.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted
