"""The deep unary term: a multilayer perceptron with one hidden layer that classifies DINOv2 patches.

It overfits a small training set. It is then blended with a linear discriminant, which has only a mean per
class to estimate.
"""

from typing import NamedTuple

import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.scenes.crf import MIN_LOGIT
from coseg.solvers.ridge import solve_ridge
from coseg.solvers.softmax import softmax

_HIDDEN_UNITS = 256
_BATCH_SIZE = 256
_EPOCHS = 6
_MIN_STEPS = 300
_MAX_STEPS = 3000
_WARMUP_STEPS = 30
_LEARNING_RATE = 2e-3
_WEIGHT_DECAY = 1.0
_FIRST_MOMENT_RATE = 0.1
_SECOND_MOMENT_RATE = 0.01
_INITIAL_STD = 0.01
_STD_EPSILON = 0.01
_MIN_TRAINING_LOGIT = -20
_STANDARDIZATION_PATCHES = 10_000
_DROPOUT_MASK_COUNT = 8 * _BATCH_SIZE
# The dropout rate and the discriminant's weight are interpolated between these training set sizes.
_PATCH_COUNTS = (10_000, 80_000)
_DROPOUT_RATES = (0.8, 0.5)
_DISCRIMINANT_WEIGHTS = (0.4, 0.0)
_DISCRIMINANT_PATCHES = 20_000
_DISCRIMINANT_TEMPERATURE = 3.0


class ClassificationHead(NamedTuple):
    hidden_weights: FloatArray
    hidden_bias: FloatArray
    output_weights: FloatArray
    output_bias: FloatArray
    skip_weights: FloatArray

    def predict_proba(self, features: Array) -> FloatArray:
        hidden = np.maximum(features @ self.hidden_weights + self.hidden_bias, 0)
        logits = hidden @ self.output_weights + features @ self.skip_weights + self.output_bias
        return softmax(logits, MIN_LOGIT)


def fit_head(features: Array, targets: FloatArray, step_fraction: float = 1.0) -> ClassificationHead:
    """Fit deterministically to a weight per patch and class. `step_fraction` scales the number of steps."""
    head = _fit_perceptron(features, targets, step_fraction)
    blend = float(np.interp(len(features), _PATCH_COUNTS, _DISCRIMINANT_WEIGHTS))
    if not blend:
        return head
    stride = 1 + len(features) // _DISCRIMINANT_PATCHES
    coefficients, intercepts = _fit_discriminant(features[::stride].astype(np.float32), targets[::stride])
    return head._replace(
        output_weights=(1 - blend) * head.output_weights,
        output_bias=(1 - blend) * head.output_bias + blend * intercepts,
        skip_weights=(blend * coefficients).astype(np.float32),
    )


def _fit_discriminant(features: FloatArray, targets: FloatArray) -> tuple[Array, Array]:
    """Return the coefficients and intercepts of LDA, with the covariance shrunk halfway to a sphere."""
    mean = features.mean(axis=0)
    features, class_totals = features - mean, targets.sum(axis=0) + np.float32(1e-3)
    class_means = targets.T @ features / class_totals[:, None]
    features -= targets / targets.sum(axis=1, keepdims=True) @ class_means
    covariance = features.T @ features / len(features)
    shrinkage = covariance.diagonal().mean() + 1e-6
    coefficients = solve_ridge(covariance, class_means.T, shrinkage) / _DISCRIMINANT_TEMPERATURE
    log_priors = np.log(class_totals) / _DISCRIMINANT_TEMPERATURE
    return coefficients, log_priors - ((class_means / 2 + mean) * coefficients.T).sum(axis=1)


def _fit_perceptron(features: Array, targets: FloatArray, step_fraction: float) -> ClassificationHead:
    """Minimize cross-entropy by AdamW, with dropout on the standardized input."""
    rng, (patch_count, embedding_dim), class_count = (
        np.random.default_rng(0),
        features.shape,
        targets.shape[1],
    )
    subsample = features[:: 1 + patch_count // _STANDARDIZATION_PATCHES].astype(np.float32)
    mean, scale = subsample.mean(axis=0), 1 / (subsample.std(axis=0) + np.float32(_STD_EPSILON))
    shapes = (embedding_dim, _HIDDEN_UNITS), (_HIDDEN_UNITS,), (_HIDDEN_UNITS, class_count), (class_count,)
    parameters = [rng.standard_normal(shape, np.float32) * np.float32(_INITIAL_STD) for shape in shapes]
    hidden_weights, hidden_bias, output_weights, output_bias = parameters
    moments = [(np.zeros_like(parameter), np.zeros_like(parameter)) for parameter in parameters]
    dropout = np.interp(patch_count, _PATCH_COUNTS, _DROPOUT_RATES)
    dropout_masks = (
        (rng.random((_DROPOUT_MASK_COUNT, embedding_dim)) > dropout) * scale / np.float32(1 - dropout)
    )
    step_count = int(step_fraction * np.clip(_EPOCHS * patch_count / _BATCH_SIZE, _MIN_STEPS, _MAX_STEPS))
    for step in range(1, step_count + 1):
        batch = rng.integers(patch_count, size=_BATCH_SIZE)
        offset = rng.integers(_DROPOUT_MASK_COUNT - _BATCH_SIZE)
        inputs, expected = (
            (features[batch] - mean) * dropout_masks[offset : offset + _BATCH_SIZE],
            targets[batch],
        )
        hidden = np.maximum(inputs @ hidden_weights + hidden_bias, 0)
        predicted = softmax(hidden @ output_weights + output_bias, _MIN_TRAINING_LOGIT)
        output_error = predicted * expected.sum(axis=1, keepdims=True) - expected
        hidden_error = (output_error @ output_weights.T) * (hidden > 0)
        gradients = inputs.T @ hidden_error, hidden_error.sum(0), hidden.T @ output_error, output_error.sum(0)
        learning_rate = _LEARNING_RATE * min(step / _WARMUP_STEPS, 1 - step / (step_count + 1))
        for parameter, gradient, (first_moment, second_moment) in zip(
            parameters, gradients, moments, strict=True
        ):
            # The epsilon keeps the moments of an inactive unit from becoming subnormal, which is slow.
            first_moment += _FIRST_MOMENT_RATE * (gradient + 1e-12 - first_moment)
            second_moment += max(_SECOND_MOMENT_RATE, 1 / step) * (
                gradient * gradient + 1e-12 - second_moment
            )
            parameter *= 1 - learning_rate * _WEIGHT_DECAY
            parameter -= learning_rate * first_moment / np.sqrt(second_moment)
    # Fold the standardization into the first layer.
    hidden_weights *= scale[:, None]
    hidden_bias -= mean @ hidden_weights
    skip_weights = np.zeros((embedding_dim, class_count), np.float32)
    return ClassificationHead(hidden_weights, hidden_bias, output_weights, output_bias, skip_weights)
