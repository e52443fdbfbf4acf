"""Verifying a region against the targets and backgrounds of the first search (departure 3).

The paper accepts a further proposal unless it changes the selection of other images. A region that is
similar to nothing changes no selection, so a proposal must first pass this test.
"""

from collections.abc import Sequence

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.multisearch.graph import (
    BACKGROUND_ROW,
    FeatureTable,
    ImageNode,
    compute_similarities,
    stack_features,
)

_SAME_IMAGE_WEIGHT = 0.75
"""The weight of the image's first target, against that of the most similar target of any image."""
_BACKGROUND_WEIGHT = 0.6
_MIN_MARGIN = 0.32
_CONFIDENCE_SLOPE = 8


class TargetVerifier:
    """A nearest-neighbor test. It weights all features equally, which measured better than adapting them."""

    def __init__(self, nodes: Sequence[ImageNode], states: Array, feature_names: Sequence[str]) -> None:
        self._feature_names = feature_names
        self._targets = stack_features(nodes, states)
        self._backgrounds = stack_features(nodes, [BACKGROUND_ROW] * len(nodes))

    def verify_regions(self, node: ImageNode, first_state: int, masks: Mask) -> Mask:
        """Return whether each of `masks` is much more similar to the targets than to any background."""
        features = node.image.compute_features(masks)
        same_image = self._compute_max_similarity(features, stack_features([node], [first_state]))
        any_image = self._compute_max_similarity(features, self._targets)
        similarity = _SAME_IMAGE_WEIGHT * same_image + (1 - _SAME_IMAGE_WEIGHT) * any_image
        return similarity - self._compute_background_penalty(node, features) >= _MIN_MARGIN

    def compute_confidences(
        self, node: ImageNode, states: Sequence[int], reference_indices: Array
    ) -> FloatArray:
        """Return a value from 0 to 1 for each of `states`, using only the targets of `reference_indices`."""
        features = stack_features([node] * len(states), states)
        targets = {name: values[reference_indices] for name, values in self._targets.items()}
        margins = self._compute_max_similarity(features, targets) - self._compute_background_penalty(
            node, features
        )
        confidences: FloatArray = 1 / (1 + np.exp(-_CONFIDENCE_SLOPE * (margins - _MIN_MARGIN / 2)))
        return confidences

    def _compute_background_penalty(self, node: ImageNode, features: FeatureTable) -> Array:
        same_image = self._compute_max_similarity(features, stack_features([node], [BACKGROUND_ROW]))
        any_image = self._compute_max_similarity(features, self._backgrounds)
        penalty: Array = _BACKGROUND_WEIGHT * np.maximum(same_image, any_image)
        return penalty

    def _compute_max_similarity(self, queries: FeatureTable, references: FeatureTable) -> Array:
        maxima: Array = (
            compute_similarities(queries, references, self._feature_names).mean(0).max(1, initial=0)
        )
        return maxima
