"""Dividing a cluster by color where one color scheme recurs in the group, such as a team's uniform."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.consensus.instances import CropInstances
from coseg.features.deep import l2_normalize
from coseg.solvers.otsu import compute_otsu_threshold

MIN_SAME_COLOR_SIMILARITY = 0.74
_MIN_BEST_MATCH_SIMILARITY = 0.72  # Between the recurring color and an image's most similar instance.
_BEST_MATCH_PERCENTILE = 15  # The percentage of images that may fall below that similarity.
_MIN_SIMILARITY_GAP = 0.32
_MIN_MIXED_IMAGE_FRACTION = 0.2
_MIN_IMAGE_COUNT = 3
_MAX_INSTANCES_PER_IMAGE = 12
_MEAN_SHIFT_ITERATIONS = 3
_VARIANCE_FLOOR = 1e-3
# Most groups have no color subclasses, so the search stops early at either of these limits.
_MAX_IMAGES_WITHOUT_CONTRAST = 10
_MAX_IMAGES_WITHOUT_MATCH = 3


@dataclass(frozen=True, eq=False)
class ColorSubclasses:
    """Prototypes that decide the class of the instances of one cluster. The arrays have a row per prototype.

    Attributes:
        histograms: The L2-normalized square roots of Lab histograms.
        embeddings: L2-normalized mean features.
        thresholds: The similarity that an instance must exceed to match the prototype.
        class_ids: The class of the instances that match it.
        color_weight: The weight of the histogram in a similarity. The embedding has the remainder.
    """

    histograms: FloatArray
    embeddings: FloatArray
    thresholds: Array
    class_ids: Array
    color_weight: float

    def predict(self, histograms: FloatArray, embeddings: FloatArray, default_id: int) -> Array:
        """Return the class of the most similar prototype that each instance matches, or else `default_id`."""
        similarity = self.color_weight * histograms @ self.histograms.T
        similarity += (1 - self.color_weight) * embeddings @ self.embeddings.T
        is_match = similarity > self.thresholds
        return np.where(
            is_match.any(axis=1), self.class_ids[(similarity + is_match).argmax(axis=1)], default_id
        )


def find_color_subclasses(
    images: Iterable[CropInstances], label: int, secondary_id: int
) -> ColorSubclasses | None:
    """Find a color that nearly every image has among its instances with `label`, beside very different ones.

    That color gets `label` as its class id. If a color recurs among the other instances too, it gets
    `secondary_id`.
    """
    descriptors = _collect_descriptors(images, label)
    if descriptors is None:
        return None
    histograms, embeddings, in_image = descriptors
    primary, best_matches = _find_recurring_color(histograms, in_image)
    similarity = histograms @ primary
    is_primary = similarity > compute_otsu_threshold(similarity)
    is_mixed_image = (in_image & is_primary).any(axis=1) & (in_image & ~is_primary).any(axis=1)
    if (
        is_mixed_image.sum() < max(_MIN_IMAGE_COUNT, _MIN_MIXED_IMAGE_FRACTION * len(in_image))
        or np.percentile(similarity[best_matches], _BEST_MATCH_PERCENTILE) < _MIN_BEST_MATCH_SIMILARITY
        or similarity[is_primary].mean() - similarity[~is_primary].mean() < _MIN_SIMILARITY_GAP
    ):
        return None

    # Fisher's discriminant weights color and features by the gap between the two sides over their variance.
    embedding = l2_normalize(embeddings[best_matches].sum(axis=0))
    cues = np.stack([similarity, embeddings @ embedding])
    positive, negative = cues[:, is_primary], cues[:, ~is_primary]
    weights = (positive.mean(axis=1) - negative.mean(axis=1)).clip(0)
    weights /= positive.var(axis=1) + negative.var(axis=1) + _VARIANCE_FLOOR
    weights /= weights.sum()
    prototypes = [(primary, embedding, compute_otsu_threshold(weights @ cues), label)]

    histograms, in_image = histograms[~is_primary], in_image[:, ~is_primary]
    secondary, best_matches = _find_recurring_color(histograms, in_image[in_image.any(axis=1)])
    if np.count_nonzero(histograms[best_matches] @ secondary > MIN_SAME_COLOR_SIMILARITY) >= _MIN_IMAGE_COUNT:
        prototypes.append((secondary, embedding, MIN_SAME_COLOR_SIMILARITY, secondary_id))
    histograms, embeddings, thresholds, class_ids = map(np.array, zip(*prototypes, strict=True))
    return ColorSubclasses(histograms, embeddings, thresholds, class_ids, float(weights[0]))


def _collect_descriptors(images: Iterable[CropInstances], label: int) -> tuple[Array, Array, Mask] | None:
    """Return the large instances' histograms and embeddings, and an (images, instances) membership matrix.

    Returns `None`, without consuming more of `images`, as soon as a color subclass is ruled out.
    """
    rows: list[tuple[int, FloatArray, FloatArray]] = []
    descriptors, has_contrast = None, False
    for image_count, instances in enumerate(images, start=1):
        is_large = instances.select_large(instances.labels == label)
        histograms, embeddings = (values[is_large] for values in instances.compute_descriptors())
        rows += [(image_count, *row) for row in zip(histograms, embeddings, strict=True)]
        has_contrast |= bool((histograms @ histograms.T < MIN_SAME_COLOR_SIMILARITY).any())
        if image_count == _MAX_IMAGES_WITHOUT_CONTRAST and not has_contrast:
            return None
        # With enough instances, every color occurs in every image.
        if len(rows) > _MAX_INSTANCES_PER_IMAGE * max(_MIN_IMAGE_COUNT, image_count):
            return None
        if rows:
            image_ids, histograms, embeddings = map(np.array, zip(*rows, strict=True))
            in_image = image_ids == np.unique(image_ids)[:, None]
            color, best_matches = _find_recurring_color(histograms, in_image)
            if (
                np.sum(histograms[best_matches] @ color < _MIN_BEST_MATCH_SIMILARITY)
                > _MAX_IMAGES_WITHOUT_MATCH
            ):
                return None
            descriptors = histograms, embeddings, in_image
    return descriptors


def _find_recurring_color(histograms: FloatArray, in_image: Mask) -> tuple[FloatArray, Array]:
    """Return the histogram that best matches one instance per image, and the indices of those instances."""
    similarity = histograms @ histograms.T
    color = histograms[np.sum([similarity[row].max(axis=0) for row in in_image], axis=0).argmax()]
    for _ in range(_MEAN_SHIFT_ITERATIONS):
        best_matches = np.where(in_image, histograms @ color, -1).argmax(axis=1)
        color = l2_normalize(histograms[best_matches].sum(axis=0))
    return color, best_matches
