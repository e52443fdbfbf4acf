"""Intelligent scissors at a reduced resolution, for interactive latency on large images."""

import numpy as np

from coseg.core.types import Array
from coseg.interactive.scissors import Scissors
from coseg.interactive.validation import Point, validate_points
from coseg.io.images import Photo, fit_size


class MultiscaleScissors:
    """Finds paths at the resolution at which the image is displayed, so that zooming in refines them."""

    def __init__(self, image: Photo) -> None:
        self._image = image
        self._scissors_by_size: dict[tuple[int, int], Scissors] = {}

    def find_path(self, anchor: Point, point: Point, level: int) -> Array:
        """Return the vertices of a path in full-size pixels, searching at a scale of 1 / 2 ** `level`."""
        endpoints = validate_points([anchor, point], self._image.size, "An outline's point")
        size = fit_size(self._image.size, max(1, max(self._image.size) // 2**level))
        if size not in self._scissors_by_size:
            self._scissors_by_size[size] = Scissors(self._image.pixels(size))
        stride = np.divide(self._image.size, size)
        cells = self._scissors_by_size[size].path(*((endpoints + 0.5) // stride))
        is_vertex = np.diff(cells, 2, axis=0).any(axis=1)
        return np.vstack([endpoints[0], ((cells[1:-1][is_vertex] + 0.5) * stride).astype(int), endpoints[1]])
