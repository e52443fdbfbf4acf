"""Descriptions and previews of images, cached between the passes of a run and between runs."""

import hashlib
import os
import re
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from coseg.core.atomic import PARTIAL_SUFFIX, write_atomically
from coseg.core.version import __version__
from coseg.discovery.method import Description
from coseg.io.archives import is_packed, pack_arrays, unpack_arrays

DEFAULT_CACHE_GIGABYTES = 2.0
_FORMAT_VERSION = 2
"""Part of each description namespace. Increment it to stop using existing entries."""
_PREVIEW_NAMESPACE = "previews"
_MAX_DESCRIPTION_FRACTION = 0.9
_CHECKSUM_SIZE = 4
_NAMESPACE_PATTERN = re.compile(f"[0-9a-f]{{16}}|{_PREVIEW_NAMESPACE}")
_ENTRY_PATTERN = re.compile(r"(?P<hash>[0-9a-f]{64})\.(npz|jpg)")


class ImageCache:
    """A thread-safe, size-limited cache with one namespace for each method, and one for previews.

    When it is full it evicts the namespaces that are not in use, and after that stores nothing new. A run
    reads its images in one order, so LRU eviction would always evict the entry that is needed next.
    """

    def __init__(self, directory: Path, gigabytes: float) -> None:
        self._directory, self._max_bytes = directory, gigabytes * 1e9
        self._lock = threading.Lock()
        self._byte_count: int | None = None
        self._evictable: defaultdict[str, list[tuple[Path, int]]] = defaultdict(list)
        """The paths and sizes of the entries of each namespace that has not been used since the scan."""

    def prune(self, hashes: Collection[str]) -> None:
        """Delete the entries of images other than `hashes`, and any that exceed the limit."""
        with self._lock:
            self._scan_entries(hashes)
            self._reserve_bytes(0, self._max_bytes)

    def get_description(
        self, cache_key: str, content_hash: str, compute: Callable[[], Description]
    ) -> Description:
        namespace = hashlib.sha256(ascii((__version__, _FORMAT_VERSION, cache_key)).encode()).hexdigest()[:16]
        path = self._directory / namespace / f"{content_hash}.npz"
        with self._lock:
            self._evictable.pop(namespace, None)
        with suppress(OSError, ValueError):
            return unpack_arrays(path.read_bytes())
        description = compute()
        self._try_store(path, pack_arrays(description), _MAX_DESCRIPTION_FRACTION * self._max_bytes)
        return description

    def get_preview(self, content_hash: str, compute: Callable[[], bytes]) -> bytes:
        if (jpeg := self.read_preview(content_hash)) is None:
            jpeg = compute()
            self._try_store(self._get_preview_path(content_hash), _append_checksum(jpeg), self._max_bytes)
        return jpeg

    def read_preview(self, content_hash: str) -> bytes | None:
        with suppress(OSError):
            return _strip_checksum(self._get_preview_path(content_hash).read_bytes())
        return None

    def _get_preview_path(self, content_hash: str) -> Path:
        return self._directory / _PREVIEW_NAMESPACE / f"{content_hash}.jpg"

    def _try_store(self, path: Path, content: bytes, max_bytes: float) -> None:
        if len(content) > max_bytes:
            return
        with self._lock:
            if self._byte_count is None:
                self._scan_entries(None)
            for namespace in (path.parent.name, _PREVIEW_NAMESPACE):
                self._evictable.pop(namespace, None)
            if not self._reserve_bytes(len(content), max_bytes):
                return
        with suppress(OSError):  # An entry that cannot be stored is computed again.
            write_atomically(path, content)

    def _scan_entries(self, retained_hashes: Collection[str] | None) -> None:
        self._byte_count = 0
        self._evictable.clear()
        namespaces = (path for path in self._directory.glob("*/") if _NAMESPACE_PATTERN.fullmatch(path.name))
        for namespace in sorted(namespaces, key=lambda path: path.name == _PREVIEW_NAMESPACE):
            for entry in os.scandir(namespace):
                with suppress(OSError):
                    match = _ENTRY_PATTERN.fullmatch(entry.name)
                    if match and (retained_hashes is None or match["hash"] in retained_hashes):
                        self._evictable[namespace.name].append((Path(entry), entry.stat().st_size))
                        self._byte_count += entry.stat().st_size
                    elif match:
                        _delete_entry(Path(entry))
                    elif retained_hashes is not None and entry.name.endswith(PARTIAL_SUFFIX):
                        Path(entry).unlink()

    def _reserve_bytes(self, size: int, max_bytes: float) -> bool:
        """Evict entries until `size` more bytes fit, and return whether they do."""
        assert self._byte_count is not None
        for entries in self._evictable.values():
            while entries and self._byte_count + size > max_bytes:
                path, entry_size = entries.pop()
                _delete_entry(path)
                self._byte_count -= entry_size
        if has_space := self._byte_count + size <= max_bytes:
            self._byte_count += size
        return has_space


def _delete_entry(path: Path) -> None:
    """The cache directory may be a link to one with other files, so the content must be coseg's too."""
    with suppress(OSError):
        if is_packed(path) if path.suffix == ".npz" else _strip_checksum(path.read_bytes()):
            path.unlink()


def _append_checksum(jpeg: bytes) -> bytes:
    return jpeg + zlib.crc32(jpeg).to_bytes(_CHECKSUM_SIZE)


def _strip_checksum(content: bytes) -> bytes | None:
    """Return `None` if the checksum does not match."""
    jpeg = content[:-_CHECKSUM_SIZE]
    return jpeg if jpeg and content == _append_checksum(jpeg) else None
