"""Shortest paths on a pixel grid, by Dijkstra's algorithm."""

import numpy as np

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray, Mask
from coseg.solvers.maxflow import NEIGHBOR_OFFSETS

STEP_LENGTHS = np.hypot(*np.array(NEIGHBOR_OFFSETS, np.float32).T)[:, None, None]


@kernel
def find_shortest_paths(lengths: FloatArray, sources: Mask, max_distance: float) -> tuple[FloatArray, Array]:
    """Return the H x W distances to the nearest source, clamped to `max_distance`, and the predecessors.

    `lengths` is 4 x H x W, toward each of `NEIGHBOR_OFFSETS`. Predecessors are flat row-major indices, and
    are -1 for sources and for pixels that were not reached.
    """
    height, width = sources.shape
    distances = np.empty(height * width, np.float32)
    predecessors, heap_positions = np.empty(height * width, np.int32), np.empty(height * width, np.int32)
    heap, heap_size = np.empty(height * width, np.int32), 0
    for pixel in range(height * width):
        distances[pixel], predecessors[pixel], heap_positions[pixel] = max_distance, -1, -1
        if sources[pixel // width, pixel % width]:
            distances[pixel], heap[heap_size], heap_positions[pixel] = 0, pixel, heap_size
            heap_size += 1
    while heap_size:
        pixel, heap_size, position = heap[0], heap_size - 1, 0
        last_pixel = heap[heap_size]
        while 2 * position + 1 < heap_size:
            child = 2 * position + 1
            # A missing right child reads the stale entry of `last_pixel`, which is harmless.
            child += distances[heap[child + 1]] < distances[heap[child]]
            if distances[heap[child]] >= distances[last_pixel]:
                break
            heap[position], heap_positions[heap[child]], position = heap[child], position, child
        heap[position], heap_positions[last_pixel] = last_pixel, position
        y, x = pixel // width, pixel % width
        for direction in range(8):
            axis, sign = direction // 2, 1 - 2 * (direction % 2)
            dy, dx = NEIGHBOR_OFFSETS[axis]
            neighbor_y, neighbor_x = y + sign * dy, x + sign * dx
            if not (0 <= neighbor_y < height and 0 <= neighbor_x < width):
                continue
            neighbor = neighbor_y * width + neighbor_x
            length = lengths[axis, y, x] if sign > 0 else lengths[axis, neighbor_y, neighbor_x]
            distance = distances[pixel] + length
            if distance < distances[neighbor]:
                distances[neighbor], predecessors[neighbor] = distance, pixel
                position = heap_positions[neighbor]
                if position < 0:
                    position, heap_size = heap_size, heap_size + 1
                while position and distances[heap[(position - 1) // 2]] > distance:
                    heap[position] = heap[(position - 1) // 2]
                    heap_positions[heap[position]], position = position, (position - 1) // 2
                heap[position], heap_positions[neighbor] = neighbor, position
    return distances.reshape(height, width), predecessors


def compute_step_costs(costs: Array) -> FloatArray:
    """Return 4 x H x W edge costs: the Euclidean length times the mean of `costs` at both ends."""
    lengths: FloatArray = (costs + gather_neighbors(costs)).astype(np.float32) * (STEP_LENGTHS / 2)
    return lengths


def gather_neighbors(values: Array) -> Array:
    """Stack `values` shifted by each of `NEIGHBOR_OFFSETS`, replicating the border."""
    height, width = values.shape[:2]
    padded = np.pad(values, [(0, 1), (1, 1)] + [(0, 0)] * (values.ndim - 2), mode="edge")
    return np.stack([padded[dy : dy + height, 1 + dx : 1 + dx + width] for dy, dx in NEIGHBOR_OFFSETS])
