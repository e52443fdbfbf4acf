"""Thumbnails of images with their instance contours, for the report and the editor's gallery."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from coseg.core.errors import UnreadableError
from coseg.core.types import Mask
from coseg.io.images import ImageInput, Photo, fit_size
from coseg.storage.cache import ImageCache
from coseg.storage.results import PhotoResult

_MAX_SIDE = 384
_JPEG_QUALITY = 72
_CONTOUR_TOLERANCE_PIXELS = 0.7


@dataclass(frozen=True)
class Preview:
    """A thumbnail. `outlines` has an SVG path for each instance, so an edit does not change `jpeg`."""

    jpeg: bytes
    size: tuple[int, int]
    outlines: list[str]


def create_preview(result: PhotoResult, cache: ImageCache, pixels: ImageInput | None = None) -> Preview:
    """`pixels` is for an image without a file. A missing or changed image that is not cached is gray."""
    size = fit_size(result.size, _MAX_SIDE)
    try:
        jpeg = cache.get_preview(
            result.content_hash,
            lambda: encode_thumbnail(result.open_image() if pixels is None else Photo(pixels)),
        )
    except UnreadableError:
        jpeg = encode_jpeg(Image.new("RGB", size, "gray"))
    instance_map = result.segmentation.runs.resize(size)
    return Preview(
        jpeg, size, [_trace_svg_path(instance_map == instance.id) for instance in result.instances]
    )


def encode_thumbnail(image: Photo) -> bytes:
    return encode_jpeg(Image.fromarray(image.pixels(fit_size(image.size, _MAX_SIDE))))


def encode_jpeg(image: Image.Image) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=_JPEG_QUALITY)
    return encoded.getvalue()


def _trace_svg_path(mask: Mask) -> str:
    import cv2  # A run with nothing to do imports this module, and must not load OpenCV.

    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    polygons = (cv2.approxPolyDP(contour, _CONTOUR_TOLERANCE_PIXELS, closed=True) for contour in contours)
    return "".join(f"M{' '.join(map(str, polygon.ravel().tolist()))}z" for polygon in polygons)
