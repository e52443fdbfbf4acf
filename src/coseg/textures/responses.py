"""The per-pixel features that are clustered into textons."""

from collections.abc import Sequence

import cv2
import numpy as np

from coseg.core.types import FloatArray, RgbArray
from coseg.features.filters import compute_filter_responses, extract_neighborhoods

# Model files and `feature_weights` use these strings as keys.
FILTERS, NEIGHBORHOODS, COLOR = "filters", "neighbourhoods", "colour"

_NEIGHBORHOOD_SIDE = 5
_GAUSSIAN_FILTER_COUNT = 4
"""The last filters of the bank, which measure brightness rather than contrast."""
_CONTRAST_SCALE = 8.0
# Each scale is the intensity difference that counts as much as a contrast ratio of e.
_GAUSSIAN_SCALE = 100.0
_LUMA_SCALE = 50.0
_CHROMA_SCALE = 15.0


def compute_responses(rgb: RgbArray, feature_names: Sequence[str], stride: int) -> list[FloatArray]:
    """Return an array of shape (points, dimensions) per feature, with a point at every `stride`th pixel."""
    ycrcb = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
    gray = np.ascontiguousarray(ycrcb[..., 0])
    means = cv2.boxFilter(ycrcb, cv2.CV_32F, (_NEIGHBORHOOD_SIDE,) * 2, borderType=cv2.BORDER_REFLECT)
    means = means[::stride, ::stride].reshape(-1, 3)
    color = (means - 128) / np.array([_LUMA_SCALE, _CHROMA_SCALE, _CHROMA_SCALE], np.float32)

    filters = compute_filter_responses(gray, stride).reshape(len(means), -1)
    _compress_contrast(filters[:, :-_GAUSSIAN_FILTER_COUNT])
    filters[:, -_GAUSSIAN_FILTER_COUNT:] /= _GAUSSIAN_SCALE
    neighborhoods = extract_neighborhoods(gray, _NEIGHBORHOOD_SIDE, stride).reshape(len(means), -1)
    neighborhoods = neighborhoods - means[:, :1]
    _compress_contrast(neighborhoods)
    responses = {FILTERS: filters, NEIGHBORHOODS: np.hstack([neighborhoods, color]), COLOR: color}
    return [responses[name] for name in feature_names]


def _compress_contrast(responses: FloatArray) -> None:
    """Replace each row's norm by its logarithm in place: Weber's law, as in Malik et al. (2001)."""
    norms = np.sqrt(np.einsum("nd,nd->n", responses, responses)) + np.float32(1e-6)
    responses *= (np.log1p(norms / _CONTRAST_SCALE) / norms)[:, None]
