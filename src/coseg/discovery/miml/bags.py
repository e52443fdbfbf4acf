"""Multi-instance training data: each image is a labeled bag of unlabeled regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.atoms import AtomizedImage

HISTOGRAM_WEIGHT = 0.3
"""The combined weight of color and visual words in a region's embedding."""
# The prior probability of a bag's label, inside and outside the salient proposals that have the label.
_INSIDE_PRIOR = 0.85
_OUTSIDE_PRIOR = 0.08
_AREA_EXPONENT = 0.75


@dataclass(frozen=True, eq=False)
class Bag:
    """The regions of one image.

    Attributes:
        regions: L2-normalized embeddings, (region_count, embedding_dim).
        weights: Sample weights, (region_count,).
        prior: Label probabilities from saliency, (region_count, label_count). Label 0 is the background.
            The column of a label that the bag does not have is 0.
    """

    regions: FloatArray
    weights: FloatArray
    prior: FloatArray

    @classmethod
    def from_image(cls, image: AtomizedImage, annotation: Mask) -> Bag:
        """Make each atom a region. `annotation` is (atom_count, class_count)."""
        prior = np.where(annotation, _INSIDE_PRIOR, _OUTSIDE_PRIOR) * annotation.any(0)
        prior = np.column_stack([1 - prior.max(1, initial=0), prior])
        weights = image.atom_areas**_AREA_EXPONENT
        return cls(
            image.compute_embeddings(np.eye(len(weights), dtype=bool), HISTOGRAM_WEIGHT),
            weights / weights.sum(),
            (prior / prior.sum(1, keepdims=True)).astype(np.float32),
        )


class Bags:
    """The concatenated arrays of several bags. `bag_indices` gives the bag of each region."""

    def __init__(self, bags: Sequence[Bag]) -> None:
        self.regions = np.concatenate([bag.regions for bag in bags])
        self.weights = np.concatenate([bag.weights for bag in bags])
        self.prior = np.concatenate([bag.prior for bag in bags])
        self.bag_indices = np.repeat(np.arange(len(bags)), [len(bag.weights) for bag in bags])
        self._offsets = np.flatnonzero(np.diff(self.bag_indices, prepend=-1))

    def compute_posterior(self, probabilities: Array) -> FloatArray:
        """Condition a learner's (region_count, label_count) `probabilities` on the labels of the bags.

        A region may have only the labels of its bag, and each of those goes to its most probable region.
        """
        # The prior and the learner both include the label frequencies, so divide them out once.
        frequencies = np.average(probabilities, axis=0, weights=self.weights)
        posterior: Array = self.prior * (probabilities + 1e-3) / (frequencies + 1e-3)
        posterior /= posterior.sum(1, keepdims=True)
        bag_maxima = np.maximum.reduceat(posterior, self._offsets)[self.bag_indices]
        posterior += (posterior == bag_maxima) * (bag_maxima > 0) * (1 - bag_maxima)
        return np.asarray(posterior / posterior.sum(1, keepdims=True), np.float32)
