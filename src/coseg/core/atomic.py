"""Atomic file writes: neither a concurrent reader nor a crash observes an incomplete file."""

import os
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL_SUFFIX = ".coseg-partial"
_RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.2, 0.5, 1.0)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`, creating its parent directories.

    There is no `fsync`, so this suits numerous files that can be regenerated. After a crash,
    `delete_partial_files` cleans up.
    """
    with _use_partial_path(path) as partial_path:
        partial_path.write_bytes(data)
        replace_file(partial_path, path)


def write_durably(path: Path, data: bytes) -> None:
    """Like `write_atomically`, but survive a power failure, and delete earlier partial files of `path`."""
    with _use_partial_path(path) as partial_path:
        with partial_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        # A concurrent writer of `path` that finished first has deleted this partial file. Its write wins.
        with suppress(FileNotFoundError):
            replace_file(partial_path, path)
    for stale_path in list_partial_files(path):
        with suppress(OSError):
            stale_path.unlink()


def replace_file(source: Path, target: Path) -> None:
    """Rename with retries, because Windows refuses while a process, such as an antivirus, has a file open."""
    for delay in _RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    source.replace(target)


def create_partial_path(path: Path) -> Path:
    """Return a unique hidden sibling of `path`, to be written and then renamed to `path`."""
    return path.with_name(f"{_format_prefix(path)}{uuid.uuid4().hex[:12]}{PARTIAL_SUFFIX}")


def list_partial_files(path: Path) -> list[Path]:
    """Return the existing paths that `create_partial_path(path)` could have returned."""
    return list(path.parent.glob(f"{_format_prefix(path)}*{PARTIAL_SUFFIX}"))


def delete_partial_files(directory: Path) -> None:
    """Recursively delete the partial files of writers that crashed."""
    for parent, _, names in os.walk(directory):
        for name in names:
            if name.endswith(PARTIAL_SUFFIX):
                Path(parent, name).unlink(missing_ok=True)


def _format_prefix(path: Path) -> str:
    # The name is hashed because it may already have the file system's maximum length.
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


@contextmanager
def _use_partial_path(path: Path) -> Iterator[Path]:
    partial_path = create_partial_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial_path
    except OSError as error:
        error.filename, error.filename2 = str(path), None  # Report the path that the user knows.
        raise
    finally:
        partial_path.unlink(missing_ok=True)
