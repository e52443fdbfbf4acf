"""Region proposals from deep patch features and saliency."""

import numpy as np

from coseg.core.errors import OptionError
from coseg.core.types import Array, FloatArray, RgbArray
from coseg.features.deep import PatchFeatures, l2_normalize
from coseg.io.images import Photo
from coseg.regions.proposals.superpixel_cut import SuperpixelCutter
from coseg.regions.region_set import RegionSet
from coseg.solvers.otsu import compute_otsu_threshold
from coseg.solvers.ridge import solve_ridge

_SEED_COUNT = 8
_SALIENCY_BIASES = (0, -0.3, 0.4)
_BORDER_NEIGHBOR_COUNT = 6
_MIN_SUBJECT_SIMILARITY = 0.48
_L2_PENALTY = 3
_SCORE_WEIGHT = 1.6
"""The weight of a patch score, relative to the color logit."""


class DeepSource:
    """Proposals from saliency at three thresholds, and from the similarity to each of 8 salient patches.

    Patch features leak past contours, so each score map is refined by a color graph cut over superpixels.
    """

    cache_key = "deep-1"
    needs_patches = True

    def propose(self, photo: Photo, rgb: RgbArray, patches: PatchFeatures | None) -> RegionSet:
        """See `Source.propose`."""
        if patches is None:
            raise OptionError("patches", "must be the image's deep features, not None.")
        cutter = SuperpixelCutter(rgb, cell_size=4, smoothness=6)
        saliency = _suppress_border_saliency(patches)
        features = patches.features.reshape(len(saliency), -1)
        saliency_scores = _regress_saliency(features, saliency)
        biased_scores = [saliency_scores + bias for bias in _SALIENCY_BIASES]
        patch_scores = np.stack([*biased_scores, *_compute_seed_scores(features, saliency)])
        score_maps = cutter.grid.sample_channels(patch_scores.reshape(-1, *patches.saliency.shape))
        masks = [cutter.segment(_SCORE_WEIGHT * scores) for scores in score_maps]
        return cutter.create_proposals(masks, (score_maps[0] + 1) / 2)


def _suppress_border_saliency(patches: PatchFeatures) -> FloatArray:
    """Lower the saliency of patches that resemble the top, left or right border, such as buildings.

    The subject of a close-up touches the border too, so a second pass ignores the border patches that are
    similar to the first pass's subject.
    """
    grid, saliency = patches.features, patches.saliency.ravel()
    features = grid.reshape(len(saliency), -1)
    border_features = np.concatenate([grid[0], grid[:, 0], grid[:, -1]])
    similarities = features @ border_features.T

    def reweight_saliency(border_similarities: Array) -> FloatArray:
        nearest = np.sort(border_similarities, axis=1)[:, -_BORDER_NEIGHBOR_COUNT:].mean(1)
        contrast = np.clip((0.9 - nearest) * 2, 0, 1)
        reweighted: FloatArray = 0.4 * saliency + 0.6 * contrast * (saliency + 0.3)
        return reweighted / max(float(reweighted.max()), 1e-6)

    subject = l2_normalize(reweight_saliency(similarities) ** 4 @ features)
    return reweight_saliency(similarities * (border_features @ subject < _MIN_SUBJECT_SIMILARITY))


def _regress_saliency(features: FloatArray, saliency: FloatArray) -> Array:
    """Return a ridge fit of thresholded saliency, from -1 to 1, on which similar patches agree."""
    targets = np.clip((saliency - compute_otsu_threshold(saliency)) * 8, -1, 1)
    centered = features - features.mean(0)
    coefficients = solve_ridge(centered.T @ centered, centered.T @ targets, _L2_PENALTY)
    scores: Array = np.clip(centered @ coefficients + targets.mean(), -1, 1)
    return scores


def _compute_seed_scores(features: FloatArray, saliency: FloatArray) -> list[Array]:
    """Return maps from -1 to 1 of the similarity to the most salient patch that no earlier map covers."""
    priority, score_maps = saliency.copy(), []
    for _ in range(_SEED_COUNT):
        weights = np.maximum(features @ features[priority.argmax()] - 0.6, 0)
        similarity = features @ l2_normalize(weights @ features)
        score_maps.append(np.clip((similarity - max(compute_otsu_threshold(similarity), 0.55)) * 5, -1, 1))
        priority *= np.clip(0.6 - 0.8 * score_maps[-1], 0.05, 1)
    return score_maps
