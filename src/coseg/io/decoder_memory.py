"""Distinguishing a decoder's failed allocation from a corrupt image.

Pillow raises the same error for both with progressive JPEG, WebP and AVIF files.
"""

import mmap
import struct
from contextlib import suppress
from pathlib import Path

from coseg.core.errors import is_out_of_memory

_WEBP_HEADER_BYTES = 30
_WEBP_SIDE_BITS = 14
_DECODER_BYTES_PER_PIXEL = 10
"""An upper bound on those decoders' buffers: WebP has two RGBA canvases, and JPEG 16-bit coefficients."""


def raise_if_out_of_memory(error: Exception, path: Path, pixel_count: int | None) -> None:
    """Raise `MemoryError` if `error` reports a failed allocation, or if the decoder's buffers do not fit.

    `pixel_count` is `None` if the image could not be opened.
    """
    if is_out_of_memory(error) or not _can_allocate(
        _DECODER_BYTES_PER_PIXEL * (pixel_count or _read_webp_pixel_count(path))
    ):
        raise MemoryError(f"Cannot decode {path}.") from error


def _can_allocate(byte_count: int) -> bool:
    """The pages are reserved but never touched."""
    try:
        mmap.mmap(-1, max(1, byte_count)).close()
    except OSError:
        return False
    return True


def _read_webp_pixel_count(path: Path) -> int:
    """WebP's decoder allocates before it reports a size. Returns 0 for any other file."""
    header = b""
    with suppress(OSError), path.open("rb") as file:
        header = file.read(_WEBP_HEADER_BYTES)
    side_mask = (1 << _WEBP_SIDE_BITS) - 1
    match header[8:16] if len(header) == _WEBP_HEADER_BYTES else None:
        case b"WEBPVP8 ":
            width, height = (side & side_mask for side in struct.unpack_from("<HH", header, 26))
        case b"WEBPVP8L":
            bits = int.from_bytes(header[21:25], "little")
            width, height = (bits & side_mask) + 1, (bits >> _WEBP_SIDE_BITS & side_mask) + 1
        case b"WEBPVP8X":
            width, height = (int.from_bytes(header[start : start + 3], "little") + 1 for start in (24, 27))
        case _:
            return 0
    # The format's limit on a frame. A larger canvas is a sign of corruption.
    return int(width * height) if max(width, height) <= 1 << _WEBP_SIDE_BITS else 0
