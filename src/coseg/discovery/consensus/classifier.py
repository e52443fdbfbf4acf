"""Scoring the patches of any crop for each cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.clustering import compute_mean_pairwise_similarity
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.discovery.consensus.region_clusters import RegionCluster, stack_embeddings
from coseg.features.deep import l2_normalize
from coseg.solvers.ridge import fit_ridge, solve_ridge

RESPONSE_THRESHOLD = 0.5  # The response that corresponds to a score of 0.
_POSITIVE_RESPONSE = 0.85
_MAX_BACKGROUND_RESPONSE = 0.2
_MIN_SUPPORTING_RESPONSE = 0.1
_PEAK_RANK = 3
_PEAK_RANGE = 0.3, 1.5
_MIN_DIVISOR = 0.05
_MIN_CLUSTER_SIMILARITY = 0.4
_L2_PENALTY = 0.003
_KERNEL_L2_PENALTY = 0.2
_KERNEL_BANDWIDTH = np.float32(0.3)


@dataclass(frozen=True, eq=False)
class CropPrediction:
    """The classifier's output for one crop.

    Attributes:
        scores: (clusters, rows, columns), from about -1 to 1. An absent cluster scores -1 everywhere.
        presence_logits: The logit that the crop contains each cluster.
    """

    crop: CropFeatures
    scores: FloatArray
    presence_logits: FloatArray

    @property
    def is_empty(self) -> bool:
        return bool(self.presence_logits.max() <= 0)

    @property
    def foreground(self) -> Mask:
        """Whether each patch scores above 0 for any cluster."""
        return np.asarray(self.scores.max(axis=0) > 0)


@dataclass(frozen=True, eq=False)
class PatchClassifier:
    """A ridge regression from features to clusters. Fitted to the group, it averages out per-image errors.

    Attributes:
        coefficients: (embedding_dim, clusters).
        intercepts: (clusters,).
        centroids: Each cluster's mean embedding, scaled so that its product with a typical member is near 1.
        support_vectors: The L2-normalized features of patch clusters that a user labeled.
        dual_coefficients: (support_vectors, clusters): the weights of a kernel ridge correction.
    """

    coefficients: FloatArray
    intercepts: FloatArray
    centroids: FloatArray
    support_vectors: FloatArray
    dual_coefficients: FloatArray

    @classmethod
    def fit(cls, clusters: Sequence[RegionCluster]) -> PatchClassifier:
        """Fit to the crops that contain the clusters' regions. The rest of those crops is background."""
        targets_by_crop: dict[CropFeatures, FloatArray] = {}
        for index, cluster in enumerate(clusters):
            for region in cluster:
                zeros = np.zeros((len(region.patch_clusters), len(clusters)), np.float32)
                targets_by_crop.setdefault(region.crop, zeros)[region.patch_clusters, index] = 1
        features = np.concatenate([crop.patch_cluster_features for crop in targets_by_crop])
        sample_weight = np.concatenate([crop.patch_cluster_areas for crop in targets_by_crop])
        targets = np.concatenate(list(targets_by_crop.values()))
        centroids = np.stack([_compute_centroid(stack_embeddings(cluster)) for cluster in clusters])
        # A sample that belongs to several clusters keeps only the most similar of them.
        nearest = (features @ centroids.T + 2 * targets).argmax(axis=1)
        targets *= np.eye(len(clusters), dtype=np.float32)[nearest]
        coefficients, intercepts = fit_ridge(features, targets, sample_weight, _L2_PENALTY)
        # The penalty shrinks a rare cluster most, so rescale all to the same mean response on their samples.
        weights = targets * sample_weight[:, None]
        means = ((features @ coefficients + intercepts) * weights).sum(axis=0) / (weights.sum(axis=0) + 1e-9)
        gain = _POSITIVE_RESPONSE / np.maximum(means, _MIN_DIVISOR)
        return cls(coefficients * gain, intercepts * gain, centroids, features[:0], targets[:0])

    def fit_corrections(self, features: FloatArray, targets: FloatArray) -> PatchClassifier:
        """Return a classifier whose responses near `features` are moved toward the binary `targets`."""
        responses = self.compute_responses(features)
        # A response that overshoots its target is not an error.
        residuals = np.where(targets > 0, (_POSITIVE_RESPONSE - responses).clip(0), -responses.clip(0))
        return self.fit_residuals(features, residuals)

    def fit_residuals(self, features: FloatArray, residuals: FloatArray) -> PatchClassifier:
        """Return a classifier that adds `residuals` to the responses near `features`, by kernel ridge."""
        vectors = l2_normalize(features)
        gram = _compute_kernel(vectors, vectors).astype(np.float64)
        dual_coefficients = solve_ridge(gram, residuals, _KERNEL_L2_PENALTY)
        return replace(
            self,
            support_vectors=np.concatenate([self.support_vectors, vectors]),
            dual_coefficients=np.concatenate([self.dual_coefficients, dual_coefficients]),
        )

    def compute_responses(self, features: Array) -> FloatArray:
        """Map (..., embedding_dim) to (..., clusters): about 1 on a cluster's objects, and 0 elsewhere."""
        features = features.astype(np.float32, copy=False)
        responses: FloatArray = features @ self.coefficients + self.intercepts
        if len(self.support_vectors):
            kernel = _compute_kernel(
                l2_normalize(features).reshape(-1, features.shape[-1]), self.support_vectors
            )
            responses += (kernel @ self.dual_coefficients).reshape(responses.shape)
        return responses

    def predict(self, crop: CropFeatures, presence_logits: FloatArray | None = None) -> CropPrediction:
        """Score the patches of `crop`. The `presence_logits` are estimated unless they are given."""
        responses = self.compute_responses(crop.features).transpose(2, 0, 1)
        if presence_logits is None:
            presence_logits = self._estimate_presence(crop, responses)
        is_present = presence_logits > 0
        # Add the positive responses of absent clusters to each similar present cluster, so that confusable
        # parts, such as a cow's legs that respond as sheep, are not left unlabeled.
        transferred = np.tensordot(self._is_similar[:, ~is_present], responses[~is_present].clip(0), axes=1)
        scores = np.full(responses.shape, -1, np.float32)
        for index in np.flatnonzero(is_present):
            response = responses[index] + transferred[index] * (responses[index] > _MIN_SUPPORTING_RESPONSE)
            response = response / np.sqrt(np.clip(_compute_peak(response), *_PEAK_RANGE))
            scores[index] = 2 * _fill_holes(response, crop) - 1
        return CropPrediction(crop, scores, presence_logits)

    @cached_property
    def _is_similar(self) -> Mask:
        return l2_normalize(self.centroids) @ l2_normalize(self.centroids).T > _MIN_CLUSTER_SIMILARITY

    def _estimate_presence(self, crop: CropFeatures, responses: FloatArray) -> FloatArray:
        """Return a logit per cluster, from the patch clusters that exceed half of its maximum response."""
        pooled = np.stack([crop.pool_patches(response) for response in responses])
        logits = np.empty(len(responses), np.float32)
        for index, response in enumerate(pooled):
            match = np.maximum(response - response.max() / 2, 0) + 1e-9
            weights = match * crop.patch_cluster_areas / (match @ crop.patch_cluster_areas)
            peak = min(_compute_peak(responses[index]), 1.1)
            similarity = self.centroids[index] @ crop.compute_embedding(match)
            saliency = weights @ crop.patch_cluster_saliency
            competing_response = np.delete(pooled @ weights, index).max(initial=0)
            # The coefficients are fitted; see "Where the constants come from" in docs/consensus.md.
            logits[index] = 4.2 * peak + 8.1 * similarity + 2 * saliency - 5.5 * competing_response - 7.1
        return logits


