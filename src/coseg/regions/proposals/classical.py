"""Region proposals without a network: seeded graph cuts over superpixels."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, Mask, RgbArray
from coseg.io.images import Photo
from coseg.regions.proposals.superpixel_cut import SuperpixelCutter
from coseg.regions.region_set import RegionSet
from coseg.regions.superpixels import SuperpixelGrid
from coseg.solvers.kmeans import compute_squared_distances
from coseg.solvers.shortest_paths import find_shortest_paths

if TYPE_CHECKING:
    from coseg.features.deep import PatchFeatures

_SEED_COUNT = 12
_SALIENCY_BIASES = (0, -1, 1, -2)
_MAX_SEED_DISTANCE = 200.0
_MAX_BORDER_DISTANCE = 500.0
_BORDER_NEIGHBOR_COUNT = 10
_LAB_WEIGHTS = (0.7, 1.3, 1.3)
_DENSITY_SIGMA = 10
_DENSITY_STRIDE = 5


class ClassicalSource:
    """Proposals from seeded graph cuts, after Endres and Hoiem (ECCV 2010).

    Untrained cues replace the paper's boundary, affinity and ranking models. A saliency map, which measures
    contrast with the image border, is cut at several thresholds and provides the seeds. Each seed is then
    cut out with the superpixels that are similar to it and reachable from it without crossing an edge.
    """

    cache_key = "classical-2"
    needs_patches = False

    def propose(self, photo: Photo, rgb: RgbArray, patches: PatchFeatures | None) -> RegionSet:
        """See `Source.propose`."""
        cutter = SuperpixelCutter(rgb, cell_size=7, smoothness=2.5)
        grid = cutter.grid
        features = _compute_features(rgb, grid)
        # Subtract the noise level, which would otherwise accumulate across a wide background.
        contrast = np.maximum(cutter.color_distances - np.median(cutter.color_distances), 0)
        edge_lengths = np.where(grid.boundary_lengths > 0, contrast + 0.1, np.inf)
        logits = _compute_saliency_logits(grid, features, edge_lengths)
        saliency = 1 / (1 + np.exp(-logits))
        masks = [cutter.segment(logits + bias) for bias in _SALIENCY_BIASES]
        priority = cv2.GaussianBlur(saliency, (0, 0), 1)
        for _ in range(_SEED_COUNT):
            seed = priority == priority.max()
            feature_distances = np.linalg.norm(features - features[seed.argmax()], axis=1).reshape(grid.shape)
            geodesic_distances, _ = find_shortest_paths(edge_lengths, seed, _MAX_SEED_DISTANCE)
            scores = np.maximum(2.5 - feature_distances / 15 - geodesic_distances / 15, -3) + 0.3 * logits
            masks.append(cutter.segment(scores))
            priority *= 1 - np.maximum(np.exp(-geodesic_distances / 10), 0.9 * masks[-1])
        return cutter.create_proposals(masks, saliency)


def _compute_features(rgb: RgbArray, grid: SuperpixelGrid) -> FloatArray:
    """Return Lab color and texture energy on a common scale, (superpixel_count, 4)."""
    laplacian = np.abs(cv2.Laplacian(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.CV_32F))
    features = np.dstack([grid.colors * _LAB_WEIGHTS, 8 * np.log(grid.compute_means(laplacian) + 2)])
    return features.reshape(-1, 4).astype(np.float32)


def _compute_saliency_logits(
    grid: SuperpixelGrid, features: FloatArray, edge_lengths: FloatArray
) -> FloatArray:
    """Return each superpixel's foreground logit, assuming that the image border is mostly background."""
    sides = np.zeros((4, *grid.shape), bool)
    top, left, right, bottom = sides
    top[0] = left[:, 0] = right[:, -1] = bottom[-1] = True
    # The bottom is excluded because subjects often touch it.
    geodesic_distances, _ = find_shortest_paths(edge_lengths, top | left | right, _MAX_BORDER_DISTANCE)
    border_distances = np.sqrt(compute_squared_distances(features, features[sides.any(0).ravel()]))
    border_contrast = np.sort(border_distances, axis=1)[:, :_BORDER_NEIGHBOR_COUNT].mean(1)
    side_densities = np.sort([_estimate_density(features, side.ravel()) for side in sides], axis=0)
    image_density = _estimate_density(features, np.arange(len(features)) % _DENSITY_STRIDE == 0)
    border_rarity = -np.log(side_densities[:-1].mean(0) / (image_density + 1e-3) + 0.1)
    texture_energy = cv2.GaussianBlur(features[:, 3].reshape(grid.shape), (0, 0), 1)
    offsets = grid.centroids / grid.labels.shape[::-1] - 0.5
    center_prior = np.exp(-np.square(offsets).sum(-1) / 0.16)
    cues = ((2.5, geodesic_distances), (2, border_contrast), (2, border_rarity), (1, texture_energy))
    evidence = sum(weight * _normalize_cue(cue).reshape(grid.shape) for weight, cue in cues)
    return np.asarray(2.5 * center_prior - 5.2 + evidence, np.float32)


def _estimate_density(features: FloatArray, is_sample: Mask) -> Array:
    squared_distances = compute_squared_distances(features, features[is_sample])
    density: Array = np.exp(squared_distances / (-2 * _DENSITY_SIGMA**2)).mean(1)
    return density


def _normalize_cue(cue: Array) -> Array:
    """Map the minimum to 0 and the 98th percentile to 1, and clip."""
    cue = cue - cue.min()
    normalized: Array = np.minimum(cue / max(float(np.percentile(cue, 98)), 1e-3), 1)
    return normalized
