"""Refining contours by a weighted vote of SAM 2's masks."""

import numpy as np

from coseg.core.types import FloatArray, LabelMap
from coseg.discovery.consensus.instances import CropInstances
from coseg.features.deep import l2_normalize
from coseg.io.images import Photo
from coseg.refinement.graph_cut import GraphCutRefiner
from coseg.regions.mask_selection import vote_masks
from coseg.regions.proposals.sam import SamSource

_MAX_PROMPTED_INSTANCES = 12
_MIN_PROMPT_WEIGHT = 0.01
# The weights of a pixel's score and of its graph cut label, in the rating of a mask.
_SCORE_WEIGHT = 0.85
_LABEL_WEIGHT = 0.15
# The logits added to a pixel that all matching masks contain, and to one that none contains.
_INSIDE_LOGIT = 10.0
_OUTSIDE_LOGIT = -5.0
_LOGIT_SCALE = np.float32(0.5)


def refine_with_sam(
    image: Photo, instances: CropInstances, scores: FloatArray, refiner: GraphCutRefiner, sam: SamSource
) -> LabelMap:
    """Prompt SAM with `instances`, add its masks' votes to the logits of `scores`, and cut again.

    Voting is more accurate than the single best mask, because the errors of the matching masks differ.
    """
    crop = instances.crop
    largest = np.argsort(-instances.areas, kind="stable")[:_MAX_PROMPTED_INSTANCES]
    masks = [instances.instance_map == index + 1 for index in largest if instances.areas[index]]
    prompt_weights = (scores.max(axis=0) / 2 + 0.5).clip(_MIN_PROMPT_WEIGHT, 1)
    proposals = sam.propose_in_box(
        image, crop.box, crop.rgb, l2_normalize(crop.features), prompt_weights, masks
    )
    pixel_scores = refiner.resize_scores(scores)
    logits = refiner.compute_logits(pixel_scores)
    for score_map, cluster_logits in zip(pixel_scores, logits, strict=True):
        label_signs = np.where((instances.instance_map > 0) & (score_map > 0), 1, -1)
        votes = vote_masks(proposals, _SCORE_WEIGHT * score_map + _LABEL_WEIGHT * label_signs)
        if votes is not None:
            cluster_logits += (_INSIDE_LOGIT - _OUTSIDE_LOGIT) * votes + _OUTSIDE_LOGIT
    return refiner.solve_logits(logits * _LOGIT_SCALE)
