"""Choosing among SAM's candidate masks by their agreement with a prior map.

`compute_agreement` is the common measure. Proposals are ranked by it, an interactive cut takes the best
mask by it, and discovery weights a vote by it.
"""

from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.regions.region_set import RegionSet

_EPSILON = 1e-9
_VOTE_WINDOW = 15
_VOTE_DAMPING = 0.3


class MaskAgreement(NamedTuple):
    """The overlap of each mask with a prior map. A ratio with an empty denominator is 0."""

    intersection: Array
    mask_area: Array
    prior_area: float

    @property
    def precision(self) -> Array:
        return self.intersection / np.maximum(self.mask_area, _EPSILON)

    @property
    def recall(self) -> Array:
        return self.intersection / max(self.prior_area, _EPSILON)

    @property
    def iou(self) -> Array:
        return self.intersection / np.maximum(self.mask_area + self.prior_area - self.intersection, _EPSILON)


def compute_agreement(masks: Array, prior: Array) -> MaskAgreement:
    """Compare (count, height, width) `masks` with a (height, width) `prior`. Either may be soft."""
    rows = np.asarray(masks, np.float32).reshape(len(masks), prior.size)
    weights = np.asarray(prior, np.float32).ravel()
    return MaskAgreement(rows @ weights, rows.sum(axis=1), float(weights.sum()))


def select_mask(
    masks: Mask, predicted_iou: Array, prior: Mask, positive: Mask, negative: Mask, area_weight: float = 0
) -> int:
    """Return the index of the mask that has the best sum of predicted IoU and agreement with the user.

    Args:
        masks: (count, height, width).
        predicted_iou: (count,), from SAM.
        prior: (height, width). An independent estimate of the object; a mask gains its IoU with it.
        positive: (height, width). A mask loses the fraction of these pixels that it misses.
        negative: (height, width). A mask loses the fraction of these pixels that it covers.
        area_weight: A mask gains this times the logarithm of its area.
    """
    agreement = compute_agreement(masks, prior)
    scores = predicted_iou + agreement.iou + area_weight * np.log1p(agreement.mask_area)
    for sign, labeled in ((1, positive), (-1, negative)):
        scores += sign * compute_agreement(masks[:, labeled], labeled[labeled]).recall
    return int(scores.argmax())


def vote_masks(proposals: RegionSet, prior: Array) -> FloatArray | None:
    """Average the masks, weighted by objectness and by agreement with `prior`.

    A vote is more accurate than the best single mask, because the agreeing masks have different errors.

    Args:
        proposals: Pixel masks.
        prior: (height, width), from -1 (background) to 1 (object).

    Returns:
        Votes from 0 to 1, (height, width), or None if no mask has a positive sum of `prior`.
    """
    agreement = compute_agreement(proposals.masks[:, ::2, ::2], prior[::2, ::2])
    gains = agreement.intersection.clip(0)
    if not gains.any():
        return None
    weights = proposals.objectness * gains / (agreement.mask_area + 1) * np.sqrt(gains / gains.max())
    totals = np.tensordot(weights[gains > 0], proposals.masks[gains > 0].astype(np.float32), axes=1)
    # Normalize by the local maximum, so that a small object with few masks scores like a large one with many.
    local_maxima = cv2.dilate(totals, np.ones((_VOTE_WINDOW, _VOTE_WINDOW), np.uint8))
    votes: FloatArray = totals / (local_maxima + _VOTE_DAMPING * weights.max() + _EPSILON)
    return votes
