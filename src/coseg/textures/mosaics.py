"""Synthetic mosaics of class crops, which show a classifier each texture next to the others."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from coseg.core.types import Array
from coseg.textures.samples import SampleImage

_MOSAIC_SIDE = 336
_MIN_REGIONS = 4
_MAX_REGIONS = 9


def generate_mosaics(crops: Sequence[SampleImage], class_count: int, count: int) -> Iterator[SampleImage]:
    """Yield Voronoi mosaics. Each region is a random part of a crop, and the classes occur equally often."""
    rng, shape = np.random.default_rng(0), (_MOSAIC_SIDE, _MOSAIC_SIDE)
    crops_by_class = [[crop for crop in crops if crop.labels[0, 0] == label] for label in range(class_count)]
    crop_cycles = [cycle([group[index] for index in rng.permutation(len(group))]) for group in crops_by_class]
    pending_labels: list[int] = []
    y, x = np.ogrid[:_MOSAIC_SIDE, :_MOSAIC_SIDE]
    for _ in range(count):
        seeds = rng.uniform(0, _MOSAIC_SIDE, (rng.integers(_MIN_REGIONS, _MAX_REGIONS + 1), 2))
        regions = np.argmin([(y - row) ** 2 + (x - column) ** 2 for row, column in seeds], axis=0)
        mosaic = SampleImage(
            np.empty((*shape, 3), np.uint8), np.empty(shape, np.uint8), np.empty(shape, bool)
        )
        for region in np.unique(regions):
            pending_labels = pending_labels or rng.permutation(class_count).tolist()
            crop, target = next(crop_cycles[pending_labels.pop()]), np.nonzero(regions == region)
            source = tuple(_shift_randomly(target[axis], crop.labels.shape[axis], rng) for axis in (0, 1))
            for mosaic_array, crop_array in zip(mosaic, crop, strict=True):
                mosaic_array[target] = crop_array[source]
        yield mosaic


def _shift_randomly(indices: Array, length: int, rng: np.random.Generator) -> Array:
    """Shift `indices` into `range(length)`, and reflect them at its ends if they span more than that."""
    slack = length - 1 - np.ptp(indices)
    shifted = (indices - indices.min() + rng.integers(min(slack, 0), max(slack, 0) + 1)) % (2 * length)
    reflected: Array = np.minimum(shifted, 2 * length - 1 - shifted)
    return reflected
