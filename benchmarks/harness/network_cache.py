"""A disk cache of network outputs, for repeated accuracy experiments."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from unittest import mock
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.networks.runtime import Network

_UNCACHED_KEY_PREFIX = "SAM2-decoder"
"""The decoder takes milliseconds per prompt, and its outputs would occupy most of the cache."""


def _hash_inputs(inputs: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(inputs.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


@contextmanager
def cache_network_outputs(directory: Path) -> Iterator[None]:
    """Store the outputs of every `Network` call of this process in `directory`, and reuse them."""
    run_network = Network.__call__

    def run_with_cache(network: Network, **inputs: Array) -> list[FloatArray]:
        if network.key.startswith(_UNCACHED_KEY_PREFIX):
            return run_network(network, **inputs)
        path = directory / network.key / f"{_hash_inputs(inputs)}.npz"
        try:
            with path.open("rb") as file, np.load(file) as archive:
                return list(archive.values())
        except FileNotFoundError, BadZipFile, EOFError:
            outputs = run_network(network, **inputs)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Concurrent threads and processes must never read a partial file.
        temporary_path = path.with_name(f"{uuid4().hex}.tmp.npz")
        np.savez(temporary_path, *outputs)
        temporary_path.replace(path)
        return outputs

    with mock.patch.object(Network, "__call__", run_with_cache):
        yield
