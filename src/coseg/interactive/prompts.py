"""The input and output of an interactive method. Labels here are consecutive indices from 0."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from coseg.core.box import Box
from coseg.core.constants import UNLABELED
from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, LabelMap, Mask
from coseg.interactive.grids import compute_grid_slices


class Click(NamedTuple):
    x: int
    y: int
    label: int


class PreviousCut(NamedTuple):
    """The labels that the user last read, and the row-major indices of the seeds added since."""

    labels: LabelMap
    new_seed_indices: Array


@dataclass(frozen=True, eq=False)
class Prompts:
    image_size: tuple[int, int]
    seed_indices: Array
    """The row-major indices of the labeled pixels, in ascending order."""
    seed_labels: LabelMap
    label_count: int
    """At least 2. The background, and the object in a box, count even if they have no seeds."""
    background: int | None
    """The label that surrounds the objects, if known. It is always known when there is a box."""
    box: Box | None
    clicks: tuple[Click, ...]
    """In input order. Each click is also a seed."""
    previous: PreviousCut | None = None
    """The result that these prompts correct, if any."""

    def rasterize_seeds(self, shape: tuple[int, ...], region: Box | None = None) -> LabelMap:
        """Return the seeds on a grid that spans `region`. A cell takes the seed nearest to its center."""
        grid = np.full(shape[:2], UNLABELED, np.uint8)
        region = region or Box.from_size(self.image_size)
        _rasterize_seeds(grid, self.seed_indices, self.seed_labels, self.image_size[0], np.array(region))
        return grid

    def compute_outside_mask(self, shape: tuple[int, ...], region: Box | None = None) -> Mask:
        """Return the cells entirely outside `box`, on a grid that spans `region`."""
        outside = np.full(shape[:2], self.box is not None)
        if self.box is not None:
            outside[compute_grid_slices(self.box, shape, region or Box.from_size(self.image_size))] = False
        return outside


class CutResult(NamedTuple):
    labels: LabelMap
    """At the image's size."""
    probabilities: FloatArray
    """Shape (label_count, rows, columns), on a grid that spans `region`. Each cell sums to 1."""
    region: Box


class InteractiveMethod(Protocol):
    """A method that is bound to one image, and caches what later prompts can reuse."""

    def solve(self, prompts: Prompts) -> CutResult: ...


@kernel
def _rasterize_seeds(
    grid: LabelMap, indices: Array, labels: LabelMap, image_width: int, region: Array
) -> None:
    rows, columns = grid.shape
    max_priority = np.zeros((rows, columns), np.uint8)
    scale_y, scale_x = rows / region[3], columns / region[2]
    for i in range(len(indices)):
        y = (indices[i] // image_width - region[1] + 0.5) * scale_y
        x = (indices[i] % image_width - region[0] + 0.5) * scale_x
        if 0 <= y < rows and 0 <= x < columns:
            row, column = int(y), int(x)
            # From 255 at the cell's center to 5 at its corners, so that it fits in a byte and exceeds 0.
            priority = 255 - int(250 * (abs(y - row - 0.5) + abs(x - column - 0.5)))
            if priority > max_priority[row, column]:
                max_priority[row, column], grid[row, column] = priority, labels[i]
