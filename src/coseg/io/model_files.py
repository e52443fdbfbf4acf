"""Model files: named arrays with a model type and a format version, without pickle."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from coseg.core.atomic import write_durably
from coseg.core.errors import CosegError, UnreadableError
from coseg.core.types import Array
from coseg.io.archives import pack_arrays, unpack_arrays
from coseg.io.files import read_bytes

MAX_MODEL_BYTES = 100_000_000
_MAX_MAGNITUDE = 1e9
"""Far above any fitted value, and low enough that dot products stay finite in float32."""


def write_model(path: Path, model_type: str, version: int, arrays: Mapping[str, Array]) -> None:
    write_durably(path, pack_arrays({"_kind": np.array(model_type), "_version": np.array(version), **arrays}))


@contextmanager
def open_model(path: Path, model_type: str, version: int) -> Iterator[dict[str, Array]]:
    """Yield a model's arrays. A `KeyError` or `ValueError` in the block becomes an `UnreadableError`."""
    try:
        arrays = unpack_arrays(read_bytes(path, MAX_MODEL_BYTES))
        stored_type = get_validated_array(arrays, "_kind", "U").item()
        stored_version = get_validated_array(arrays, "_version", "i").item()
        if stored_type != model_type:
            raise UnreadableError(path, f"it is a {stored_type!r:.40} model, not a {model_type} model")
        if stored_version != version:
            cause = f"it has format version {stored_version}, and this coseg reads version {version}"
            remedy = "upgrade coseg" if stored_version > version else "train it again"
            raise UnreadableError(path, f"{cause}; {remedy}")
        yield arrays
    except CosegError:
        raise
    except (KeyError, ValueError) as error:
        cause = f"it is damaged, or is not a {model_type} model that coseg saved"
        raise UnreadableError(path, cause) from error


def get_validated_array(arrays: Mapping[str, Array], name: str, dtype_kind: str, *shape: int | None) -> Array:
    """Return `arrays[name]`, or raise `ValueError` unless it has this dtype kind and shape.

    `dtype_kind` is `U`, `i` or `f`. In `shape`, `None` stands for any nonzero length.
    """
    array = arrays[name]
    has_shape = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    if not (array.size and has_shape and array.dtype.kind == dtype_kind):
        raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
    if dtype_kind == "f" and not float(np.abs(array).max()) < _MAX_MAGNITUDE:
        raise ValueError(f"{name} is out of range")
    return array
