"""Reading source images, and encoding exported images and masks."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from coseg.core.types import Array
from coseg.exporters.metadata import ImageMetadata, encode_camera_exif, read_metadata
from coseg.exporters.stripping import strip_metadata
from coseg.io import decoding
from coseg.storage.results import PhotoResult

_EQUIVALENT_SUFFIXES = {".jpg": (".jpg", ".jpeg"), ".png": (".png",)}
_STRIPPABLE_FORMATS = ("JPEG", "MPO", "PNG")
_LOSSY_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF", "WEBP")
_INVERSE_ORIENTATIONS = {6: 8, 8: 6}
"""Every other EXIF orientation is its own inverse."""
_JPEG_QUALITY = 95


@contextmanager
def open_source(record: PhotoResult) -> Iterator[tuple[Image.Image, bytes]]:
    """Yield a source image and its bytes. It is decoded from the verified bytes, not from its path."""
    source = record.open_image()
    content = source.read_bytes()
    with decoding.open_image_file(source.path, content) as image:
        yield image, content


def encode_portable_image(record: PhotoResult, keep_metadata: bool) -> tuple[str, bytes]:
    """Return the suffix and bytes of an oriented, opaque JPEG or PNG, which all readers decode alike.

    Readers disagree on EXIF orientation and on transparency. A file with neither is not re-encoded.
    """
    with open_source(record) as (image, content):
        is_opaque = image.mode in ("RGB", "L") and not image.has_transparency_data
        if image.format in _STRIPPABLE_FORMATS and decoding.read_orientation(image) == 1 and is_opaque:
            suffix = ".png" if image.format == "PNG" else ".jpg"
            content = content if keep_metadata else strip_metadata(content)
        else:
            suffix, content = encode_oriented_image(image, keep_metadata)
    source_suffix = PurePosixPath(record.name).suffix
    return source_suffix if source_suffix.lower() in _EQUIVALENT_SUFFIXES[suffix] else suffix, content


def decode_oriented_image(
    image: Image.Image, keep_metadata: bool = False, keep_camera: bool = False
) -> tuple[Image.Image, ImageMetadata]:
    """Decode to RGB with the EXIF orientation applied. The result's metadata is only what is returned."""
    orientation = decoding.read_orientation(image)
    metadata = read_metadata(image, keep_metadata, keep_camera)
    oriented = decoding.apply_orientation(decoding.convert_to_rgb(image), orientation)
    if oriented is image:  # A file's image object can restore its `info` when it is saved.
        oriented = image.copy()
    oriented.info = {}
    return oriented, metadata


def encode_oriented_image(
    image: Image.Image, keep_metadata: bool, keep_camera: bool = False
) -> tuple[str, bytes]:
    """Re-encode with the EXIF orientation applied, and return the suffix and the bytes."""
    oriented, metadata = decode_oriented_image(image, keep_metadata, keep_camera)
    image_format = "JPEG" if image.format in _LOSSY_FORMATS and metadata.fits_in_jpeg else "PNG"
    encoded, options = io.BytesIO(), metadata.get_save_options(image_format)
    oriented.save(encoded, image_format, quality=_JPEG_QUALITY, subsampling=0, compress_level=1, **options)
    return ".jpg" if image_format == "JPEG" else ".png", encoded.getvalue()


def copy_stored_image(record: PhotoResult, keep_metadata: bool) -> bytes:
    """Copy an image in its own format and stored orientation, by default with only its camera's tags."""
    with open_source(record) as (image, content):
        if keep_metadata:
            return content
        orientation = _get_stored_orientation(image)
        exif = encode_camera_exif(image, orientation)
        if image.format in _STRIPPABLE_FORMATS:
            return strip_metadata(content, exif)
        oriented, metadata = decode_oriented_image(image)
        stored = _undo_orientation(np.asarray(oriented), orientation)
        encoded = io.BytesIO()
        stored.save(encoded, image.format, exif=exif, icc_profile=metadata.icc_profile)
        return encoded.getvalue()


def restore_stored_orientation(mask: Array, image: Image.Image) -> Image.Image:
    """Undo the EXIF orientation of `image` on `mask`, so that it aligns with the stored pixels."""
    return _undo_orientation(mask, _get_stored_orientation(image))


def encode_png(image: Image.Image, **options: Any) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=1, compress_type=zlib.Z_RLE, **options)
    return encoded.getvalue()


def _get_stored_orientation(image: Image.Image) -> int:
    """Call this before decoding, at which point Pillow orients a TIFF and deletes the tag."""
    if image.format == "TIFF":
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return decoding.read_orientation(image)


def _undo_orientation(oriented: Array, orientation: int) -> Image.Image:
    return decoding.apply_orientation(
        Image.fromarray(oriented), _INVERSE_ORIENTATIONS.get(orientation, orientation)
    )
