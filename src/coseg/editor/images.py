"""A project's images, decoded for the page and for its tools."""

import base64
import io
import threading
from functools import cache, cached_property, partial

from PIL import Image

from coseg.api.project import Project
from coseg.core.constants import Device
from coseg.core.types import LabelMap, Mask, RgbArray
from coseg.interactive.correction.multiscale_scissors import MultiscaleScissors
from coseg.interactive.correction.selector import Selector
from coseg.io.images import fit_size
from coseg.io.masks import get_css_color
from coseg.io.verification import VerifiedPhoto
from coseg.storage.results import PhotoResult
from coseg.textures.method import create_texture_method
from coseg.textures.strokes import segment_stroke_texture

_MAX_CACHED_IMAGES = 3
_MAX_DISPLAY_SIDE = 8192
"""Browsers cannot decode much larger images. Masks keep their full resolution."""
_SHORT_HASH_LENGTH = 12

_get_texture_method = cache(create_texture_method)


class EditorImage:
    """An image, and the tools that cache its features."""

    def __init__(self, source: VerifiedPhoto, project: Project, device: Device = "auto") -> None:
        self.source, self._settings, self._device = source, project.settings, device
        self.scissors, self._lock = MultiscaleScissors(source), threading.Lock()

    def encode_jpeg(self) -> bytes:
        """Oriented and without metadata, so that the browser shows the pixels that the masks refer to."""
        with self._lock:
            pixels = self.source.pixels(fit_size(self.source.size, _MAX_DISPLAY_SIDE))
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "JPEG", quality=93, subsampling=0)
        return buffer.getvalue()

    @property
    def selector(self) -> Selector:
        with self._lock:
            return self._selector

    @cached_property
    def _selector(self) -> Selector:
        model, sam_model = self._settings.get("model"), self._settings.get("sam_model")
        matchers = {
            "texture": partial(_segment_texture, "auto", model, self._device),
            "texton": partial(_segment_texture, "texton", None, self._device),
        }
        return Selector(self.source, model, sam_model, matchers, device=self._device)


def _segment_texture(name: str, model: str | None, device: Device, rgb: RgbArray, labels: LabelMap) -> Mask:
    return segment_stroke_texture(_get_texture_method(name, model, device=device), rgb, labels)


class EditorImageCache:
    """The most recently used images, by content hash."""

    def __init__(self, project: Project, device: Device) -> None:
        self._project, self._device, self._lock = project, device, threading.Lock()
        self._images: dict[str, EditorImage] = {}

    def get_image(self, record: PhotoResult) -> EditorImage:
        with self._lock:
            image = self._images.pop(record.content_hash, None)
            if not (image and image.source.is_unchanged):
                image = EditorImage(record.open_image(), self._project, self._device)
            self._images[record.content_hash] = image
            if len(self._images) > _MAX_CACHED_IMAGES:
                del self._images[next(iter(self._images))]
            return image


def get_short_hash(record: PhotoResult) -> str:
    """The page compares this to detect that an image's file has been replaced."""
    return record.content_hash[:_SHORT_HASH_LENGTH]


def render_thumbnail(project: Project, record: PhotoResult) -> str:
    """Return an SVG of the image with its instances overlaid."""
    preview = project.preview(record.id)
    width, height = preview.size
    paths = "".join(
        f'<path d="{contour}" fill="{get_css_color(instance.class_id)}"/>'
        for instance, contour in zip(record.instances, preview.outlines, strict=False)
    )
    background = f"M0 0H{width}V{height}H0z{''.join(preview.outlines)}"
    size, jpeg = f'width="{width}" height="{height}"', base64.b64encode(preview.jpeg).decode()
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}">'
        f'<image {size} href="data:image/jpeg;base64,{jpeg}"/>'
        f'<g fill-opacity=".35" fill-rule="evenodd"><path d="{background}"/>'
        f'<g stroke="#fff" stroke-width="1.5" stroke-linejoin="round">{paths}</g></g></svg>'
    )
