"""A set of scored, possibly overlapping regions of one image."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coseg.core.types import Array, FloatArray, Mask


@dataclass(frozen=True, eq=False)
class RegionSet:
    """Binary masks over the cells of one image. A cell is a pixel, a superpixel or any other segment.

    Indexing with an index array or a boolean array returns a subset.

    Attributes:
        masks: Boolean, (region_count, height, width) or (region_count, cell_count).
        objectness: float32, (region_count,). From 0 to 1: how likely each region is one complete object.
        cell_areas: float32, (cell_count,). The default gives every cell an area of 1.
    """

    masks: Mask
    objectness: FloatArray
    cell_areas: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, indices: Array) -> RegionSet:
        return RegionSet(self.masks[indices], self.objectness[indices], self.cell_areas)

    @cached_property
    def intersections(self) -> FloatArray:
        """The intersection area of each pair of regions, (region_count, region_count)."""
        masks = self.masks.reshape(len(self), math.prod(self.masks.shape[1:]))
        if self.cell_areas is not None:
            return np.asarray((masks * self.cell_areas) @ masks.T, np.float32)
        # A population count over 64-bit words is much faster than a matrix product over pixels.
        words = np.packbits(np.pad(masks, ((0, 0), (0, -masks.shape[1] % 64))), axis=1).view(np.uint64)
        intersections = np.zeros((len(self), len(self)), np.float32)
        for i, row in enumerate(words):
            intersections[i, i:] = intersections[i:, i] = np.bitwise_count(row & words[i:]).sum(1)
        return intersections

    @property
    def areas(self) -> FloatArray:
        return self.intersections.diagonal()

    def compute_iou(self) -> FloatArray:
        """Return the intersection over union of each pair of regions."""
        unions = self.areas[:, None] + self.areas - self.intersections
        return (self.intersections / np.maximum(unions, 1)).astype(np.float32)

    def compute_containment(self) -> FloatArray:
        """Return the intersection over the smaller area of each pair of regions."""
        smaller_areas = np.minimum.outer(self.areas, self.areas)
        return (self.intersections / np.maximum(smaller_areas, 1)).astype(np.float32)
