"""Rasterization of strokes and polygons."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.errors import InputError
from coseg.core.types import Array, Mask
from coseg.interactive.validation import Point, create_outside_error, validate_coordinates

_MAX_STROKE_LENGTH = 1_000_000
_MAX_PIXEL_WRITES = 2e10
"""The limit on the pixels that drawing a stroke writes, counting overdraw. This many take seconds."""


class MaskCrop(NamedTuple):
    """A mask of shape (box.height, box.width), and its position in the image."""

    box: Box
    mask: Mask


class Polyline(NamedTuple):
    """The path of a round brush, in pixels. It may extend outside the image."""

    points: Array
    radius: float

    @classmethod
    def from_points(cls, points: Sequence[Point] | Array, radius: float) -> Polyline:
        vertices = validate_coordinates(points, (-1, 2), "A stroke must be a list of x and y")
        length, diameter = np.linalg.norm(np.diff(vertices, axis=0), axis=1).sum(), 2 * radius
        if length > _MAX_STROKE_LENGTH or diameter * (length + diameter * len(vertices)) > _MAX_PIXEL_WRITES:
            raise InputError(
                f"A stroke of {length:,.0f} px with {len(vertices):,} points is too long for radius "
                f"{radius:g}. Split it, or reduce the radius."
            )
        return cls(vertices, radius)

    @property
    def is_click(self) -> bool:
        return len(self.points) == 1

    def compute_bounds(self, image_size: tuple[int, int]) -> Box:
        box = Box(*cv2.boundingRect(self.points)).pad(int(self.radius) + 1).clip(image_size)
        if not box.area:
            raise create_outside_error("The stroke", image_size)
        return box

    def rasterize_on_grid(self, shape: tuple[int, ...], region: Box) -> Mask:
        """Return the covered cells of a grid of `shape` that spans `region`."""
        scale = np.divide((shape[1], shape[0]), region.size)
        points = np.floor((self.points - (region.x, region.y) + 0.5) * scale).astype(np.int32)
        mask = np.zeros(shape[:2], np.uint8)
        thickness = max(1, round(2 * self.radius * scale[0]))
        # The first point is repeated, because OpenCV draws nothing for a single point.
        cv2.polylines(mask, [np.vstack([points[:1], points])], False, 1, thickness)
        return mask.view(bool)

    def rasterize(self, image_size: tuple[int, int]) -> MaskCrop:
        box = self.compute_bounds(image_size)
        mask = self.rasterize_on_grid((box.height, box.width), box)
        if not mask.any():
            raise create_outside_error("The stroke", image_size)
        return MaskCrop(box, mask)


def rasterize_polygon(points: Sequence[Point] | Array, image_size: tuple[int, int]) -> MaskCrop:
    """Return the pixels on and inside the closed polygon through `points`."""
    polyline = Polyline.from_points(points, 0)
    box = polyline.compute_bounds(image_size)
    mask = np.zeros((box.height, box.width), np.uint8)
    cv2.fillPoly(mask, [polyline.points], 1, offset=(-box.x, -box.y))
    return MaskCrop(box, mask.view(bool))
