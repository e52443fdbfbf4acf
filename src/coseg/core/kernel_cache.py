"""Numba's disk cache, extended so that a read-only, full or corrupt cache only costs a compilation."""

import os
import pickle
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from numba.core import caching, config, serialize


class _ReadOnlyLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Used if no cache directory is writable. It finds kernels that were compiled into a container image."""

    def get_cache_path(self) -> str:
        if not config.CACHE_DIR:
            return os.fspath(self._cache_path)
        return os.fspath(Path(config.CACHE_DIR, self.get_suitable_cache_subpath(self._py_file)))

    def ensure_cache_path(self) -> None:
        """Omit the base class's write test."""


class _ChecksumFormat(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Stores a CRC-32 with each entry. Corrupt machine code would crash or return wrong results."""

    _locator_classes: ClassVar = [*caching.CacheImpl._locator_classes, _ReadOnlyLocator]

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        """Keep these entries apart from those in Numba's own format."""
        return f"{super().get_filename_base(fullname, abiflags)}.crc32"

    def reduce(self, compile_result: Any) -> tuple[int, bytes]:
        payload = serialize.dumps(super().reduce(compile_result))
        return zlib.crc32(payload), payload

    def rebuild(self, target_context: Any, entry: tuple[int, bytes]) -> Any:
        checksum, payload = entry
        if zlib.crc32(payload) != checksum:
            raise ValueError("The cached kernel does not match its CRC-32.")
        return super().rebuild(target_context, pickle.loads(payload))


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """The compiled overloads of one function."""

    _impl_class = _ChecksumFormat

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return `None`, which makes Numba compile, if the entry is missing or corrupt."""
        # This imports much of Numba. Its failures say nothing about the cache.
        target_context.refresh()
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # Unpickling corrupt data raises many exception types.
            self.disable()  # Saving reads the index again, so it is safe only once that has been reset.
            with suppress(OSError):
                self.flush()
                self.enable()
            return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compile_result)
