"""Validation of the coordinates and labels in prompts."""

from collections.abc import Sequence

import numpy as np

from coseg.core.box import Box
from coseg.core.constants import UNLABELED
from coseg.core.errors import InputError
from coseg.core.types import Array

Point = Sequence[float] | Array
"""x and y, in pixels of the oriented image."""
_MAX_COORDINATE = 1 << 24


def validate_coordinates(value: object, shape: tuple[int, ...], requirement: str) -> Array:
    """Return `value` rounded to int32, or raise an `InputError` whose message starts with `requirement`.

    In `shape`, -1 matches any length except 0.
    """
    try:
        coordinates = np.asarray(value, np.float64)
    except TypeError, ValueError:
        coordinates = np.empty(0)
    has_shape = coordinates.ndim == len(shape) and all(
        expected in (actual, -1) for expected, actual in zip(shape, coordinates.shape, strict=True)
    )
    if not (has_shape and coordinates.size and np.all(np.abs(coordinates) < _MAX_COORDINATE)):
        raise InputError(f"{requirement}, not {value!r:.80}.")
    return np.rint(coordinates).astype(np.int32)


def validate_points(points: Sequence[Point] | Array, image_size: tuple[int, int], subject: str) -> Array:
    """Return `points` as int32 of shape (n, 2), if all are in the image. `subject` is used in errors."""
    coordinates = validate_coordinates(points, (-1, 2), f"{subject} must be x and y")
    for x, y in coordinates:
        if not (0 <= x < image_size[0] and 0 <= y < image_size[1]):
            raise create_outside_error(f"{subject} at {x},{y}", image_size)
    return coordinates


def validate_box(box: Sequence[float] | Array, image_size: tuple[int, int]) -> Box:
    """Return `box` rounded and clipped to the image, or raise `InputError` if the result is empty."""
    rounded = Box(*validate_coordinates(box, (4,), "A box must be x, y, width and height").tolist())
    subject = f"The box {','.join(map(str, rounded))}"
    if min(rounded.size) < 1:
        raise InputError(f"{subject} is empty: its width and height must be at least 1.")
    clipped = rounded.clip(image_size)
    if not clipped.area:
        raise create_outside_error(subject, image_size, " A box is x, y, width and height.")
    return clipped


def validate_label(label: object) -> int:
    if not (isinstance(label, int | np.integer) and 0 <= label < UNLABELED):
        raise InputError(f"A label must be an integer from 0 to {UNLABELED - 1}, not {label!r}.")
    return int(label)


def create_outside_error(subject: str, image_size: tuple[int, int], hint: str = "") -> InputError:
    width, height = image_size
    return InputError(f"{subject} is outside the image, which is {width} x {height} pixels.{hint}")
