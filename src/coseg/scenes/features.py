"""The deep features of a scene."""

from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.constants import Device
from coseg.core.types import Array, FloatArray, RgbArray
from coseg.features.deep import compute_grid_size, l2_normalize
from coseg.io.images import Photo
from coseg.networks.devices import resolve_device
from coseg.networks.dinov2 import PATCH_SIDE, Dinov2Blocks

_COARSE_MODEL = "facebook/dinov2-base"
_FINE_BLOCK_DEPTHS = (0.75, 1.0)
_FINE_PATCH_COUNT = 1100
_COARSE_PATCH_COUNT = 450


class SceneFeatures(NamedTuple):
    """Unit vectors of shape (rows, columns, blocks, embedding_dim). The field names are cache keys."""

    fine: Array
    coarse: Array

    def to_matrix(self) -> FloatArray:
        """Return a row per fine patch: its features at both scales, and its vertical position."""
        rows, columns = self.fine.shape[:2]
        coarse = self.coarse.reshape(*self.coarse.shape[:2], -1).astype(np.float32)
        row_resampler = _build_resampling_matrix(coarse.shape[0], rows)
        column_resampler = _build_resampling_matrix(coarse.shape[1], columns)
        upsampled = l2_normalize(column_resampler @ np.tensordot(row_resampler, coarse, 1))
        y = np.linspace(0, 1, rows, dtype=np.float32).repeat(columns)[:, None]
        return np.hstack([self.fine.reshape(len(y), -1), upsampled.reshape(len(y), -1), y])


class SceneFeatureExtractor:
    """Encodes an image twice, so that the errors of the two passes are partly independent.

    The small network gives a fine grid, for contours. A wider network, which classifies better, gives a
    coarse grid of the mirrored image. If `model` is given, it replaces both networks.
    """

    def __init__(self, model: str | None, device: Device = "cpu") -> None:
        self.model, self._device = model, resolve_device(device)
        self._fine = Dinov2Blocks(_FINE_BLOCK_DEPTHS, model, device=self._device)
        self._coarse = Dinov2Blocks([1], model or _COARSE_MODEL, device=self._device)

    @property
    def cache_key(self) -> str:
        networks = f"{self._fine.weights.fingerprint}-{self._coarse.weights.fingerprint}"
        precision = "" if self._device == "cpu" else "-float32"  # Only the CPU runs quantized graphs.
        return f"scene-{networks}-{_FINE_BLOCK_DEPTHS}-{_FINE_PATCH_COUNT}-{_COARSE_PATCH_COUNT}{precision}"

    def prepare_networks(self) -> None:
        self._fine.prepare_networks()
        self._coarse.prepare_networks()

    def __call__(self, image: Photo) -> SceneFeatures:
        fine = self._fine(_resize_to_grid(image, _FINE_PATCH_COUNT))
        coarse = self._coarse(np.ascontiguousarray(_resize_to_grid(image, _COARSE_PATCH_COUNT)[:, ::-1]))[
            :, ::-1
        ]
        by_block = fine.reshape(*fine.shape[:2], len(_FINE_BLOCK_DEPTHS), -1), coarse[:, :, None]
        return SceneFeatures(*(l2_normalize(tokens).astype(np.float16) for tokens in by_block))


def _resize_to_grid(image: Photo, patch_count: int) -> RgbArray:
    columns, rows = compute_grid_size(image.size, patch_count)
    return image.pixels((columns * PATCH_SIDE, rows * PATCH_SIDE))


def _build_resampling_matrix(source_length: int, target_length: int) -> Array:
    return cv2.resize(np.eye(source_length, dtype=np.float32), (source_length, target_length))
