"""Replacing and deleting output files, with a backup in altered/ of any that coseg did not write."""

import zlib
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from coseg.core.atomic import write_durably
from coseg.storage.layout import OutputLayout


def compute_checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def back_up_foreign_file(
    layout: OutputLayout, path: Path, own_checksum: str, replacement: bytes = b""
) -> Path | None:
    """Copy `path` to altered/ unless it is empty, equals `replacement`, or has `own_checksum`.

    Returns the path of the copy, if one was made. An existing copy is never overwritten.
    """
    content = path.read_bytes() if path.is_file() else b""
    if content in (b"", replacement) or compute_checksum(content) == own_checksum:
        return None
    directory, *components = path.relative_to(layout.root).parts
    directories = chain([directory], (f"{directory}-{number}" for number in count(2)))
    destinations = (layout.backups.joinpath(name, *components) for name in directories)
    backup_path = next(destination for destination in destinations if not destination.exists())
    write_durably(backup_path, content)
    return backup_path


def delete_output_file(path: Path, root: Path) -> bool:
    """Delete `path`, and the directories below `root` that this leaves empty. Returns whether it existed."""
    existed = path.exists()
    path.unlink(missing_ok=True)
    with suppress(OSError):
        for parent in path.relative_to(root).parents[:-1]:
            (root / parent).rmdir()
    return existed
