"""Color contrast between neighboring pixels."""

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.solvers.maxflow import NEIGHBOR_OFFSETS


def compute_contrast_weights(image: Array, direction_count: int = 4) -> FloatArray:
    """Return GrabCut's `edges` for `GridCut`: 1 between equal colors, and near 0 across a strong edge."""
    height, width = image.shape[:2]
    padded = cv2.copyMakeBorder(image, 0, 1, 1, 1, cv2.BORDER_REPLICATE).astype(np.float32, copy=False)
    edges = np.empty((direction_count, height, width), np.float32)
    for direction, (dy, dx) in enumerate(NEIGHBOR_OFFSETS[:direction_count]):
        difference = padded[dy : dy + height, 1 + dx : 1 + dx + width] - padded[:height, 1:-1]
        edges[direction] = cv2.transform(difference * difference, np.ones((1, 3), np.float32))
    edges *= -1 / max(2 * float(edges.mean()), 1e-6)
    np.exp(edges, out=edges)
    edges[2:] *= 0.5**0.5  # Diagonal neighbors are farther apart.
    return edges
