"""Serialization of named arrays as an uncompressed NPZ archive, without pickle."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from coseg.core.types import Array

_FIRST_NAME = b"_names.npy"
_FIRST_NAME_OFFSET = 30
"""The size of a ZIP local file header."""


def pack_arrays(arrays: Mapping[str, Array]) -> bytes:
    buffer = io.BytesIO()
    # No checksum covers the ZIP directory, so the names are also member_bytes as an array.
    np.savez(buffer, _names=np.array(list(arrays)), **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> dict[str, Array]:
    """Raises `ValueError` if the bytes are not the unmodified output of `pack_arrays`."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > len(data):
                raise ValueError("the archive is compressed")
            names = dict.fromkeys(_read_array(archive, "_names").tolist())
            return {name: _read_array(archive, name) for name in names}
    except Exception as error:  # Corrupt data raises many exception types.
        raise ValueError("the arrays are corrupt") from error


def is_packed(path: Path) -> bool:
    """Whether the file starts like the output of `pack_arrays`."""
    with path.open("rb") as file:
        return file.read(_FIRST_NAME_OFFSET + len(_FIRST_NAME))[_FIRST_NAME_OFFSET:] == _FIRST_NAME


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    # `np.load` reads only as far as the array header specifies, so it can skip the CRC check.
    member_bytes = archive.read(f"{name}.npy")
    array: Array = np.lib.format.read_array(io.BytesIO(member_bytes), allow_pickle=False)
    if array.size > len(member_bytes):
        raise ValueError("an array has more items than bytes")
    return array
