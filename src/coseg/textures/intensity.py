"""One intensity scale for samples and images that have more than 8 bits per channel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coseg.core.types import Array, RgbArray
from coseg.io.decoding import estimate_white_level
from coseg.io.images import Photo

_RANGE_MARGIN = 0.25
_MEDIAN_STRIDE = 8
_UNIT_RANGE_LIMIT = 2
"""An image whose values are all below this is taken to range from 0 to 1."""


class IntensityScale(NamedTuple):
    """Maps the stored values `low` and `high` to 0 and 255. `white` corresponds to 255 in an 8-bit image.

    If each image were scaled by its own maximum, a dark sample would not match its texture in the image.
    """

    low: float = 0.0
    high: float = 255.0
    white: float = 255.0

    @classmethod
    def from_arrays(cls, arrays: Sequence[Array]) -> IntensityScale:
        """Return the scale that stretches the range of these `read_intensities` results over 8 bits."""
        high_depth = [array for array in arrays if array.dtype != np.uint8]
        if not high_depth:
            return cls()
        minimum = min(float(array.min()) for array in high_depth)
        maximum = max(float(array.max()) for array in high_depth)
        white = estimate_white_level(maximum, high_depth[0].dtype.kind == "f")
        if len(high_depth) < len(arrays) or minimum == maximum:
            return cls(min(minimum, 0), white, white)
        margin = _RANGE_MARGIN * (maximum - minimum)
        return cls(max(minimum - margin, min(minimum, 0)), min(maximum + margin, white), white)

    def convert_to_rgb(self, array: Array) -> RgbArray:
        if array.dtype == np.uint8 and (self.low, self.high) == (0, self.white):
            return array
        values = array.astype(np.float32)
        values *= self.white / 255 if array.dtype == np.uint8 else 1
        values -= self.low
        values *= 255 / (self.high - self.low)
        rgb: RgbArray = np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8)
        return rgb if rgb.shape[2] == 3 else rgb.repeat(3, axis=2)

    def read_rgb(self, image: Photo) -> RgbArray:
        """Scale `image`, starting from its 8-bit form if its range is incompatible with the samples'."""
        values = read_intensities(image)
        is_too_bright = np.median(values[::_MEDIAN_STRIDE, ::_MEDIAN_STRIDE]) > self.white
        is_incompatible = is_too_bright or values.max() < _UNIT_RANGE_LIMIT < self.white
        return self.convert_to_rgb(image.pixels() if is_incompatible or self == IntensityScale() else values)


def read_intensities(image: Photo) -> Array:
    """Return the values at their stored bit depth, with shape (height, width, 1 or 3)."""
    values = image.read_full_depth()
    if values is None:
        return image.pixels()
    values = np.atleast_3d(values)[..., :3]
    return np.nan_to_num(values, posinf=0, neginf=0) if values.dtype.kind == "f" else values
