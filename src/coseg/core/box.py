"""Axis-aligned boxes in pixel coordinates."""

from typing import NamedTuple


class Box(NamedTuple):
    """The pixels from column `x` and row `y` up to, but excluding, `right` and `bottom`."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def from_corners(cls, left: int, top: int, right: int, bottom: int) -> Box:
        return cls(left, top, right - left, bottom - top)

    @classmethod
    def from_size(cls, size: tuple[int, int]) -> Box:
        """Return the box of a full image with this width and height."""
        return cls(0, 0, *size)

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def corners(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom, as Pillow takes them."""
        return self.x, self.y, self.right, self.bottom

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and columns, so that `array[box.slices]` is the part of the box inside the array."""
        # NumPy would count a negative index from the opposite edge.
        return slice(max(0, self.y), max(0, self.bottom)), slice(max(0, self.x), max(0, self.right))

    def translate(self, dx: int, dy: int) -> Box:
        return Box(self.x + dx, self.y + dy, self.width, self.height)

    def pad(self, margin: int) -> Box:
        return Box(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)

    def intersect(self, box: Box) -> Box:
        """Return the intersection, whose area is 0 if the boxes are disjoint."""
        left, top = max(self.x, box.x), max(self.y, box.y)
        right, bottom = min(self.right, box.right), min(self.bottom, box.bottom)
        return Box.from_corners(left, top, max(left, right), max(top, bottom))

    def union(self, box: Box) -> Box:
        """Return the smallest box that contains both."""
        left, top = min(self.x, box.x), min(self.y, box.y)
        return Box.from_corners(left, top, max(self.right, box.right), max(self.bottom, box.bottom))

    def clip(self, size: tuple[int, int]) -> Box:
        """Return the part inside an image with this width and height."""
        return self.intersect(Box.from_size(size))

    def contains(self, box: Box) -> bool:
        return self.union(box) == self

    def compute_iou(self, box: Box) -> float:
        """Return the intersection over union, which is 0 if either box is empty."""
        intersection = self.intersect(box).area
        return intersection / (self.area + box.area - intersection) if intersection else 0.0
