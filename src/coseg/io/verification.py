"""Reading an image file only while it has the pixels that a project recorded for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from coseg.core.errors import UnreadableError
from coseg.io.images import Photo


def read_stat_signature(path: Path) -> str:
    """Return the size, mtime, ctime and inode of `path`, or an empty string if it is inaccessible.

    ctime detects tools that restore mtime, and the inode detects two files that exchanged names.
    """
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


class VerifiedPhoto(Photo):
    """A `Photo` that is bound to one version of its file. Reads raise `UnreadableError` once it changes."""

    def __init__(self, path: Path) -> None:
        self.path, self.stat_signature = path, read_stat_signature(path)
        super().__init__(path)

    @property
    def is_unchanged(self) -> bool:
        return read_stat_signature(self.path) == self.stat_signature

    def read_bytes(self) -> bytes:
        with self._open_file():
            return self.path.read_bytes()

    @contextmanager
    def _open_file(self) -> Iterator[Image.Image]:
        with super()._open_file() as image:
            yield image
        if not self.is_unchanged:
            raise UnreadableError(self.path, "it changed while it was being read; run coseg run again")


def open_verified(path: Path, file_hash: str, pixel_hash: str | None) -> VerifiedPhoto:
    """Open `path` if its bytes match `file_hash` or its pixels match `pixel_hash`.

    Raises:
        UnreadableError: The file cannot be read, or matches neither hash.
    """
    image = VerifiedPhoto(path)
    if image.compute_file_hash() != file_hash and not (
        pixel_hash and image.compute_pixel_hash() == pixel_hash
    ):
        raise UnreadableError(path, "it has changed since coseg indexed it; run coseg run again")
    return image
