"""The metadata that is carried from a source image to an exported one."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

from coseg.exporters.stripping import encode_jpeg_segment

_CAMERA_TAGS = (Base.Make, Base.Model)
_FOCAL_LENGTH_TAGS = (
    Base.FocalLength,
    Base.FocalLengthIn35mmFilm,
    Base.FocalPlaneXResolution,
    Base.FocalPlaneYResolution,
    Base.FocalPlaneResolutionUnit,
    Base.ExifImageWidth,
    Base.ExifImageHeight,
)
# A TIFF's other tags describe the layout of its pixels.
_DESCRIPTIVE_TIFF_TAGS = (
    *_CAMERA_TAGS,
    *(Base.ImageDescription, Base.Software, Base.DateTime, Base.Artist, Base.Copyright),
)
_EXIF_ERRORS = (SyntaxError, ValueError, TypeError, AttributeError, OverflowError, struct.error)
"""What Pillow raises for a corrupt block, or for a value that does not have its tag's type."""
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))\d""")
_PNG_METADATA_KEYWORDS = ("XML:com.adobe.xmp", "Raw profile type exif")
_APP13 = 0xED
_MAX_JPEG_PAYLOAD_BYTES = 65_500


@dataclass(frozen=True)
class ImageMetadata:
    """What to save with pixels that have been oriented and converted to RGB."""

    icc_profile: bytes | None = None
    exif: bytes = b""
    xmp: bytes = b""
    comment: bytes = b""
    iptc_segments: bytes = b""
    png_text: Mapping[str, str] = field(default_factory=dict)

    @property
    def fits_in_jpeg(self) -> bool:
        return max(map(len, (self.exif, self.xmp, self.comment))) <= _MAX_JPEG_PAYLOAD_BYTES

    def get_save_options(self, image_format: str) -> dict[str, Any]:
        """Return the keyword arguments of `Image.save` for `JPEG` or `PNG`."""
        options = {"icc_profile": self.icc_profile, "exif": self.exif}
        if image_format == "JPEG":
            return options | {"xmp": self.xmp, "comment": self.comment, "extra": self.iptc_segments}
        chunks = PngImagePlugin.PngInfo()
        for keyword, text in {"XML:com.adobe.xmp": self.xmp, "Comment": self.comment}.items():
            if text:
                chunks.add_itxt(keyword, text)
        for keyword, value in self.png_text.items():
            chunks.add_text(keyword, value)
        return options | {"pnginfo": chunks}


def read_metadata(image: Image.Image, keep_metadata: bool, keep_camera: bool = False) -> ImageMetadata:
    """Read the color profile, and optionally more. The orientation is reset, and corrupt EXIF is omitted.

    Args:
        image: A source image whose file is still open.
        keep_metadata: Also read EXIF, XMP, IPTC and text.
        keep_camera: Also read the camera model and the focal length.
    """
    # A grayscale or CMYK profile does not apply to RGB pixels.
    metadata = ImageMetadata(image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None)
    if not keep_metadata:
        return replace(metadata, exif=encode_camera_exif(image, orientation=1)) if keep_camera else metadata
    png_text = image.text if isinstance(image, PngImagePlugin.PngImageFile) else {}
    segments = getattr(image, "applist", ())
    return replace(
        metadata,
        exif=_encode_full_exif(image),
        xmp=_XMP_ORIENTATION.sub(rb"\g<1>1", _get_bytes(image, "xmp")),
        comment=_get_bytes(image, "comment"),
        iptc_segments=b"".join(encode_jpeg_segment(_APP13, data) for app, data in segments if app == "APP13"),
        png_text={key: text for key, text in png_text.items() if key not in _PNG_METADATA_KEYWORDS},
    )


def encode_camera_exif(image: Image.Image, orientation: int) -> bytes:
    """Encode the tags from which structure from motion initializes a camera. None identifies a location."""
    try:
        # The base class's method, because the PNG plugin's decodes the pixels.
        source, exif = Image.Image.getexif(image), Image.Exif()
        exif.update({tag: source[tag] for tag in _CAMERA_TAGS if tag in source})
        exif[Base.Orientation] = orientation
        details = source.get_ifd(IFD.Exif)
        if focal_length_tags := {tag: details[tag] for tag in _FOCAL_LENGTH_TAGS if tag in details}:
            exif[IFD.Exif] = focal_length_tags
        return exif.tobytes()
    except _EXIF_ERRORS:
        return b""


def _encode_full_exif(image: Image.Image) -> bytes:
    try:
        source, exif = image.getexif(), Image.Exif()
        tags = [tag for tag in source if image.format != "TIFF" or tag in _DESCRIPTIVE_TIFF_TAGS]
        exif.update({tag: source[tag] for tag in tags if tag not in (IFD.Exif, IFD.GPSInfo)})
        exif[Base.Orientation] = 1
        # The dimensions are wrong after a rotation or a crop, and the offset is wrong in any other file.
        stale_tags = (Base.ExifImageWidth, Base.ExifImageHeight, IFD.Interop)
        for pointer in (IFD.Exif, IFD.GPSInfo):
            if ifd := {tag: value for tag, value in source.get_ifd(pointer).items() if tag not in stale_tags}:
                exif[pointer] = ifd
        return exif.tobytes()
    except _EXIF_ERRORS:
        return b""


def _get_bytes(image: Image.Image, key: str) -> bytes:
    value = image.info.get(key)
    return value if isinstance(value, bytes) else b""
