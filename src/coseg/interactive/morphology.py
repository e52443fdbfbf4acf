"""Distance transforms, dilation and connected components of boolean masks."""

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.types import Array, FloatArray, Mask

_MAX_DISTANCE = 1e4


def compute_distance_to(mask: Mask) -> FloatArray:
    """Return each cell's distance to the nearest true cell, or `_MAX_DISTANCE` if `mask` is empty."""
    distance: Array = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    return distance.clip(0, _MAX_DISTANCE)


def compute_signed_distance(mask: Mask) -> FloatArray:
    """Return each cell's distance to the boundary of `mask`: positive inside, negative outside."""
    return compute_distance_to(~mask) - compute_distance_to(mask)


def compute_bounding_box(mask: Mask) -> Box:
    """Return the smallest box that contains the true cells. Its area is 0 if there are none."""
    return Box(*cv2.boundingRect(mask.view(np.uint8)))


def create_border_mask(shape: tuple[int, ...]) -> Mask:
    mask = np.ones(shape, bool)
    mask[1:-1, 1:-1] = False
    return mask


def dilate_mask(mask: Mask, radius: int = 1) -> Mask:
    side = 2 * radius + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def select_seeded_components(mask: Mask, seeds: Mask) -> Mask:
    """Return `seeds` and the components of `mask` that are 4-connected to a seed."""
    components: Array = cv2.connectedComponents((mask | seeds).view(np.uint8), connectivity=4)[1]
    is_seeded = np.zeros(components.max() + 1, bool)
    is_seeded[components[seeds]] = True
    selected: Mask = is_seeded[components]
    return selected
