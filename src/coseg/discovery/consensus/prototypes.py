"""Prototype matching: from what is salient in each crop to what the crops have in common."""

from collections.abc import Sequence

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.features.deep import l2_normalize
from coseg.solvers.otsu import compute_otsu_threshold

_MEAN_SHIFT_ITERATIONS = 4
_MIN_RELATIVE_SIMILARITY = 0.55  # On a scale from the background's similarity, 0, to the match's own, 1.
_EPSILON = 1e-6


def refine_by_prototype(crops: Sequence[CropFeatures], weights: Sequence[Array]) -> list[Mask]:
    """Select the patch clusters of each crop that match the object that the crops have in common.

    This is mean shift from the initial `weights` of the patch clusters: average the crops' embeddings into a
    prototype, reweight each crop by its match to the prototype, and repeat. It removes what is salient in
    only a few crops, and adds an object that saliency missed.
    """
    for _ in range(_MEAN_SHIFT_ITERATIONS):
        embeddings = [crop.compute_embedding(weight) for crop, weight in zip(crops, weights, strict=True)]
        weights = match_prototype(crops, np.mean(embeddings, axis=0))
    return [_expand_match(crop, weight > 0) for crop, weight in zip(crops, weights, strict=True)]


def match_prototype(crops: Sequence[CropFeatures], prototype: FloatArray) -> list[FloatArray]:
    """Weight each crop's patch clusters: above 0 where most similar to `prototype`, least to the borders."""
    direction = prototype - np.mean([crop.border_feature for crop in crops], axis=0)
    weights = []
    for crop in crops:
        response = crop.patch_cluster_features @ direction
        response = ((response - response.min() + _EPSILON) / (np.ptp(response) + _EPSILON)) ** 2
        if not crop.is_static.all():
            response = response * ~crop.is_static
        weights.append(response * (response >= compute_otsu_threshold(response, crop.patch_cluster_areas)))
    return weights


def _expand_match(crop: CropFeatures, match: Mask) -> Mask:
    """Add the salient patch clusters that are similar to `match` in this crop, even if others lack them."""
    background = ~match & ~crop.is_salient
    if not background.any():
        return match
    similarity = l2_normalize(crop.patch_cluster_features) @ crop.compute_embedding(match)
    inside = np.average(similarity[match], weights=crop.patch_cluster_areas[match])
    outside = np.average(similarity[background], weights=crop.patch_cluster_areas[background])
    is_similar: Mask = similarity > outside + _MIN_RELATIVE_SIMILARITY * (inside - outside)
    return match | (crop.is_salient & is_similar)
