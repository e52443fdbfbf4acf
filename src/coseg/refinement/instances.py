"""Splitting the mask of one class into instances."""

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.features.deep import l2_normalize
from coseg.features.histograms import compute_region_histograms, relabel_sequential
from coseg.refinement.normalized_cut import MIN_INSTANCE_PATCHES, ComponentGraph
from coseg.regions.attention import compute_attention_affinity

_MIN_PATCH_COVERAGE = 0.25
_SAMPLES_PER_PATCH_SIDE = 6
_MAX_DISSIMILARITY = 0.35
"""A larger cosine distance is no further evidence that two segments are parts of one instance."""


def split_instances(
    mask: Mask, features: Array, attention_qk: Array, color_histograms: FloatArray | None = None
) -> Array:
    """Split each connected component where instances touch, and merge the segments of occluded instances.

    Args:
        mask: The pixels of one class, (height, width).
        features: `PatchFeatures.features`, (rows, columns, embedding_dim).
        attention_qk: `PatchFeatures.attention_qk`.
        color_histograms: One per patch, for instances that are known to differ in color.

    Returns:
        Instance ids from 1, uint16, (height, width). Pixels outside `mask` are 0.
    """
    if not mask.any():
        return mask.astype(np.uint16)
    grid_shape = features.shape[:2]
    components = cv2.connectedComponents(mask.view(np.uint8))[1]
    coverages = _compute_patch_coverage(components, grid_shape)
    class_patches = np.flatnonzero(coverages.any(axis=0))
    embeddings = l2_normalize(features.reshape(coverages.shape[1], -1)[class_patches])
    attention = compute_attention_affinity(attention_qk, class_patches)[:, class_patches]
    attention = attention * coverages.sum(axis=0)[class_patches]
    adjacency = _compute_patch_adjacency(mask, grid_shape)
    segments, component_indices = components, list(range(len(coverages)))
    for index, coverage in enumerate(coverages[:, class_patches]):
        rows = np.flatnonzero(coverage > _MIN_PATCH_COVERAGE)
        if len(rows) < 2 * MIN_INSTANCE_PATCHES:
            continue
        patches = class_patches[rows]
        colors = None if color_histograms is None else color_histograms[patches]
        graph = ComponentGraph(
            coverage[rows], embeddings[rows], colors, attention[rows], adjacency[np.ix_(patches, patches)]
        )
        if len(instances := graph.partition()) > 1:
            ids = _assign_pixels(
                [patches[members] for members in instances], grid_shape, components == index + 1
            )
            segments = np.where(ids > 1, ids + (len(component_indices) - 1), segments)
            component_indices += [index] * (int(ids.max()) - 1)
    roots = _merge_segments(
        _compute_patch_coverage(segments, grid_shape)[:, class_patches],
        np.stack(np.unravel_index(class_patches, grid_shape), axis=1),
        np.array(component_indices),
        embeddings,
        attention,
    )
    instance_ids: Array = np.r_[0, relabel_sequential(roots)[0] + 1].astype(np.uint16)[segments]
    return instance_ids


def _compute_patch_coverage(labels: Array, grid_shape: tuple[int, ...]) -> FloatArray:
    """Return the fraction of each patch that each nonzero label covers, (label_count, patch_count)."""
    patch_count = grid_shape[0] * grid_shape[1]
    patch_grid = np.arange(patch_count, dtype=np.uint16).reshape(grid_shape)
    patch_indices = cv2.resize(patch_grid, labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    areas = compute_region_histograms(labels, int(labels.max()) + 1, patch_indices, patch_count)
    return areas[1:] * np.float32(patch_count / labels.size)


def _merge_segments(
    coverages: FloatArray,
    positions: Array,
    component_indices: Array,
    embeddings: FloatArray,
    attention: FloatArray,
) -> Array:
    """Return, for each segment, the index of the largest segment of its instance.

    A segment joins the larger segment that it attends to most, if that is near and resembles a different
    part of an object rather than a second instance. Attention is diffuse among many small instances, so
    the logit falls with the number of segments.
    """
    areas = coverages.sum(axis=1) + np.float32(1e-6)
    attention = attention / attention.sum(axis=1, keepdims=True)
    segment_attention = coverages @ attention @ (coverages / coverages.sum(axis=0)).T / areas[:, None]
    centers = coverages @ positions / areas[:, None]
    variances = coverages @ np.square(positions).sum(axis=1) / areas - np.square(centers).sum(axis=1)
    radii = np.sqrt(variances.clip(0.05))
    distances = np.linalg.norm(centers[:, None] - centers, axis=2) / (radii[:, None] + radii)
    segment_embeddings = l2_normalize(coverages @ embeddings)
    dissimilarity = np.minimum(1 - segment_embeddings @ segment_embeddings.T, _MAX_DISSIMILARITY)
    distance_penalty = 1.7 * np.log((distances + 0.5) * len(areas))
    logits = 9.4 + 2.8 * np.log(segment_attention + 0.01) + 5.4 * dissimilarity - distance_penalty
    logits[(areas[:, None] >= areas) | (component_indices[:, None] == component_indices)] = -np.inf
    roots = np.arange(len(areas))
    for segment in np.argsort(-areas, kind="stable"):
        if logits[segment].max() > 0:
            roots[segment] = roots[logits[segment].argmax()]
    return roots


def _compute_patch_adjacency(mask: Mask, grid_shape: tuple[int, ...]) -> FloatArray:
    """Return, for each pair of patches, the fraction of their common side that lies inside `mask`."""
    rows, columns = grid_shape
    size = (columns * _SAMPLES_PER_PATCH_SIDE, rows * _SAMPLES_PER_PATCH_SIDE)
    samples = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    samples = samples.reshape(rows, _SAMPLES_PER_PATCH_SIDE, columns, _SAMPLES_PER_PATCH_SIDE)
    indices = np.arange(rows * columns).reshape(grid_shape)
    adjacency = np.zeros((indices.size, indices.size), np.float32)
    adjacency[indices[:-1], indices[1:]] = (samples[:-1, -1] * samples[1:, 0]).mean(axis=2)
    adjacency[indices[:, :-1], indices[:, 1:]] = (samples[:, :, :-1, -1] * samples[:, :, 1:, 0]).mean(axis=1)
    return adjacency + adjacency.T


def _assign_pixels(instances: list[Array], grid_shape: tuple[int, ...], mask: Mask) -> Array:
    """Assign each pixel of `mask` to the instance whose patches have the lowest smoothed distance."""
    ids = np.zeros(mask.shape, np.uint16)
    min_distances = np.full(mask.shape, np.inf, np.float32)
    for instance_id, patches in enumerate(instances, 1):
        is_outside = np.ones(grid_shape, np.uint8)
        is_outside.flat[patches] = 0
        distances = cv2.GaussianBlur(cv2.distanceTransform(is_outside, cv2.DIST_L2, 3), (0, 0), 0.5)
        distances = cv2.resize(distances, mask.shape[::-1])
        ids[(distances < min_distances) & mask] = instance_id
        np.minimum(min_distances, distances, out=min_distances)
    return ids
