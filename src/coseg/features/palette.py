"""Quantization of an image to a small palette, for spatially varying color statistics."""

from dataclasses import dataclass

import cv2
import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, RgbArray
from coseg.solvers.kmeans import compute_squared_distances, refine_centers, select_farthest_points

_COLOR_COUNT = 64
_SAMPLE_SIZE = 2500
_BLOCK_SIZE = 256
_MIN_SIMILARITY = 1e-6
"""Smaller values are set to 0, because subnormal numbers slow down every product that they enter."""


def convert_to_weighted_lab(rgb: RgbArray) -> FloatArray:
    """Return Lab with doubled chroma, since hue separates objects more reliably than shading does."""
    scaled: Array = cv2.transform(
        cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab).astype(np.float32), np.diag(np.array([1, 2, 2], np.float32))
    )
    return scaled


@dataclass(frozen=True, eq=False)
class Palette:
    colors: FloatArray
    """K x 3, in the space of `convert_to_weighted_lab`."""
    indices: Array
    """H x W uint8 indices into `colors`."""

    @classmethod
    def from_image(cls, rgb: RgbArray) -> Palette:
        """Fit k-means with farthest-first initialization, which keeps the rare colors of small objects."""
        pixels = convert_to_weighted_lab(rgb).reshape(-1, 3)
        sample = pixels[np.random.default_rng(0).integers(len(pixels), size=_SAMPLE_SIZE)]
        colors, _ = refine_centers(sample, select_farthest_points(sample, _COLOR_COUNT), iterations=4)
        return cls(colors, _quantize_pixels(pixels, colors).reshape(rgb.shape[:2]))

    def compute_similarity(self, sigma: float) -> FloatArray:
        """Return the K x K Gaussian kernel of the distances between the colors."""
        similarity: FloatArray = np.exp(
            compute_squared_distances(self.colors, self.colors) / np.float32(-2 * sigma**2)
        )
        similarity[similarity < _MIN_SIMILARITY] = 0
        return similarity


@kernel
def _quantize_pixels(pixels: FloatArray, colors: FloatArray) -> Array:
    """Return each pixel's nearest color. Channel-major blocks vectorize, and need no N x K distances."""
    indices = np.empty(len(pixels), np.uint8)
    block = np.zeros((3, _BLOCK_SIZE), np.float32)
    min_distances, best_indices = np.empty(_BLOCK_SIZE, np.float32), np.empty(_BLOCK_SIZE, np.int32)
    for start in range(0, len(pixels), _BLOCK_SIZE):
        count = min(_BLOCK_SIZE, len(pixels) - start)
        for i in range(count):
            for channel in range(3):
                block[channel, i] = pixels[start + i, channel]
            min_distances[i] = np.inf
        for color_index in range(len(colors)):
            lightness, a, b = colors[color_index, 0], colors[color_index, 1], colors[color_index, 2]
            for i in range(count):
                dl, da, db = block[0, i] - lightness, block[1, i] - a, block[2, i] - b
                distance = dl * dl + da * da + db * db
                best_indices[i] = color_index if distance < min_distances[i] else best_indices[i]
                min_distances[i] = min(distance, min_distances[i])
        for i in range(count):
            indices[start + i] = best_indices[i]
    return indices
