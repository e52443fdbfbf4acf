"""Multigrid coarsening into square tiles that preserve the linear functions of a guide image.

Window Laplacians barely penalize a function that is linear in color. Smoothing cannot remove such an error,
and a coarse level with one value per aggregate cannot represent it. Preserving these functions reduces the
iteration count about sixfold.
"""

from collections.abc import Iterator

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, Mask
from coseg.solvers.laplacian import Laplacian, MultigridLevel

_FIRST_TILE_SIZE = 4
_MODE_COUNT = 4
"""A constant, and the three channels of the guide."""
_MIN_VARIANCE = 1e-2
"""In squared intensity levels of the guide. A uniform or gray tile keeps fewer modes."""
_SLOT_COUNT = 9
"""The 3 x 3 tiles around a tile, in row-major order."""
_CENTER_SLOT = 4


def generate_tile_levels(
    matrix: Laplacian, is_free: Mask, is_constrained: Mask, guide: Array
) -> Iterator[MultigridLevel]:
    """Yield coarser levels of a matrix on the free pixels. Constrained pixels are only smoothed."""
    pixels = np.flatnonzero(is_free).astype(np.int32)
    rows, columns = np.divmod(pixels, np.int32(is_free.shape[1]))
    modes = np.ones((len(pixels), _MODE_COUNT))
    modes[:, 1:] = guide.reshape(-1, 3).take(pixels, axis=0)
    modes[is_constrained[is_free]] = 0
    tile_size = _FIRST_TILE_SIZE
    while True:
        # A margin of empty tiles avoids bounds checks.
        rows, columns = rows // tile_size, columns // tile_size
        width = int(columns.max()) + 3
        tiles = (rows + 1) * width + columns + 1
        factors = _factorize_tiles(tiles, modes, matrix.compute_diagonal(), (int(rows.max()) + 3) * width)
        is_kept = np.diagonal(factors, axis1=1, axis2=2) > 0
        coarse_indices = np.where(is_kept, is_kept.cumsum().reshape(is_kept.shape) - 1, -1).astype(np.int32)
        basis = _orthonormalize_modes(tiles, modes, factors)
        indptr, indices, weights, diagonal = _convert_blocks_to_csr(
            _compute_coarse_blocks(*matrix[:3], matrix.compute_diagonal(), tiles, basis, len(factors), width),
            coarse_indices,
            width,
        )
        matrix = Laplacian(indptr, indices, weights, np.zeros(len(diagonal)))
        matrix = matrix._replace(row_sums=diagonal - matrix.compute_diagonal())
        yield MultigridLevel(matrix, coarse_indices.take(tiles, axis=0), basis)
        rows, columns = np.divmod((np.nonzero(is_kept)[0] - width - 1).astype(np.int32), np.int32(width))
        modes, tile_size = factors[is_kept], 2


@kernel
def _factorize_tiles(tiles: Array, modes: Array, diagonal: Array, tile_count: int) -> Array:
    """Return the upper Cholesky factor of each tile's Gram matrix, with zero rows for dependent modes."""
    factors = np.zeros((tile_count, _MODE_COUNT, _MODE_COUNT))
    for i in range(len(tiles)):
        for a in range(_MODE_COUNT):
            for b in range(a, _MODE_COUNT):
                factors[tiles[i], a, b] += diagonal[i] * modes[i, a] * modes[i, b]
    for tile in range(tile_count):
        min_pivot = _MIN_VARIANCE * factors[tile, 0, 0]
        for a in range(_MODE_COUNT):
            scale = 1 / np.sqrt(factors[tile, a, a]) if factors[tile, a, a] > min_pivot else 0.0
            for b in range(a, _MODE_COUNT):
                factors[tile, a, b] *= scale
            for b in range(a + 1, _MODE_COUNT):
                for c in range(b, _MODE_COUNT):
                    factors[tile, b, c] -= factors[tile, a, b] * factors[tile, a, c]
    return factors


@kernel
def _orthonormalize_modes(tiles: Array, modes: Array, factors: Array) -> FloatArray:
    """Return the modes in a basis that is orthonormal within each tile."""
    basis = np.zeros((len(tiles), _MODE_COUNT), np.float32)
    for i in range(len(tiles)):
        for a in range(_MODE_COUNT):
            if factors[tiles[i], a, a] > 0:
                value = modes[i, a]
                for b in range(a):
                    value -= basis[i, b] * factors[tiles[i], b, a]
                basis[i, a] = value / factors[tiles[i], a, a]
    return basis


@kernel
def _compute_coarse_blocks(
    indptr: Array,
    indices: Array,
    weights: Array,
    diagonal: Array,
    tiles: Array,
    basis: FloatArray,
    tile_count: int,
    width: int,
) -> Array:
    """Return each tile's block for each slot. The coarse matrix is these plus their transposes."""
    blocks = np.zeros((tile_count, _SLOT_COUNT, _MODE_COUNT, _MODE_COUNT))
    sums = np.zeros((_SLOT_COUNT, _MODE_COUNT))
    for i in range(len(tiles)):
        tile, used_slots = tiles[i], 1 << _CENTER_SLOT
        for b in range(_MODE_COUNT):
            sums[_CENTER_SLOT, b] = diagonal[i] / 2 * basis[i, b]
        for edge in range(indptr[i], indptr[i + 1]):
            j = indices[edge]
            tile_offset = tiles[j] - tile
            slot = _CENTER_SLOT + tile_offset + (3 - width) * ((tile_offset > 1) - (tile_offset < -1))
            used_slots |= 1 << slot
            for b in range(_MODE_COUNT):
                sums[np.uint64(slot), b] -= np.float64(weights[edge]) * basis[j, b]
        for slot in range(_SLOT_COUNT):
            if used_slots >> slot & 1:
                for b in range(_MODE_COUNT):
                    for a in range(_MODE_COUNT):
                        blocks[tile, slot, a, b] += basis[i, a] * sums[slot, b]
                    sums[slot, b] = 0.0
    return blocks


@kernel
def _convert_blocks_to_csr(
    blocks: Array, coarse_indices: Array, width: int
) -> tuple[Array, Array, Array, Array]:
    """Return the edges of the coarse matrix, as in `Laplacian`, and its diagonal."""
    indptr, diagonal = np.zeros(coarse_indices.size + 1, np.uint32), np.empty(coarse_indices.size)
    indices = np.empty(coarse_indices.size * (_SLOT_COUNT - _CENTER_SLOT) * _MODE_COUNT, np.uint32)
    weights = np.empty(len(indices), np.float32)
    node_count = edge_count = 0
    for tile in range(len(coarse_indices)):
        for a in range(_MODE_COUNT):
            if coarse_indices[tile, a] < 0:
                continue
            for slot in range(_CENTER_SLOT, _SLOT_COUNT):
                neighbor = tile + (slot // 3 - 1) * width + slot % 3 - 1
                for b in range(_MODE_COUNT):
                    if coarse_indices[neighbor, b] > node_count:
                        indices[edge_count] = coarse_indices[neighbor, b]
                        weights[edge_count] = (
                            -blocks[tile, slot, a, b] - blocks[neighbor, 2 * _CENTER_SLOT - slot, b, a]
                        )
                        edge_count += 1
            diagonal[node_count], indptr[node_count + 1] = 2 * blocks[tile, _CENTER_SLOT, a, a], edge_count
            node_count += 1
    return indptr[: node_count + 1], indices[:edge_count], weights[:edge_count], diagonal[:node_count]
