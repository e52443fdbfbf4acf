"""Filtering the connected components of a mask."""

import cv2
import numpy as np

from coseg.core.types import Mask


def remove_small_components(mask: Mask, min_fraction: float, sufficient_area: float = np.inf) -> Mask:
    """Keep the components that exceed `min_fraction` of the largest one's area, or `sufficient_area`."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    areas[0] = 0
    is_kept = areas > min(min_fraction * areas.max(), sufficient_area)
    filtered: Mask = np.take(is_kept, labels.astype(np.intp))
    return filtered
