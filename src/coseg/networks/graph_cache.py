"""Built ONNX graphs on disk, each with a checksum: a corrupt graph can load and then return garbage."""

import logging
import os
import zlib
from pathlib import Path

from platformdirs import user_cache_path

from coseg.core.atomic import write_durably

_TRAILER_SIZE = 10
_CHUNK_SIZE = 1 << 18

logger = logging.getLogger(__name__)


def find_graph(key: str) -> Path | None:
    """Return the path of the cached graph, or `None` if it is missing, unreadable or fails its checksum."""
    path, checksum = _get_path(key), 0
    try:
        with path.open("rb") as file:
            graph_size = os.fstat(file.fileno()).st_size - _TRAILER_SIZE
            for offset in range(0, graph_size, _CHUNK_SIZE):
                checksum = zlib.crc32(file.read(min(_CHUNK_SIZE, graph_size - offset)), checksum)
            return path if file.read() == _encode_trailer(checksum) else None
    except OSError:
        return None


def store_graph(key: str, graph: bytes) -> Path | None:
    """Cache a serialized graph and return its path, or `None` if the cache is not writable."""
    path = _get_path(key)
    try:
        write_durably(path, graph + _encode_trailer(zlib.crc32(graph)))
    except OSError as error:
        logger.info(
            "Cannot write to %s (%s). Set COSEG_CACHE to keep built graphs between runs.",
            path.parent,
            error.strerror,
        )
        return None
    return path


def _get_path(key: str) -> Path:
    return Path(os.environ.get("COSEG_CACHE") or user_cache_path("coseg"), f"{key}.onnx")


def _encode_trailer(checksum: int) -> bytes:
    """The CRC-32 as the protobuf field `ModelProto.doc_string`, so that the file remains valid ONNX."""
    return b"\x32\x08%08x" % checksum
