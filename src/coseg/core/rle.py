"""Run-length encoded id maps, which are compact to store and fast to measure."""

import hashlib
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from coseg.core.box import Box
from coseg.core.types import Array

_SERIALIZED_DTYPE = "<u4"


@dataclass(frozen=True, eq=False)
class RunLengthMap:
    """An id map in row-major order. Runs are maximal and end with their row, so the encoding is unique.

    Attributes:
        size: Width and height.
        values: The id of each run, of shape (run_count,).
        lengths: The pixel count of each run, of shape (run_count,).
    """

    size: tuple[int, int]
    values: Array
    lengths: Array

    @classmethod
    def from_array(cls, ids: Array) -> RunLengthMap:
        """Encode non-negative integers of shape (height, width)."""
        height, width = ids.shape
        flat_ids = ids.ravel()
        is_start = np.empty(flat_ids.size, bool)
        np.not_equal(flat_ids[1:], flat_ids[:-1], out=is_start[1:])
        is_start[::width] = True
        starts = np.flatnonzero(is_start)
        return cls((width, height), flat_ids[starts], np.diff(starts, append=flat_ids.size))

    @classmethod
    def from_bytes(cls, data: bytes) -> RunLengthMap:
        """Deserialize the output of `to_bytes`. The values become uint16."""
        integers = np.frombuffer(zlib.decompress(data), _SERIALIZED_DTYPE)
        width, height = integers[:2].tolist()
        values, lengths = integers[2:].reshape(2, -1)
        return cls((width, height), values.astype(np.uint16), lengths.astype(np.int64))

    def to_bytes(self) -> bytes:
        return zlib.compress(self._serialize(), level=zlib.Z_BEST_SPEED)

    def compute_digest(self) -> str:
        return hashlib.sha256(self._serialize()).hexdigest()

    def list_ids(self) -> list[int]:
        """Return the distinct ids in increasing order, including 0 if it occurs."""
        return sorted(set(self.values.tolist()))

    def decode(self) -> Array:
        """Return the ids as an array of shape (height, width)."""
        return np.repeat(self.values, self.lengths).reshape(self.size[::-1])

    def resize(self, size: tuple[int, int]) -> Array:
        """Decode at another width and height, sampling the id at the center of each output pixel."""
        columns, rows = (
            (2 * np.arange(new_length) + 1) * old_length // (2 * new_length)
            for new_length, old_length in zip(size, self.size, strict=True)
        )
        flat_indices = rows[:, None] * self.size[0] + columns
        return np.asarray(self.values[np.searchsorted(np.cumsum(self.lengths), flat_indices, side="right")])

    def remap(self, new_ids: Mapping[int, int]) -> RunLengthMap:
        """Replace the ids in `new_ids`. The values get the smallest unsigned dtype that holds them."""
        old_ids = self.list_ids()
        lookup = np.array([new_ids.get(old_id, old_id) for old_id in old_ids], np.int64)
        values = lookup[np.searchsorted(old_ids, self.values)]
        starts_row = (np.cumsum(self.lengths) - self.lengths) % self.size[0] == 0
        first_runs = np.flatnonzero((np.diff(values, prepend=-1) != 0) | starts_row)
        merged_values = values[first_runs].astype(np.min_scalar_type(values.max()))
        return RunLengthMap(self.size, merged_values, np.add.reduceat(self.lengths, first_runs))

    def measure_regions(self) -> Iterator[tuple[int, Box, int]]:
        """Yield each nonzero id with its bounding box and pixel count, in increasing order of id."""
        rows, lefts = np.divmod(np.cumsum(self.lengths) - self.lengths, self.size[0])
        order = np.argsort(self.values, kind="stable")
        for runs in np.split(order, np.flatnonzero(np.diff(self.values[order])) + 1):
            if region_id := int(self.values[runs[0]]):
                left, right = int(lefts[runs].min()), int((lefts[runs] + self.lengths[runs]).max())
                top, bottom = int(rows[runs[0]]), int(rows[runs[-1]]) + 1
                yield region_id, Box.from_corners(left, top, right, bottom), int(self.lengths[runs].sum())

    def _serialize(self) -> bytes:
        return np.concatenate([self.size, self.values, self.lengths]).astype(_SERIALIZED_DTYPE).tobytes()
