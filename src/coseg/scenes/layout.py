"""The floor plan. Coordinates are approximate meters to the right of the camera (x) and ahead of it (z)."""

from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.scenes.depth import FOCAL_LENGTH

_FOOTPRINT_QUANTILES = (0.03, 0.97)
_MIN_FOOTPRINT_DEPTH_METERS = 0.1
_MIN_FLOOR_AREA = 6
_CONTOUR_TOLERANCE = 0.7


class Footprint(NamedTuple):
    """The field names are JSON keys."""

    left: float
    right: float
    near: float
    far: float


def project_to_floor_plan(depth: FloatArray) -> Array:
    """Return each pixel's x and z, with shape (height, width, 2)."""
    width = depth.shape[1]
    ray_slopes = (np.arange(width) + 0.5 - width / 2) / (FOCAL_LENGTH * max(depth.shape))
    return np.stack([ray_slopes * depth, depth], axis=-1)


def compute_footprint(points: Array, is_thin: bool) -> Footprint:
    """Return a robust bounding box of `points`. A thin object, such as a wall, is at their median depth."""
    (left, near), (right, far) = np.quantile(points, _FOOTPRINT_QUANTILES, axis=0).tolist()
    if is_thin:
        near = far = float(np.median(points[:, 1]))
    far = max(far, near + _MIN_FOOTPRINT_DEPTH_METERS)
    return Footprint(*(round(coordinate, 2) for coordinate in (left, right, near, far)))


def trace_free_floor(floor: Mask, plan_points: Array) -> list[list[tuple[float, float]]]:
    """Return the contours of the visible floor and of its holes. Occluded floor is not known to be free."""
    contours, _ = cv2.findContours(floor.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings: list[Array] = [
        cv2.approxPolyDP(contour, _CONTOUR_TOLERANCE, closed=True)[:, 0]
        for contour in contours
        if cv2.contourArea(contour) > _MIN_FLOOR_AREA
    ]
    return [
        [(round(x, 2), round(z, 2)) for x, z in plan_points[ring[:, 1], ring[:, 0]].tolist()]
        for ring in rings
    ]
