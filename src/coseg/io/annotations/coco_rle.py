"""COCO's run-length encoding: column-major runs that alternate, starting with the background."""

import numpy as np

from coseg.core.types import Array, Mask

# A character of a compressed string holds 5 bits of a signed integer, least significant first.
_PAYLOAD_BITS = 5
_PAYLOAD_MASK = 0b011111
_CONTINUATION_FLAG = 0b100000


def encode(crop: Mask, origin: tuple[int, int], size: tuple[int, int]) -> str:
    """Return the compressed RLE of a mask of `size` that is empty except for `crop` at `origin` (x, y)."""
    from pycocotools import mask as coco_mask

    x, y = origin
    width, height = size
    row_count, column_count = crop.shape
    # A background pixel before and after each column makes every run begin and end with a transition.
    padded = np.zeros(1 + column_count * (row_count + 1), bool)
    padded[1:].reshape(column_count, row_count + 1)[:, :row_count] = crop.T
    columns, rows = np.divmod((padded[1:] != padded[:-1]).nonzero()[0], row_count + 1)
    transitions = (columns + x) * height + rows + y
    if row_count == height:  # A run that reaches the bottom may continue at the top of the next column.
        positions, multiplicities = np.unique(transitions, return_counts=True)
        transitions = positions[multiplicities == 1]
    boundaries = np.concatenate([[0], transitions[transitions < width * height], [width * height]])
    counts = (boundaries[1:] - boundaries[:-1]).tolist()
    compressed = coco_mask.frPyObjects({"counts": counts, "size": [height, width]}, height, width)
    return str(compressed["counts"], "ascii")


def decode(counts: str | Array, size: tuple[int, int]) -> Mask:
    """Decode to shape (height, width). Unlike pycocotools, raise `ValueError` if the runs end early."""
    lengths = _decompress_counts(counts) if isinstance(counts, str) else counts
    if lengths.ndim != 1 or lengths.sum(dtype=float) != size[0] * size[1] or lengths.min() < 0:
        raise ValueError("its run lengths do not add up to the image's pixel count")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size).T


def _decompress_counts(text: str) -> Array:
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - ord("0")
    if not len(codes) or codes.min() < 0 or codes[-1] & _CONTINUATION_FLAG:
        raise ValueError("its counts are not a compressed COCO RLE string")
    last_indices = np.flatnonzero(codes & _CONTINUATION_FLAG == 0)
    code_counts = np.diff(last_indices, prepend=-1)
    first_indices = last_indices - code_counts + 1
    shifts = _PAYLOAD_BITS * (np.arange(len(codes)) - np.repeat(first_indices, code_counts))
    unsigned = np.add.reduceat((codes & _PAYLOAD_MASK) << shifts, first_indices)
    sign_bits = (codes[last_indices] >> (_PAYLOAD_BITS - 1)) & 1
    counts: Array = unsigned - (sign_bits << (_PAYLOAD_BITS * code_counts))
    # From the fourth on, each integer is the difference from the run length two positions earlier.
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts
