"""Parsing the JSON fields that COCO and LabelMe have in common. Invalid values raise `ValueError`."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from coseg.core.text import MAX_CLASS_NAME_LENGTH
from coseg.core.types import Array
from coseg.io.decoding import MAX_PIXELS

_MAX_POINTS = 1_000_000
_MAX_CONTOUR_LENGTH = 5_000_000
"""pycocotools allocates about 80 bytes per pixel of contour length."""
_MAX_COORDINATE_FACTOR = 4
"""Relative to the longer image side. Rasterization time grows with the coordinates."""


def normalize_class_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).strip("\0").split())


def parse_class_name(value: object) -> str:
    name = "" if value is None else normalize_class_name(str(value))
    if not name:
        raise ValueError("a class has no name")
    if len(name) > MAX_CLASS_NAME_LENGTH:
        raise ValueError(f"a class name has over {MAX_CLASS_NAME_LENGTH} characters")
    return name


def parse_integer(entry: Mapping[str, Any], key: str) -> int:
    value = entry[key]
    try:
        return int(value)
    except TypeError, ValueError, OverflowError:
        raise ValueError(f"{key} must be an integer, not {value!r:.40}") from None


def parse_size(entry: Mapping[str, Any], width_key: str, height_key: str) -> tuple[int, int]:
    width, height = parse_integer(entry, width_key), parse_integer(entry, height_key)
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"{width} x {height} pixels is not a supported image size")
    return width, height


def parse_points(coordinates: Any, size: tuple[int, int]) -> Array:
    """Return x and y as float64 of shape (point_count, 2)."""
    values = np.asarray(coordinates, np.float64).ravel()
    if len(values) % 2 or not np.all(np.abs(values) <= _MAX_COORDINATE_FACTOR * max(size)):
        raise ValueError("a shape's points are not pairs of x and y in or near its image")
    points = values.reshape(-1, 2)
    if len(points) > _MAX_POINTS or np.abs(points - np.roll(points, 1, axis=0)).sum() > _MAX_CONTOUR_LENGTH:
        raise ValueError(
            f"a contour has over {_MAX_POINTS:,} points, or is over {_MAX_CONTOUR_LENGTH:,} pixels long; "
            "provide that object as a mask"
        )
    return points
