"""Reading user-specified files, with size limits."""

import json
import os
from pathlib import Path
from typing import Any

from coseg.core.errors import UnreadableError

PathInput = str | os.PathLike[str]

MAX_JSON_BYTES = 250_000_000
MAX_TEXT_BYTES = 100_000
_NOT_UNICODE_CAUSE = "it is not Unicode text; save it as UTF-8"


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe reports a size of 0.
            size = path.stat().st_size
            data = b"" if size > max_bytes else file.read(size or max_bytes + 1)
    except OSError as error:
        raise UnreadableError(path, error.strerror or str(error)) from error
    if max(size, len(data)) > max_bytes:
        limit = f"{max_bytes // 10**6} MB" if max_bytes >= 10**6 else f"{max_bytes // 1000} kB"
        raise UnreadableError(path, f"it is over the limit of {limit} for this file type")
    return data


def read_text(path: Path) -> str:
    """Read a short UTF-8, UTF-16 or UTF-32 file, and normalize its line endings."""
    data = read_bytes(path, MAX_TEXT_BYTES)
    try:
        return "\n".join(data.decode(json.detect_encoding(data)).splitlines())
    except UnicodeDecodeError as error:
        raise UnreadableError(path, _NOT_UNICODE_CAUSE) from error


def read_json(path: Path) -> Any:
    data = read_bytes(path, MAX_JSON_BYTES)
    try:
        return json.loads(data)
    except UnicodeDecodeError as error:
        raise UnreadableError(path, _NOT_UNICODE_CAUSE) from error
    except (ValueError, RecursionError) as error:
        raise UnreadableError(path, f"it is not valid JSON ({error})") from error
