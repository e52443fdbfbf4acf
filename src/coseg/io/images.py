"""Lazily decoded images, as 8-bit RGB after EXIF orientation."""

import copy
import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
from PIL import Image

from coseg.core.box import Box
from coseg.core.errors import InputError
from coseg.core.types import Array, RgbArray
from coseg.io import decoding

ImageInput = str | os.PathLike[str] | Image.Image | Array

_JPEG_REDUCTIONS = (8, 4, 2)
_MIN_PIXELS_TO_REDUCE = 2_000_000
"""A smaller JPEG is decoded once at full size, which costs less than one decode per requested size."""
_MIN_DRAFT_SIDE = 1900
_REDUCING_GAP = 1.6
_MAX_HASHED_PIXELS = 2_000_000


class Photo:
    """An image that is decoded on demand, at the lowest resolution that a request needs.

    The result of `pixels` depends only on its arguments, not on earlier calls. Crops all come from one
    full-size decode, because a reduced one saves little. Decoded pixels are cached for the object's lifetime.

    Args:
        source: A path, a PIL image, or an array of shape (height, width) or (height, width, 1, 3 or 4).

    Attributes:
        size: Width and height, after EXIF orientation.

    Raises:
        InputError: `source` is invalid. For a file, this is an `UnreadableError`; corruption beyond the
            header is reported when the pixels are first read.
    """

    def __init__(self, source: ImageInput) -> None:
        # By reduction factor: the decoded image, and the orientation that remains to be applied to it.
        self._decoded: dict[int, tuple[Image.Image, int]] = {}
        self._path: Path | None = None
        self._is_reducible = False
        self._draft_reduction = 1
        self._source = source
        if isinstance(source, str | os.PathLike):
            self._path = Path(source)
            with self._open_file() as image:
                self._orientation = decoding.read_orientation(image)
                self.size: tuple[int, int] = decoding.get_oriented_size(image.size, self._orientation)
                is_large = image.width * image.height > _MIN_PIXELS_TO_REDUCE
                self._is_reducible = is_large and image.format in decoding.JPEG_FORMATS
            return
        stored = decoding.convert_array_to_image(source) if isinstance(source, np.ndarray) else source
        if not isinstance(stored, Image.Image):
            raise InputError(
                f"An image must be a path, a PIL image or an array, not {type(source).__name__}."
            )
        image = decoding.apply_orientation(decoding.convert_to_rgb(stored), decoding.read_orientation(stored))
        self._decoded[1] = image, decoding.IDENTITY_ORIENTATION
        self.size = image.size

    def pixels(self, size: tuple[int, int] | None = None, box: Sequence[int] | None = None) -> RgbArray:
        """Read the image, or a crop of it.

        Args:
            size: The width and height to resample to. By default there is no resampling.
            box: The x, y, width and height of the crop. The default is the full image.

        Returns:
            A read-only uint8 array of shape (height, width, 3).

        Raises:
            UnreadableError: The file cannot be decoded.
        """
        reduction = self._draft_reduction if size else 1
        if box and Box(*box) != Box.from_size(self.size):
            stored, orientation = self._decode(reduction)
            x, y, width, height = (value // reduction for value in box)
            reduced_box = Box(x, y, max(1, width), max(1, height))
            crop = stored.crop(decoding.get_stored_box(reduced_box, stored.size, orientation).corners)
            image = decoding.apply_orientation(crop, orientation)
        else:
            if size and reduction == 1:
                reduction = self._select_reduction(min(self.size[0] / size[0], self.size[1] / size[1]))
            image = decoding.apply_orientation(*self._decode(reduction))
            self._decoded[reduction] = image, decoding.IDENTITY_ORIENTATION
        if size and size != image.size:
            image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=_REDUCING_GAP)
        return np.asarray(image)

    def get_draft(self) -> Photo:
        """Return a view for a caller that needs both the full image and crops at low resolution.

        For a large JPEG, they all come from one medium-size decode, in half the time of the usual two.
        """
        draft = copy.copy(self)
        draft._draft_reduction = self._select_reduction(max(self.size) / _MIN_DRAFT_SIDE)
        return draft

    def read_full_depth(self) -> Array | None:
        """Return the unscaled, oriented values of an array or grayscale image over 8 bits; else `None`."""
        if isinstance(self._source, np.ndarray):
            return self._source if self._source.itemsize > 1 else None
        with self._open_file() if self._path else nullcontext(self._source) as image:
            assert isinstance(image, Image.Image)
            return (
                np.asarray(decoding.apply_orientation(image)) if decoding.is_high_bit_depth(image) else None
            )

    def compute_file_hash(self) -> str:
        """Return the SHA-256 of the file, or of the pixels if the image has no file."""
        if self._path is None:
            return self._hash_pixels(self._decoded[1][0])
        with self._open_file(), self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def compute_pixel_hash(self) -> str:
        """Return a SHA-256 of the size and the oriented RGB pixels, independent of format and metadata.

        For speed, an image over `_MAX_HASHED_PIXELS` is hashed as the means of square blocks.
        """
        stored, orientation = self._decode(1)
        width, height = self.size
        block_side = min(math.ceil(math.sqrt(width * height / _MAX_HASHED_PIXELS)), width, height)
        # Blocks are aligned in the oriented image, so the result does not depend on the stored orientation.
        box = Box(0, 0, width - width % block_side, height - height % block_side)
        reduced = stored.reduce(block_side, decoding.get_stored_box(box, stored.size, orientation).corners)
        return self._hash_pixels(decoding.apply_orientation(reduced, orientation))

    def _hash_pixels(self, image: Image.Image) -> str:
        return hashlib.sha256(repr(self.size).encode() + image.tobytes()).hexdigest()

    def _open_file(self) -> AbstractContextManager[Image.Image]:
        assert self._path is not None
        return decoding.open_image_file(self._path)

    def _select_reduction(self, max_factor: float) -> int:
        return next((factor for factor in _JPEG_REDUCTIONS if self._is_reducible and factor <= max_factor), 1)

    def _decode(self, reduction: int) -> tuple[Image.Image, int]:
        """Return the image at about 1 / `reduction` of its size, and the orientation that remains to apply.

        Orienting a large image takes time and doubles its memory, so crops are oriented individually.
        """
        if reduction not in self._decoded:
            with self._open_file() as stored:
                reduced_size = stored.width // reduction, stored.height // reduction
                draft = stored.draft(None, reduced_size) if reduction > 1 else None
                image = decoding.convert_to_rgb(stored)
            extent = draft[1] if draft else None
            if extent and extent[2:] != image.size:  # The last row and column cover only part of a block.
                image = image.resize(image.size, Image.Resampling.BICUBIC, extent)
            self._decoded[reduction] = image, self._orientation
        return self._decoded[reduction]


def fit_size(size: tuple[int, int], max_side: int) -> tuple[int, int]:
    """Shrink a width and height, preserving the aspect ratio, so that neither exceeds `max_side`."""
    scale = min(1.0, max_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
