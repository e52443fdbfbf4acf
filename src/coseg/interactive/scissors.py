"""Intelligent scissors."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.errors import InputError
from coseg.core.types import Array, FloatArray, Mask, RgbArray
from coseg.core.validation import validate_arguments
from coseg.interactive.validation import Point, validate_points
from coseg.io.images import ImageInput, Photo, fit_size
from coseg.solvers.maxflow import NEIGHBOR_OFFSETS
from coseg.solvers.shortest_paths import (
    STEP_LENGTHS,
    compute_step_costs,
    find_shortest_paths,
    gather_neighbors,
)

_MIN_SEARCH_RADIUS = 128
_SEARCH_RADIUS_FACTOR = 1.5
_MAX_SEARCH_SIDE = 1025
# The paper's weights for the three cost terms.
_ZERO_CROSSING_WEIGHT = 0.43
_MAGNITUDE_WEIGHT = 0.43
_DIRECTION_WEIGHT = 0.14
_MIN_COST = 0.01
_MIN_PEAK_GRADIENT = 8.0
"""The lower bound of the gradient that normalizes the others, so that noise in a flat image is no edge."""


class Scissors:
    """Find paths that follow image edges, by intelligent scissors (Mortensen and Barrett, 1995).

    A step has a low cost on a zero crossing of the Laplacian, on a strong gradient, and in the direction of
    the edge. The shortest-path tree of an anchor is cached, so following a pointer only traces paths in it.

    Departures from the paper: the search covers a window around the anchor that extends well beyond the end
    point, and a window of over 1025 pixels per side is downscaled to that size. There is no on-the-fly
    training on the last traced edge.

    Args:
        photo: A path, a PIL image, or an array of shape (height, width) or (height, width, channels).

    Raises:
        InputError: The image is unreadable.
    """

    @validate_arguments
    def __init__(self, photo: ImageInput | Photo) -> None:
        self._image = photo if isinstance(photo, Photo) else Photo(photo)
        self._get_tree = lru_cache(maxsize=4)(self._compute_tree)

    @validate_arguments
    def path(self, anchor: Point, point: Point) -> Array:
        """Find the minimum-cost path between two pixels.

        Args:
            anchor: The x and y of the start.
            point: The x and y of the end.

        Returns:
            The x and y of each pixel of the 8-connected path, including both ends: integers of shape (n, 2).

        Raises:
            InputError: A point is outside the image.
        """
        start, end = validate_points([anchor, point], self._image.size, "An outline's point")
        radius = _MIN_SEARCH_RADIUS
        while radius < _SEARCH_RADIUS_FACTOR * np.abs(end - start).max():
            radius *= 2
        window, grid_size, parents = self._get_tree(int(start[0]), int(start[1]), radius)
        indices = [_compute_cell_index(end, window, grid_size)]
        while parents[indices[-1]] >= 0:
            indices.append(int(parents[indices[-1]]))
        rows, columns = np.divmod(indices[::-1], grid_size[0])
        cell_centers = np.stack([columns, rows], axis=1) + 0.5
        vertices = (cell_centers * window.size / grid_size).astype(int) + np.array([window.x, window.y])
        return _interpolate_path(np.vstack([start, vertices[1:-1], end]))

    @validate_arguments
    def enclose(self, points: Sequence[Point] | Array) -> Mask:
        """Fill the closed path through `points`.

        Args:
            points: The x and y of at least 3 points on the contour, in order.

        Returns:
            A boolean mask of shape (height, width), true on and inside the path.

        Raises:
            InputError: There are fewer than 3 points, or one is outside the image.
        """
        if len(points) < 3:
            raise InputError(f"An outline needs at least 3 points, but has {len(points)}.")
        contour = np.vstack([self.path(start, end) for start, end in pairwise([*points, points[0]])])
        mask = np.zeros(self._image.size[::-1], np.uint8)
        cv2.fillPoly(mask, [contour.astype(np.int32)], 1)
        return mask.view(bool)

    def _compute_tree(self, x: int, y: int, radius: int) -> tuple[Box, tuple[int, int], Array]:
        """Return the search window, its grid size, and each cell's parent in the shortest-path tree."""
        window = Box(x, y, 1, 1).pad(radius).clip(self._image.size)
        grid_size = fit_size(window.size, _MAX_SEARCH_SIDE)
        sources = np.zeros(grid_size[::-1], bool)
        sources.flat[_compute_cell_index(np.array([x, y]), window, grid_size)] = True
        costs = _compute_edge_costs(self._image.pixels(grid_size, window))
        return window, grid_size, find_shortest_paths(costs, sources, np.inf)[1]


def _compute_cell_index(point: Array, window: Box, grid_size: tuple[int, int]) -> int:
    column, row = ((point - (window.x, window.y) + 0.5) * grid_size / window.size).astype(int)
    return int(row * grid_size[0] + column)


def _interpolate_path(vertices: Array) -> Array:
    """Return the pixels of the straight segments between successive `vertices`."""
    positions = np.concatenate([[0], np.abs(np.diff(vertices, axis=0)).max(axis=1).cumsum()])
    coordinates = [np.interp(np.arange(positions[-1] + 1), positions, values) for values in vertices.T]
    return np.asarray(np.stack(coordinates, axis=1) + 0.5, int)


def _compute_edge_costs(rgb: RgbArray) -> FloatArray:
    """Return the paper's cost for each step, computed in the color channel with the strongest gradient."""
    blurred = cv2.GaussianBlur(rgb.astype(np.float32), (5, 5), 1)
    responses = (cv2.Sobel(blurred, -1, 1, 0), cv2.Sobel(blurred, -1, 0, 1), cv2.Laplacian(blurred, -1))
    channel = (responses[0] ** 2 + responses[1] ** 2).argmax(axis=2)[..., None]
    dx, dy, laplacian = (np.take_along_axis(response, channel, axis=2)[..., 0] for response in responses)
    magnitude = np.hypot(dx, dy) + np.float32(1e-3)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    is_zero_crossing = (cv2.dilate((laplacian > 0).view(np.uint8), cross) > 0) & (laplacian <= 0)
    strength = magnitude / max(float(magnitude.max()), _MIN_PEAK_GRADIENT)
    # Noise has zero crossings too, so each is weighted by the gradient magnitude.
    crossing_cost = 1 - is_zero_crossing * np.minimum(4 * strength, 1)
    costs = compute_step_costs(
        _ZERO_CROSSING_WEIGHT * crossing_cost + _MAGNITUDE_WEIGHT * (1 - strength) + _MIN_COST
    )
    normals = np.stack([dy, dx], axis=2) / magnitude[..., None]
    directions = np.array(NEIGHBOR_OFFSETS, np.float32) / STEP_LENGTHS[:, 0]
    for cost, direction, neighbor_normals in zip(costs, directions, gather_neighbors(normals), strict=True):
        angles = (
            np.arcsin(np.minimum(np.abs(normal @ direction), 1)) for normal in (normals, neighbor_normals)
        )
        cost += _DIRECTION_WEIGHT / np.pi * sum(angles)
    return costs
