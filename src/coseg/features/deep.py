"""DINOv2 features and saliency on a grid of patches."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coseg.core.box import Box
from coseg.core.constants import Device
from coseg.core.types import Array, FloatArray
from coseg.core.validation import validate_arguments
from coseg.io.images import Photo
from coseg.networks.dinov2 import PATCH_SIDE, Dinov2

_INVERSE_TEMPERATURE = 10


@dataclass(frozen=True, eq=False)
class PatchFeatures:
    """Features on a grid that spans the whole image or crop."""

    features: FloatArray
    """Rows x columns x D unit vectors."""
    saliency: FloatArray
    """Rows x columns, from 0 to 1."""
    cls_embedding: FloatArray
    """The class token as a unit vector, which describes the main subject."""
    attention_qk: FloatArray | None = None
    """As in `Dinov2Output`."""


class DeepFeatures:
    """Extracts DINOv2 features and saliency from images, preserving their aspect ratio.

    Args:
        model: A hub id or a model directory. The default is DINOv2-small with registers.
        patch_count: The approximate number of patches per image.
        threads: Threads per call. 0 uses every core.
        device: Where the network runs.

    Raises:
        OptionError: An argument has the wrong type, or `device` is not available.
    """

    @validate_arguments
    def __init__(
        self,
        model: str | Path | None = None,
        patch_count: int = 600,
        threads: int = 1,
        *,
        device: Device = "cpu",
    ) -> None:
        self._dinov2 = Dinov2(model, threads=threads, device=device)
        self.patch_count = patch_count

    @property
    def cache_key(self) -> str:
        return f"{self._dinov2.network.key}-{self.patch_count}"

    def prepare_networks(self) -> None:
        self._dinov2.network.prepare()

    def __call__(self, image: Photo, box: Box | None = None, patch_count: int | None = None) -> PatchFeatures:
        """Extract the features of `box`, or of the whole image. `patch_count` overrides the default."""
        box = Box(*box) if box else None
        columns, rows = compute_grid_size(box.size if box else image.size, patch_count or self.patch_count)
        output = self._dinov2(image.pixels((columns * PATCH_SIDE, rows * PATCH_SIDE), box))
        features = l2_normalize(output.features)
        return PatchFeatures(
            features,
            _compute_saliency(features, output.cls_attention),
            l2_normalize(output.cls_embedding),
            output.attention_qk,
        )


def compute_grid_size(size: tuple[int, int], patch_count: int) -> tuple[int, int]:
    """Return the columns and rows of nearly square patches for an image of this width and height."""
    short_side = max(2, round((patch_count * min(size) / max(size)) ** 0.5))
    long_side = max(2, round(patch_count / short_side))
    return (long_side, short_side) if size[0] >= size[1] else (short_side, long_side)


def l2_normalize(vectors: Array) -> FloatArray:
    """Scale vectors along the last axis to unit length. Zero vectors are unchanged."""
    vectors = np.asarray(vectors, np.float32)
    norms = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    normalized: FloatArray = vectors / np.maximum(norms, np.float32(1e-12))[..., None]
    return normalized


def build_similarity_smoother(features: FloatArray) -> FloatArray:
    """Return the N x N row-stochastic matrix that averages values over similar unit `features`."""
    weights: FloatArray = features @ features.T
    weights -= 1
    weights *= _INVERSE_TEMPERATURE
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _compute_saliency(features: FloatArray, cls_attention: FloatArray) -> FloatArray:
    """Attention peaks on a few patches of an object, so smooth it over similar patches."""
    flat = features.reshape(-1, features.shape[-1])
    smoothed = build_similarity_smoother(flat) @ np.sqrt(cls_attention).mean(axis=-1).ravel()
    smoothed -= smoothed.min()
    saliency: Array = (smoothed / max(smoothed.max(), 1e-12)).reshape(features.shape[:2])
    return saliency
