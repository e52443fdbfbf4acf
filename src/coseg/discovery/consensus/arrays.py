"""Subsampling, resizing and dilation, as this package uses them."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, Mask


def subsample[Item](items: Sequence[Item], max_count: int) -> Sequence[Item]:
    """Return at most `max_count` evenly spaced items of a non-empty sequence."""
    return items[:: math.ceil(len(items) / max_count)]


def resize_mask(mask: Mask, size: tuple[int, int]) -> FloatArray:
    """Return the fraction that `mask` covers of each cell of a grid with this width and height."""
    coverage: Array = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return coverage


def dilate_mask(mask: Mask, radius: int = 1) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)) > 0
