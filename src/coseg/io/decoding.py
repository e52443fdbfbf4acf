"""Decoding image files and arrays, in any supported format and mode, to oriented 8-bit RGB."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from coseg.core.box import Box
from coseg.core.errors import InputError, UnreadableError
from coseg.core.types import Array
from coseg.io.decoder_memory import raise_if_out_of_memory

MAX_PIXELS = 250_000_000
JPEG_FORMATS = ("JPEG", "MPO")
# Pillow's preloaded plugins come first. Omitting the other formats prevents it from running Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "HEIF")
_TOO_LARGE_CAUSE = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
_WHITE_LEVELS = (255, 1023, 4095, 65535)
_PNG_SIGNATURE_BYTES = 8
_PNG_CRC_BYTES = 4
_PNG_CHUNK_HEADER = struct.Struct(">I4s")

# Values of the EXIF orientation tag.
IDENTITY_ORIENTATION = 1
_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SWAPS_AXES = (5, 6, 7, 8)
_REVERSES_STORED_X = (2, 3, 7, 8)
_REVERSES_STORED_Y = (3, 4, 6, 7)

pillow_heif.register_heif_opener()
# Pillow's default limit rejects the 200-megapixel images of phone cameras.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@contextmanager
def open_image_file(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Open an image lazily. A decoding failure, here or in the block, raises `UnreadableError`.

    If `content` is given, it is decoded instead of the file, and `path` appears only in errors.
    """
    pixel_count = None
    try:
        if (path.stat().st_size if content is None else len(content)) == 0:
            raise UnreadableError(path, "the file is empty")
        with path.open("rb") if content is None else io.BytesIO(content) as file:
            image = Image.open(file, formats=_FORMATS)
            if (pixel_count := image.width * image.height) > MAX_PIXELS:
                raise UnreadableError(path, _TOO_LARGE_CAUSE)
            yield image
    except InputError, MemoryError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableError(path, _TOO_LARGE_CAUSE) from error
    except UnidentifiedImageError as error:
        raise UnreadableError(path, "it is not an image in a supported format") from error
    except Exception as error:  # Decoders raise many exception types for corrupt data.
        raise_if_out_of_memory(error, path, pixel_count)
        cause = getattr(error, "strerror", None) or f"the file is damaged ({str(error).strip()})"
        raise UnreadableError(path, cause) from error


def read_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation that remains to be applied, without decoding pixels."""
    if image.format == "TIFF":  # Pillow applies it while decoding.
        return IDENTITY_ORIENTATION
    try:
        if image.format == "PNG" and "exif" not in image.info:
            _read_trailing_exif(image)
        # The PNG plugin's override of this method decodes the entire image.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except SyntaxError, ValueError, struct.error:  # Viewers also ignore corrupt EXIF data.
        return IDENTITY_ORIENTATION
    return orientation if orientation in _TRANSPOSITIONS else IDENTITY_ORIENTATION


def get_oriented_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation in _SWAPS_AXES else size


def apply_orientation(image: Image.Image, orientation: int | None = None) -> Image.Image:
    """Apply an EXIF orientation, by default the image's own."""
    transposition = _TRANSPOSITIONS.get(orientation or read_orientation(image))
    return image if transposition is None else image.transpose(transposition)


def get_stored_box(box: Box, stored_size: tuple[int, int], orientation: int) -> Box:
    """Convert `box` from the coordinates of the oriented image to those of the stored image."""
    if orientation in _SWAPS_AXES:
        box = Box(box.y, box.x, box.height, box.width)
    x = stored_size[0] - box.right if orientation in _REVERSES_STORED_X else box.x
    y = stored_size[1] - box.bottom if orientation in _REVERSES_STORED_Y else box.y
    return Box(x, y, *box.size)


def is_high_bit_depth(image: Image.Image) -> bool:
    """Whether the image is grayscale with 16-bit, 32-bit or floating-point values."""
    return image.mode.startswith(("I", "F"))


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Decode to 8-bit RGB, compositing transparent pixels over white."""
    image.load()
    if is_high_bit_depth(image):
        values = np.asarray(image)
        gray = _scale_to_uint8(values)
        if "transparency" in image.info:
            gray[values == image.info["transparency"]] = 255
        image = Image.fromarray(gray)
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def convert_array_to_image(array: Array) -> Image.Image:
    """Convert a grayscale, RGB or RGBA array of integers, or of floats from 0 to 1, to an 8-bit image."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    has_image_shape = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if not has_image_shape or not array.size or array.dtype.kind not in "buif":
        raise InputError(
            "An image array must be numeric, with shape (height, width), (height, width, 3) for RGB or "
            f"(height, width, 4) for RGBA, but is {array.dtype} of shape {array.shape}."
        )
    return Image.fromarray(array if array.dtype == np.uint8 else _scale_to_uint8(array))


def read_palette_rgba(image: Image.Image) -> Array:
    """Return the color of each index of a palette image, as uint8 of shape (256, 4)."""
    # A resized copy retains the palette and the transparency data.
    index_strip = image.resize((256, 1))
    index_strip.putdata(range(256))
    colors: Array = np.asarray(index_strip.convert("RGBA"))[0]
    return colors


def estimate_white_level(max_value: float, is_float: bool) -> float:
    """Return the value that maps to white. On a 16-bit scale, 12-bit sensor data would be black."""
    if is_float and max_value < 2:
        return max(1, max_value)
    return next((level for level in _WHITE_LEVELS if max_value <= level), max_value)


def _scale_to_uint8(values: Array) -> Array:
    """Shift and scale, so that no finite value is clipped."""
    levels = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    levels -= min(float(levels.min()), 0)
    levels *= 255 / estimate_white_level(float(levels.max()), values.dtype.kind in "bf")
    return np.asarray(np.rint(levels), np.uint8)


def _read_trailing_exif(image: Image.Image) -> None:
    """Load an EXIF chunk that follows a PNG's pixel data, where ImageMagick writes it, into `image.info`."""
    file = getattr(image, "fp", None)
    if file is None:
        return
    file.seek(_PNG_SIGNATURE_BYTES)
    while len(header := file.read(_PNG_CHUNK_HEADER.size)) == _PNG_CHUNK_HEADER.size:
        length, chunk_type = _PNG_CHUNK_HEADER.unpack(header)
        if chunk_type == b"IEND" or not chunk_type.isalpha():
            return
        if chunk_type == b"eXIf":
            image.info["exif"] = file.read(length)
            return
        file.seek(length + _PNG_CRC_BYTES, os.SEEK_CUR)
