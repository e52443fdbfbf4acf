"""The DINOv2 features of a full image or of a crop, and their form in the descriptor cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.types import Array, FloatArray, Mask, RgbArray
from coseg.discovery.method import Description
from coseg.features.deep import DeepFeatures, PatchFeatures, build_similarity_smoother, l2_normalize
from coseg.io.images import Photo, fit_size
from coseg.regions.attention import compute_attention_affinity
from coseg.solvers.kmeans import refine_centers, select_farthest_points
from coseg.solvers.otsu import compute_otsu_threshold

_PATCH_CLUSTER_COUNT = 48
_KMEANS_ITERATIONS = 3
_ATTENTION_QUERY_STRIDE = 2
SALIENCY_OFFSET = 0.2  # Gives patch clusters without saliency some weight in an embedding.

# Maps each field of `CropFeatures` to its key in the descriptor cache. A changed key needs a new `cache_key`.
_SERIALIZED_KEYS = {
    "box": "place",
    "rgb": "rgb",
    "features": "features",
    "saliency": "saliency",
    "cls_embedding": "summary",
    "attention_qk": "binding",
    "patch_cluster_map": "part_of",
    "patch_cluster_features": "part_features",
    "attention_affinity": "part_bonds",
    "is_static": "still",
}


@dataclass(frozen=True, eq=False)
class CropFeatures:
    """The patch features of a crop, which may be the full image, and their k-means clusters.

    Patches are scored to segment a crop. The few dozen patch clusters are what crops are compared by.

    Attributes:
        box: The crop, in the pixels of the full-size image.
        rgb: The crop at its working size, (height, width, 3) uint8.
        features: (rows, columns, embedding_dim) float16, each averaged with similar patches of the crop.
        saliency: (rows, columns) float32, from 0 to 1.
        cls_embedding: The L2-normalized class token, (embedding_dim,) float32.
        attention_qk: The queries and keys of the instance-selective attention heads, float16.
        patch_cluster_map: The patch cluster of each patch, (rows, columns) uint8.
        patch_cluster_features: The mean features, (patch_clusters, embedding_dim) float32.
        attention_affinity: (patch_clusters, patch_clusters) float32. Row i holds the fraction of the
            attention to patch cluster i that comes from each patch cluster.
        is_static: Whether each patch cluster is known to belong to the group's static background.
    """

    box: Box
    rgb: RgbArray
    features: Array
    saliency: FloatArray
    cls_embedding: FloatArray
    attention_qk: Array
    patch_cluster_map: Array
    patch_cluster_features: FloatArray
    attention_affinity: FloatArray
    is_static: Mask

    @classmethod
    def from_patch_features(cls, box: Box, rgb: RgbArray, patches: PatchFeatures) -> CropFeatures:
        assert patches.attention_qk is not None
        features = patches.features.reshape(patches.saliency.size, -1)
        features = build_similarity_smoother(features) @ features
        labels, means = _cluster_patches(features, int(patches.saliency.argmax()))
        return cls(
            box=Box(*box),
            rgb=rgb,
            features=features.astype(np.float16).reshape(patches.features.shape),
            saliency=patches.saliency,
            cls_embedding=patches.cls_embedding,
            attention_qk=patches.attention_qk.astype(np.float16),
            patch_cluster_map=labels.reshape(patches.saliency.shape),
            patch_cluster_features=means,
            attention_affinity=_pool_attention(patches.attention_qk, labels),
            is_static=np.zeros(len(means), bool),
        )

    @classmethod
    def from_image(
        cls, image: Photo, box: Box, backbone: DeepFeatures, max_side: int, patch_count: int | None = None
    ) -> CropFeatures:
        """Run `backbone` on `box` of `image`. The working size has at most `max_side` pixels per side."""
        rgb = image.pixels(fit_size(box.size, max_side), box)
        return cls.from_patch_features(box, rgb, backbone(image, box, patch_count))

    @property
    def working_size(self) -> tuple[int, int]:
        """The width and height of `rgb`."""
        return self.rgb.shape[1], self.rgb.shape[0]

    @property
    def grid_size(self) -> tuple[int, int]:
        """The number of columns and rows of patches."""
        return self.saliency.shape[1], self.saliency.shape[0]

    @cached_property
    def patch_cluster_areas(self) -> FloatArray:
        """The fraction of the crop that each patch cluster covers."""
        return self._compute_fractions(np.ones(self.saliency.shape))

    @cached_property
    def border_fractions(self) -> FloatArray:
        """The fraction of the crop's outermost patches that belongs to each patch cluster."""
        border = np.ones(self.saliency.shape)
        border[1:-1, 1:-1] = 0
        return self._compute_fractions(border)

    @property
    def border_feature(self) -> FloatArray:
        """The mean feature of the outermost patches, which estimates that of the background."""
        return self.border_fractions @ self.patch_cluster_features

    @cached_property
    def patch_cluster_saliency(self) -> FloatArray:
        return self.pool_patches(self.saliency)

    @cached_property
    def is_salient(self) -> Mask:
        """Whether each patch cluster reaches Otsu's threshold of saliency. The most salient always does."""
        threshold = min(
            compute_otsu_threshold(self.saliency.ravel()), float(self.patch_cluster_saliency.max())
        )
        return self.patch_cluster_saliency >= threshold

    def pool_patches(self, values: Array) -> FloatArray:
        """Average a (rows, columns) array within each patch cluster."""
        labels = self.patch_cluster_map.ravel()
        return (np.bincount(labels, values.ravel()) / np.bincount(labels)).astype(np.float32)

    def compute_embedding(self, weights: Array) -> FloatArray:
        """Return the L2-normalized mean feature of the patch clusters, weighted by area times `weights`."""
        return l2_normalize((self.patch_cluster_areas * weights) @ self.patch_cluster_features)

    def compute_salient_embedding(self, patch_clusters: Mask) -> FloatArray:
        """Return the embedding of the selected patch clusters, weighted by their saliency."""
        return self.compute_embedding(patch_clusters * (self.patch_cluster_saliency + SALIENCY_OFFSET))

    def compute_slices(self, box: Box, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Return the rows and columns that `box` of the image touches in a map of this crop with `shape`."""
        left, top, right, bottom = box.translate(-self.box.x, -self.box.y).corners
        (width, height), (rows, columns) = self.box.size, shape
        return (
            slice(top * rows // height, math.ceil(bottom * rows / height)),
            slice(left * columns // width, math.ceil(right * columns / width)),
        )

    def erase_crops(self, array: Array, crops: Sequence[CropFeatures]) -> Array:
        """Return a copy of `array`, a map of this crop, that is 0 inside the boxes of `crops`."""
        array = array.copy()
        for crop in crops:
            array[self.compute_slices(crop.box, array.shape)] = 0
        return array

    def resize_labels(self, labels: Array) -> Array:
        """Resample a label map of the crop to the working size."""
        return cv2.resize(labels, self.working_size, interpolation=cv2.INTER_NEAREST_EXACT)

    def _compute_fractions(self, weights: Array) -> FloatArray:
        sums = np.bincount(self.patch_cluster_map.ravel(), weights.ravel())
        return (sums / sums.sum()).astype(np.float32)


def serialize_crops(crops: Sequence[CropFeatures]) -> Description:
    return {
        f"{key}{index}": np.asarray(getattr(crop, field))
        for index, crop in enumerate(crops)
        for field, key in _SERIALIZED_KEYS.items()
    }


def deserialize_crops(description: Description) -> list[CropFeatures]:
    """Return the features of the full image, followed by those of any detail crops."""
    crops = []
    for index in range(len(description) // len(_SERIALIZED_KEYS)):
        arrays = {field: description[f"{key}{index}"] for field, key in _SERIALIZED_KEYS.items()}
        crops.append(CropFeatures(Box(*arrays.pop("box").tolist()), **arrays))
    return crops


def _cluster_patches(features: FloatArray, first_index: int) -> tuple[Array, FloatArray]:
    """Run spherical k-means. Farthest-first initialization gives a small object clusters of its own."""
    initial_centers = select_farthest_points(l2_normalize(features), _PATCH_CLUSTER_COUNT, first_index)
    centers, labels = refine_centers(features, initial_centers, _KMEANS_ITERATIONS, "cosine")
    nonempty, labels = np.unique(labels, return_inverse=True)
    return labels.astype(np.uint8), centers[nonempty]


def _pool_attention(attention_qk: FloatArray, labels: Array) -> FloatArray:
    one_hot = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    queries = slice(None, None, _ATTENTION_QUERY_STRIDE)
    received = (one_hot[queries].T @ compute_attention_affinity(attention_qk, queries) @ one_hot).T
    affinity: Array = received / received.sum(axis=1, keepdims=True)
    return affinity
