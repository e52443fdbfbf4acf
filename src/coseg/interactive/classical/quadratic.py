"""The solver of the six methods whose scores minimize a quadratic energy.

As section 5 of Abraham proposes, spline regression labels the coarsest level of an image pyramid, and each
level's solution initializes multigrid-preconditioned conjugate gradients on the next. Later prompts start
from the previous solution instead. A large image is solved at full resolution only near the boundaries.
"""

from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import product

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.constants import UNLABELED
from coseg.core.types import Array, FloatArray, LabelMap, Mask, RgbArray
from coseg.interactive.classical.seeded import SeededMethod, build_seed_map
from coseg.interactive.classical.spline import compute_spline_scores
from coseg.interactive.grids import resample_channels
from coseg.interactive.morphology import dilate_mask
from coseg.interactive.prompts import Prompts
from coseg.interactive.scores import compute_argmax, encode_one_hot, normalize_scores
from coseg.solvers.lattice import minimize_quadratic_energy

_PYRAMID_FACTOR = 4
_MAX_COARSEST_PIXELS = 3000
_TILE_SIDE = 256
_TILE_OVERLAP = 16
_BAND_DATA_WEIGHT = 1e-5
"""Keeps the system of a tile positive definite when the band covers the whole tile."""
_BAND_TOLERANCE = 1e-2


class QuadraticMethod(SeededMethod):
    seed_weight = np.inf
    """The weight of the data term at a seed. Infinity makes it a hard constraint."""
    tolerance: float | None = 1e-3
    """The step size at which conjugate gradients stop, or None to use a direct solver."""
    _previous_scores: FloatArray | None = None

    @abstractmethod
    def compute_edge_weights(self, rgb: RgbArray, active: Mask) -> FloatArray:
        """Return the smoothness term's weights. Terms of pixels outside `active` may be omitted."""

    def build_data_term(
        self, edge_weights: FloatArray, seeds: LabelMap, label_count: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return the data term's weights and targets. The last label is omitted: the scores sum to 1."""
        weights = np.where(seeds == UNLABELED, np.float32(0), np.float32(self.seed_weight))
        return weights, encode_one_hot(seeds, label_count - 1)

    @cached_property
    def edge_weights(self) -> FloatArray:
        return self.compute_edge_weights(self.rgb, np.ones(self.rgb.shape[:2], bool))

    def compute_scores(self, seeds: LabelMap, label_count: int) -> FloatArray:
        previous = self._previous_scores
        initial = previous if previous is not None and len(previous) == label_count else None
        self._previous_scores = self._solve_level(self.rgb, self.edge_weights, seeds, label_count, initial)
        return self._previous_scores

    def _solve_level(
        self,
        rgb: RgbArray,
        edge_weights: FloatArray,
        seeds: LabelMap,
        label_count: int,
        initial: FloatArray | None,
    ) -> FloatArray:
        weights, targets = self.build_data_term(edge_weights, seeds, label_count)
        if self.tolerance is None:
            initial = None
        elif initial is None:
            initial = self._compute_initial_scores(rgb, seeds, label_count)
        initial = None if initial is None else initial[: len(targets)]
        scores = minimize_quadratic_energy(edge_weights, weights, targets, rgb, initial, self.tolerance or 0)
        return scores if len(scores) == label_count else _append_last_label(scores)

    def _compute_initial_scores(self, rgb: RgbArray, seeds: LabelMap, label_count: int) -> FloatArray:
        height, width = seeds.shape
        if seeds.size <= _MAX_COARSEST_PIXELS or min(height, width) < 3 * _PYRAMID_FACTOR:
            return normalize_scores(compute_spline_scores(rgb, seeds, label_count, center_count=8))
        size = (width // _PYRAMID_FACTOR, height // _PYRAMID_FACTOR)
        coarse_rgb = _make_read_only(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
        # UNLABELED is the largest value, so erosion widens the seeds, and thin strokes survive subsampling.
        wide_seeds = cv2.erode(seeds, np.ones((2 * _PYRAMID_FACTOR - 1,) * 2, np.uint8))
        coarse_seeds: Array = cv2.resize(wide_seeds, size, interpolation=cv2.INTER_NEAREST_EXACT)
        edge_weights = self.compute_edge_weights(coarse_rgb, np.ones(coarse_seeds.shape, bool))
        scores = self._solve_level(coarse_rgb, edge_weights, coarse_seeds, label_count, None)
        return np.stack([cv2.resize(channel, (width, height)) for channel in scores])

    def upsample_result(self, scores: FloatArray, prompts: Prompts) -> LabelMap:
        width, height = size = prompts.image_size
        rgb, seeds = self.image.pixels(), build_seed_map(prompts, (height, width))
        coarse_labels, probabilities = compute_argmax(scores), normalize_scores(scores)
        boundary = cv2.morphologyEx(coarse_labels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        labels: Array = cv2.resize(coarse_labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
        band = cv2.resize(boundary, size, interpolation=cv2.INTER_NEAREST_EXACT) > 0

        def refine_tile(corner: tuple[int, int]) -> None:
            tile = Box(*corner, _TILE_SIDE, _TILE_SIDE).clip(size)
            if not band[tile.slices].any():
                return
            padded = tile.pad(_TILE_OVERLAP).clip(size)
            crop = padded.slices
            initial = resample_channels(probabilities, Box.from_size(size), padded, band[crop].shape)
            refined = self._solve_band(_make_read_only(rgb[crop]), band[crop], seeds[crop], initial)
            interior = refined[tile.translate(-padded.x, -padded.y).slices]
            np.copyto(labels[tile.slices], interior, where=band[tile.slices])

        with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
            list(pool.map(refine_tile, product(range(0, width, _TILE_SIDE), range(0, height, _TILE_SIDE))))
        return labels

    def _solve_band(self, rgb: RgbArray, band: Mask, seeds: LabelMap, initial: FloatArray) -> LabelMap:
        """Solve for the pixels in `band`, with all other pixels fixed at the `initial` scores."""
        is_seed = seeds != UNLABELED
        np.copyto(initial, encode_one_hot(seeds, len(initial)), where=is_seed)
        weights = np.where(band & ~is_seed, np.float32(_BAND_DATA_WEIGHT), np.float32(np.inf))
        edge_weights, targets = self.compute_edge_weights(rgb, dilate_mask(band, 2)), initial[:-1]
        warm_start = None if self.tolerance is None else targets
        scores = minimize_quadratic_energy(edge_weights, weights, targets, rgb, warm_start, _BAND_TOLERANCE)
        return compute_argmax(_append_last_label(scores))


def _append_last_label(scores: FloatArray) -> FloatArray:
    return np.concatenate([scores, 1 - scores.sum(0, keepdims=True)])


def _make_read_only(rgb: Array) -> RgbArray:
    """Match the flags of an image's own pixels, so that Numba compiles each kernel only once."""
    rgb = np.ascontiguousarray(rgb)
    rgb.flags.writeable = False
    return rgb
