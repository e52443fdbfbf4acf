"""A conditional random field over segments: mean-field inference, and fitting the weight of each term."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.solvers.softmax import log_softmax, softmax

# The JSON output uses these names as keys, and model files store the weights in this order.
UNARY_TERMS = ("colour", "area", "context", "deep", "frequency")
PAIRWISE_TERMS = ("pair centroid", "pair area", "pair context")
TERMS = (*UNARY_TERMS, *PAIRWISE_TERMS, "grammar")
MIN_LOGIT = -25
_MEAN_FIELD_ITERATIONS = 4
_FIT_ITERATIONS = 3
_DEEP_PRIOR = {"deep": 1.0}
_COLOR_PRIOR = {"colour": 1.0} | dict.fromkeys(("area", "context", *PAIRWISE_TERMS, "grammar"), 0.1)


def get_prior_weights(has_deep_features: bool) -> FloatArray:
    prior = _DEEP_PRIOR if has_deep_features else _COLOR_PRIOR
    return np.array([prior.get(term, 0) for term in TERMS], np.float32)


@dataclass(frozen=True, eq=False)
class ConditionalRandomField:
    unary: FloatArray
    """Shape (terms, segments, classes)."""
    pairwise: Sequence[tuple[FloatArray, FloatArray]]
    """Per term, edge weights (bins, segments, segments) and compatibilities (bins, classes, classes)."""
    class_bias: FloatArray

    def compute_messages(self, beliefs: FloatArray) -> FloatArray:
        """Return the unweighted messages from neighbors, with shape (terms, segments, classes)."""
        return np.stack([(edges @ beliefs @ table.mT).sum(axis=0) for edges, table in self.pairwise])

    def compute_pairwise_logits(self, weights: FloatArray, beliefs: FloatArray) -> FloatArray:
        return np.tensordot(weights[len(UNARY_TERMS) :], self.compute_messages(beliefs), 1)

    def infer_beliefs(self, weights: FloatArray) -> FloatArray:
        """Return each segment's class probabilities, by damped mean-field iteration."""
        unary_logits = np.tensordot(weights[: len(UNARY_TERMS)], self.unary, 1) + self.class_bias
        beliefs = softmax(unary_logits, MIN_LOGIT)
        for _ in range(_MEAN_FIELD_ITERATIONS):
            logits = unary_logits + self.compute_pairwise_logits(weights, beliefs)
            beliefs = (beliefs + softmax(logits, MIN_LOGIT)) / np.float32(2)
        return beliefs


def fit_weights(
    crfs: Sequence[ConditionalRandomField],
    targets: Sequence[FloatArray],
    prior: FloatArray,
    l2_penalty: float,
) -> FloatArray:
    """Return non-negative term weights that maximize the mean-field likelihood, alternating with inference.

    `targets` holds a weight per segment and class. `l2_penalty` pulls the result toward `prior`, and is
    measured in segments.
    """
    from scipy.optimize import minimize

    target = np.concatenate(targets).astype(np.float64)
    target *= len(target) / max(target.sum(), 1e-9)

    def compute_loss(weights: Array, terms: Array) -> tuple[float, Array]:
        log_probabilities = log_softmax(np.tensordot(weights, terms, 1))
        residuals = np.exp(log_probabilities) * target.sum(axis=1, keepdims=True) - target
        deviation = weights - prior
        loss = float(l2_penalty * deviation @ deviation - (target * log_probabilities).sum())
        gradient = np.tensordot(terms, residuals, 2) + 2 * l2_penalty * deviation
        return loss / len(target), gradient / len(target)

    weights, bounds = prior, [(0, None)] * len(TERMS)
    for _ in range(_FIT_ITERATIONS):
        parts = [
            np.concatenate([crf.unary, crf.compute_messages(crf.infer_beliefs(weights))]) for crf in crfs
        ]
        terms = np.concatenate(parts, axis=1, dtype=np.float64)
        result = minimize(compute_loss, weights, (terms,), "L-BFGS-B", jac=True, bounds=bounds, tol=1e-6)
        weights = result.x.astype(np.float32)
    return weights
