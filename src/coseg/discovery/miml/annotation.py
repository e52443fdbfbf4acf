"""Automatic annotation: the clusters that each image contains, and their approximate regions."""

from collections.abc import Sequence

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.atoms import AtomizedImage
from coseg.discovery.prototypes import Prototypes, select_objects

_MIN_SEED_MARGIN = 0.07
_NEIGHBOR_COUNT = 3
_ABSORPTION_SIMILARITY = 0.6
"""The cosine similarity of a neighbor to which a transition is as probable as ending without a label."""
_TEMPERATURE = 0.07


class LabelPropagator:
    """Labels the salient proposals that clearly belong to a cluster, and propagates these seeds to the rest.

    The propagation is a random walk on the nearest-neighbor graph that ends at a seed. Each step may also
    end without a label, with a probability that rises as similarity falls, so an outlier stays unlabeled.
    """

    def __init__(self, images: Sequence[AtomizedImage], prototypes: Prototypes) -> None:
        self._prototypes = prototypes
        self._embeddings = np.concatenate(
            [image.compute_embeddings(select_objects(image).masks) for image in images]
        )
        similarities = self._embeddings @ self._embeddings.T
        np.fill_diagonal(similarities, -1)
        seeds = prototypes.compute_margins(self._embeddings) > _MIN_SEED_MARGIN
        transitions = _compute_transitions(similarities) * ~seeds.any(1, keepdims=True)
        self._probabilities = np.linalg.solve(
            np.eye(len(transitions)) - transitions, seeds.astype(np.float64)
        )

    def annotate_image(self, image: AtomizedImage) -> Mask:
        """Return (atom_count, cluster_count): the atoms of the salient proposals of each cluster."""
        masks = select_objects(image).masks
        embeddings = image.compute_embeddings(masks)
        seeds = self._prototypes.compute_margins(embeddings) > _MIN_SEED_MARGIN
        probabilities = _compute_transitions(embeddings @ self._embeddings.T) @ self._probabilities
        annotation: Mask = masks.T @ np.where(seeds.any(1, keepdims=True), seeds, probabilities > 0.5)
        return annotation


def _compute_transitions(similarities: FloatArray) -> Array:
    """Return the probability of a step from each row to each column. Each row sums to less than 1."""
    min_similarities = np.sort(similarities, axis=1)[:, -_NEIGHBOR_COUNT:][:, :1]
    weights = np.exp((similarities.astype(np.float64) - _ABSORPTION_SIMILARITY) / _TEMPERATURE)
    weights *= similarities >= min_similarities
    transitions: Array = weights / (weights.sum(1, keepdims=True) + 1)
    return transitions
