"""Label propagation over the DINOv2 patches of an image."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, LabelMap
from coseg.features.deep import PatchFeatures, l2_normalize
from coseg.regions.attention import compute_attention_affinity

SEED_WEIGHT = 100.0
"""The weight of a patch that is entirely covered by seeds."""
_TEMPERATURE = 0.1
_SALIENCY_PENALTY = 0.15
_DIAGONAL_LOADING = 1.0001
"""The factor on the degrees that keeps the system positive definite."""
_BALANCE_EXPONENT = 0.75
"""How strongly thresholds near 0.5 are preferred."""
_FILL_EXPONENT = 3
"""How strongly a cut is penalized for spanning less than `_MIN_FILL_FRACTION` of the expected extent."""
_MIN_FILL_FRACTION = 0.9
_MIN_THRESHOLD = 0.03
_MAX_THRESHOLD = 0.95


class PatchGraph:
    """A complete graph of patches, weighted by feature similarity times the overlap of their attention.

    The attention term connects the dissimilar parts of one object, and separates identical instances.
    """

    def __init__(self, patches: PatchFeatures) -> None:
        self.saliency = patches.saliency
        self.shape: tuple[int, int] = patches.saliency.shape
        features, saliency = patches.features.reshape(self.saliency.size, -1), self.saliency.ravel()
        features = l2_normalize(features - features.mean(axis=0) / 2)
        similarity = features @ features.T - _SALIENCY_PENALTY * np.abs(saliency[:, None] - saliency)
        assert patches.attention_qk is not None
        sqrt_attention = np.sqrt(compute_attention_affinity(patches.attention_qk, slice(None)))
        self._weights = np.exp((similarity - 1) / _TEMPERATURE) * np.square(sqrt_attention @ sqrt_attention.T)
        np.fill_diagonal(self._weights, 0)
        self._degrees = self._weights.sum(axis=1)

    def propagate_labels(self, label_weights: FloatArray) -> FloatArray:
        """Return the probability that a random walk from each patch is absorbed by each label.

        `label_weights` has shape (label_count, rows, columns), and holds the odds of absorption at a patch.
        """
        absorption = label_weights.reshape(len(label_weights), -1) * self._degrees
        matrix = -self._weights
        np.fill_diagonal(matrix, _DIAGONAL_LOADING * self._degrees + absorption.sum(axis=0))
        factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        probabilities: FloatArray = cho_solve(factor, absorption.T, check_finite=False).T
        return probabilities.reshape(label_weights.shape)

    def predict_labels(
        self, label_weights: FloatArray, background: int, extent: tuple[int, int] | None = None
    ) -> LabelMap:
        """Propagate `label_weights`, and threshold each object at its minimum normalized cut.

        A fixed threshold would drop the parts of an object that are farther from its seeds than from the much
        larger background, such as the legs of a person with a stroke on the shirt. `extent` is the number of
        rows and columns that the object is expected to span.
        """
        labels, max_score = np.full(self.shape, background, np.uint8), np.zeros(self.shape, np.float32)
        for label, probabilities in enumerate(self.propagate_labels(label_weights)):
            if label != background and label_weights[label].any():
                scores = probabilities / probabilities.max()
                is_assigned = (scores >= self._find_threshold(scores.ravel(), extent)) & (scores > max_score)
                labels[is_assigned], max_score[is_assigned] = label, scores[is_assigned]
        return labels

    def _find_threshold(self, scores: FloatArray, extent: tuple[int, int] | None) -> float:
        order = np.argsort(-scores, kind="stable")
        thresholds = scores[order[:-1]].clip(1e-6, 1 - 1e-6)
        volumes = self._degrees[order].cumsum(dtype=np.float64)
        inverse_volumes = 1 / volumes[:-1] + 1 / (volumes[-1] - volumes[:-1] + 1e-12)
        costs = _compute_sweep_cuts(self._weights, order)[:-1] * inverse_volumes
        costs /= (thresholds * (1 - thresholds)) ** _BALANCE_EXPONENT
        for positions, expected_span in zip(np.divmod(order[:-1], self.shape[1]), extent or (), strict=False):
            span = np.maximum.accumulate(positions) - np.minimum.accumulate(positions) + 1
            costs /= np.minimum(span / expected_span, _MIN_FILL_FRACTION) ** _FILL_EXPONENT
        is_valid = (thresholds > _MIN_THRESHOLD) & (thresholds < _MAX_THRESHOLD)
        return float(thresholds[is_valid][costs[is_valid].argmin()]) if is_valid.any() else 0.5


@kernel
def _compute_sweep_cuts(weights: FloatArray, order: Array) -> Array:
    """Return, for each i, the total weight between the first i + 1 nodes of `order` and the rest."""
    cuts, weight_to_prefix = np.empty(len(order)), np.zeros(len(order))
    for i, node in enumerate(order):
        cuts[i] = -2 * weight_to_prefix[node]
        for j in range(len(order)):
            weight_to_prefix[j] += weights[node, j]
    total = 0.0
    for i, node in enumerate(order):
        total += cuts[i] + weight_to_prefix[node]
        cuts[i] = total
    return cuts
