"""The base class of the methods without a network, which treat every prompt as seeds on a pixel grid."""

from abc import ABC, abstractmethod

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.constants import UNLABELED
from coseg.core.errors import InputError
from coseg.core.types import Array, FloatArray, LabelMap, Mask, RgbArray
from coseg.features.histograms import LAB_BIN_COUNT, quantize_lab
from coseg.interactive.morphology import compute_distance_to, create_border_mask
from coseg.interactive.prompts import CutResult, Prompts
from coseg.interactive.scores import compute_argmax, normalize_scores
from coseg.io.images import Photo
from coseg.refinement.upsampling import upsample_labels

_MAX_FULL_SIZE_PIXELS = 1_100_000
"""A larger image is solved at `_REDUCED_PIXELS`, and its labels are then upsampled."""
_REDUCED_PIXELS = 200_000
_MAX_SAMPLES = 4000
_BOX_SEED_QUANTILE = 0.9


class SeededMethod(ABC):
    def __init__(self, image: Photo) -> None:
        width, height = image.size
        if min(width, height) < 3:
            raise InputError(f"The image is {width} x {height} pixels, and this method needs at least 3 x 3.")
        scale = 1 if width * height <= _MAX_FULL_SIZE_PIXELS else (_REDUCED_PIXELS / (width * height)) ** 0.5
        self.image = image
        self.rgb: RgbArray = image.pixels((max(3, round(width * scale)), max(3, round(height * scale))))

    @abstractmethod
    def compute_scores(self, seeds: LabelMap, label_count: int) -> FloatArray:
        """Return scores of shape (label_count, height, width). Every label has at least one seed."""

    def upsample_result(self, scores: FloatArray, prompts: Prompts) -> LabelMap:
        """Return full-size labels from `scores` at the reduced size."""
        return upsample_labels(compute_argmax(scores), self.image)

    def solve(self, prompts: Prompts) -> CutResult:
        if prompts.box is None and prompts.seed_labels.min() == prompts.seed_labels.max():
            raise InputError(
                "The prompts have only one label, and this method needs two. "
                "Label the background too, add a box, or use the method auto."
            )
        shape, background = self.rgb.shape[:2], prompts.background
        seeds = build_seed_map(prompts, shape)
        if prompts.box is not None and np.all((seeds == UNLABELED) | (seeds == background)):
            seeds[_estimate_foreground_seeds(self.rgb, seeds == UNLABELED)] = 1 if background == 0 else 0
        if background is not None and not np.any(seeds == background):
            seeds[create_border_mask(shape) & (seeds == UNLABELED)] = background
        # At a reduced size, a label with very few seeds can lose all its cells to neighboring seeds.
        seeded_labels = np.flatnonzero(np.bincount(seeds[seeds != UNLABELED]))
        seeded_count = len(seeded_labels)
        compact_labels = np.full(UNLABELED + 1, UNLABELED, np.uint8)
        compact_labels[seeded_labels] = np.arange(seeded_count)
        scores = np.zeros((prompts.label_count, *shape), np.float32)
        scores[seeded_labels] = (
            self.compute_scores(compact_labels[seeds], seeded_count) if seeded_count > 1 else 1
        )
        is_full_size = shape[::-1] == prompts.image_size
        labels = compute_argmax(scores) if is_full_size else self.upsample_result(scores, prompts)
        return CutResult(labels, normalize_scores(scores), Box.from_size(prompts.image_size))


def build_seed_map(prompts: Prompts, shape: tuple[int, ...]) -> LabelMap:
    """Return the seeds on a grid of `shape`, with background seeds on unlabeled cells outside the box."""
    seeds = prompts.rasterize_seeds(shape)
    if prompts.background is not None:
        seeds[prompts.compute_outside_mask(shape) & (seeds == UNLABELED)] = prompts.background
    return seeds


def sample_features(features: Array, mask: Mask) -> Array:
    """Return the features of up to `_MAX_SAMPLES` evenly spaced pixels of `mask`, one row per pixel."""
    indices = np.flatnonzero(mask)
    return features.reshape(mask.size, -1)[indices[:: len(indices) // _MAX_SAMPLES + 1]]


def _estimate_foreground_seeds(rgb: RgbArray, inside: Mask) -> Mask:
    """Return the pixels that are far from the sides of the box and whose colors are rarest outside it."""
    if not inside.any():
        return inside
    bins = quantize_lab(rgb)
    inside_counts, outside_counts = (
        np.bincount(bins[mask], minlength=LAB_BIN_COUNT) + 1.0 for mask in (inside, ~inside)
    )
    distance = compute_distance_to(~np.pad(inside, 1))[1:-1, 1:-1]
    scores = cv2.blur((inside_counts / (inside_counts + outside_counts))[bins], (5, 5)) * np.sqrt(distance)
    seeds: Mask = scores >= np.quantile(scores[inside], _BOX_SEED_QUANTILE)
    return seeds