def _compute_centroid(embeddings: FloatArray) -> FloatArray:
    scale = max(compute_mean_pairwise_similarity(embeddings), _MIN_DIVISOR) ** 0.5
    centroid: FloatArray = embeddings.mean(axis=0) / scale
    return centroid


def _fill_holes(response: FloatArray, crop: CropFeatures) -> FloatArray:
    """Raise the response in holes that do not resemble the background, such as a bottle's label."""
    is_low = response < RESPONSE_THRESHOLD
    _, components = cv2.connectedComponents(
        np.pad(is_low, 1, constant_values=True).view(np.uint8), connectivity=4
    )
    is_exterior = components[1:-1, 1:-1] == components[0, 0]
    holes, background = is_low & ~is_exterior, is_exterior & (response < _MAX_BACKGROUND_RESPONSE)
    if holes.any() and background.any():
        similarity = l2_normalize(crop.features[holes]) @ l2_normalize(crop.features[background]).T
        response[holes] = np.maximum(response[holes], 2 * (1 - similarity.max(axis=1)))
    return response


def _compute_kernel(features: FloatArray, support_vectors: FloatArray) -> FloatArray:
    """Return the RBF kernel between two sets of unit vectors."""
    kernel: FloatArray = np.exp((features @ support_vectors.T - 1) / _KERNEL_BANDWIDTH)
    return kernel


def _compute_peak(response: FloatArray) -> float:
    """Return the maximum of a response map, ignoring a few outlying patches."""
    return float(np.partition(response, -_PEAK_RANK, axis=None)[-_PEAK_RANK])
