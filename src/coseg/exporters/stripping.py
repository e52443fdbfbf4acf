"""Removing metadata from JPEG and PNG files without decoding them.

Both use an allowlist, because vendors store locations, previews and video in segments of their own.
"""

import re
import struct
import zlib
from collections.abc import Iterator

EXIF_HEADER = b"Exif\0\0"
_SOI, _EOI, _SOS, _APP0, _APP1, _APP2, _APP14 = 0xD8, 0xD9, 0xDA, 0xE0, 0xE1, 0xE2, 0xEE
# Stuffed bytes, fill bytes and restart markers do not match, since they belong to a scan.
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNK_OVERHEAD_BYTES = 12  # The length, the type and the CRC.
_PNG_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT"}
_PNG_DISPLAY_CHUNKS = {b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI", b"sBIT", b"pHYs"}


def strip_metadata(content: bytes, exif: bytes = b"") -> bytes:
    """Keep only the coded pixels and the color information of a file's primary image.

    Args:
        content: A JPEG (including MPO) or PNG file.
        exif: A block that starts with `EXIF_HEADER`, to insert in place of the file's own.
    """
    strip = _strip_png if content.startswith(_PNG_SIGNATURE) else _strip_jpeg
    return b"".join(strip(content, exif))


def encode_jpeg_segment(marker: int, payload: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def _strip_jpeg(content: bytes, exif: bytes) -> Iterator[bytes | memoryview]:
    yield bytes([0xFF, _SOI])
    for marker, payload, scan in _parse_jpeg(content):
        if marker == _APP0 and payload.startswith(b"JFIF\0"):
            yield encode_jpeg_segment(marker, payload[:12] + b"\0\0")  # The thumbnail's size becomes 0 x 0.
            continue
        if exif:  # JFIF must be the first segment, and EXIF the next.
            yield encode_jpeg_segment(_APP1, exif)
            exif = b""
        is_profile = marker == _APP2 and payload.startswith(b"ICC_PROFILE\0")
        is_color_transform = marker == _APP14 and payload.startswith(b"Adobe")
        if marker < _APP0 or is_profile or is_color_transform:
            yield encode_jpeg_segment(marker, payload)
            yield scan
    yield bytes([0xFF, _EOI])


def _parse_jpeg(content: bytes) -> Iterator[tuple[int, bytes, memoryview]]:
    """Yield each segment of the first image: its marker, its payload, and for SOS the entropy-coded data."""
    match = _JPEG_MARKER.search(content, 2)
    while match and (marker := match[0][1]) not in (_EOI, _SOI):
        start = match.end()
        end = start + int.from_bytes(content[start : start + 2])
        match = _JPEG_MARKER.search(content, end)
        scan_end = (match.start() if match else len(content)) if marker == _SOS else end
        yield marker, content[start + 2 : end], memoryview(content)[end:scan_end]


def _strip_png(content: bytes, exif: bytes) -> Iterator[bytes | memoryview]:
    yield _PNG_SIGNATURE
    start = len(_PNG_SIGNATURE)
    while (chunk_type := content[start + 4 : start + 8]) not in (b"IEND", b""):
        end = start + _PNG_CHUNK_OVERHEAD_BYTES + int.from_bytes(content[start : start + 4])
        if chunk_type in _PNG_PIXEL_CHUNKS or chunk_type in _PNG_DISPLAY_CHUNKS:
            yield memoryview(content)[start:end]
        if chunk_type == b"IHDR" and exif:
            yield _encode_png_chunk(b"eXIf", exif.removeprefix(EXIF_HEADER))
        start = end
    yield _encode_png_chunk(b"IEND", b"")


def _encode_png_chunk(chunk_type: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)
