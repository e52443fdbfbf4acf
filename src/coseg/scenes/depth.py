"""Relative depth from floor contact and support.

For a level camera, the floor's inverse depth is proportional to the distance below the horizon. Regions are
processed from the bottom of the image up. Each has the depth of the floor or the support under its lower
edge, and is vertical from there up to the height that the grammar gives its top surface.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.scenes.grammar import Grammar

DEPTH_MAP_SIDE = 160
"""The longer side of the instance map from which relations and depths are computed."""
FOCAL_LENGTH = 0.82
"""Relative to the image's longer side, for a field of view of 63 degrees."""
_CAMERA_HEIGHT_METERS = 1.4
_MAX_DEPTH_METERS = 12.0
_MAX_TOP_SURFACE_DEPTH_METERS = 1.5
_DEFAULT_HORIZON = 0.25
_HORIZON_MARGIN = 0.15
"""The minimum distance from the horizon to the floor and the ceiling. Both are fractions of the height."""
_CEILING_EDGE_QUANTILE = 0.98
_FLOOR_EDGE_QUANTILE = 0.02
_REGION_BOTTOM_QUANTILE = 0.95
_BASE_QUANTILE = 0.7
_TRUNCATION_FACTOR = 1.25
"""Scales the inverse depth of a base that is below the image's border."""
_OCCLUSION_FACTOR = 0.97
_OCCLUDER_EXPONENT = 0.7
_FLOOR_EXPONENT = 0.3
_BASE_SMOOTHING_WIDTH = 0.1
_VERTICAL_SLOPE = 0.3
"""The relative decrease in a vertical surface's inverse depth over one image height."""
_DEPTH_CUE_WEIGHT = 0.65


def estimate_depth(
    ids: Array, labels: Mapping[int, str], grammar: Grammar, depth_cue: FloatArray | None = None
) -> FloatArray:
    """Return approximate meters along the optical axis for each pixel of the instance map `ids`.

    Regions that are not in `labels` count as vertical. `depth_cue` holds the learned log depths, up to a
    constant (see `depth_cue.py`), which are blended into everything but the floor.
    """
    height, width = ids.shape
    floor, ceiling = (get_surface_mask(ids, labels, grammar, surface) for surface in ("floor", "ceiling"))
    rows = np.arange(height, dtype=np.float32)[:, None] + np.zeros(width, np.float32)
    horizon = _estimate_horizon(rows[floor], rows[ceiling], height)
    ray_slopes = (rows - horizon) / (FOCAL_LENGTH * max(height, width))
    floor_inverse_depth = np.maximum(ray_slopes / _CAMERA_HEIGHT_METERS, 1 / _MAX_DEPTH_METERS)
    inverse_depth = np.where(floor, floor_inverse_depth, np.nan).astype(np.float32)
    regions = [ids == region_id for region_id in np.unique(ids[~floor])]
    for region in sorted(regions, key=lambda mask: -np.quantile(rows[mask], _REGION_BOTTOM_QUANTILE)):
        label = labels.get(int(ids[region][0]), "")
        base = _estimate_base(region, label, ids, labels, grammar, inverse_depth, floor_inverse_depth)
        surface = base * (1 - _VERTICAL_SLOPE * (rows[region].max() - rows) / height)
        top_height = grammar.get_height(label)
        if top_height is not None and top_height < _CAMERA_HEIGHT_METERS and rows[region].min() > horizon:
            far_limit = 1 / (1 / surface + _MAX_TOP_SURFACE_DEPTH_METERS)
            surface = np.clip(ray_slopes / (_CAMERA_HEIGHT_METERS - top_height), far_limit, surface)
        inverse_depth[region] = np.maximum(surface, floor_inverse_depth)[region]
    if depth_cue is not None and not floor.all():
        residuals = (depth_cue + np.log(inverse_depth))[~floor]
        inverse_depth[~floor] *= np.exp(_DEPTH_CUE_WEIGHT * (np.median(residuals) - residuals))
    depth: FloatArray = np.reciprocal(inverse_depth)
    return depth


def get_surface_mask(ids: Array, labels: Mapping[int, str], grammar: Grammar, surface: str) -> Mask:
    return np.isin(
        ids, [region_id for region_id, label in labels.items() if grammar.is_surface(label, surface)]
    )


def _estimate_horizon(floor_rows: Array, ceiling_rows: Array, height: int) -> float:
    """Assume that the camera points slightly down, unless the floor or the ceiling contradicts that."""
    row, margin = _DEFAULT_HORIZON * height, _HORIZON_MARGIN * height
    if len(ceiling_rows) > height:
        row = max(row, float(np.quantile(ceiling_rows, _CEILING_EDGE_QUANTILE)) + margin)
    if len(floor_rows) > height:
        row = min(row, float(np.quantile(floor_rows, _FLOOR_EDGE_QUANTILE)) - margin)
    return row


def _estimate_base(
    region: Mask,
    label: str,
    ids: Array,
    labels: Mapping[int, str],
    grammar: Grammar,
    inverse_depth: FloatArray,
    floor_inverse_depth: FloatArray,
) -> Array:
    """Return the inverse depth of the region's lower edge, per image column."""
    height, width = region.shape
    columns = np.flatnonzero(region.any(axis=0))
    bottom_rows = height - 1 - region[::-1, columns].argmax(axis=0)
    below = np.minimum(bottom_rows + 1, height - 1), columns
    neighbor_ids, neighbor_indices = np.unique(ids[below], return_inverse=True)
    is_support = np.array([_can_support(labels.get(id, ""), label, grammar) for id in neighbor_ids.tolist()])
    neighbor, floor = inverse_depth[below], floor_inverse_depth[below]
    # An occluded base is between the depth of its occluder and that of the floor.
    occluded = _OCCLUSION_FACTOR * neighbor**_OCCLUDER_EXPONENT * floor**_FLOOR_EXPONENT
    estimates = np.where(is_support[neighbor_indices], neighbor, occluded)
    estimates = np.where(bottom_rows == height - 1, floor * _TRUNCATION_FACTOR, estimates)
    is_known = ~np.isnan(estimates)
    if not is_known.any():
        estimates, is_known = floor, ~is_known
    edge = np.interp(np.arange(width), columns[is_known], estimates[is_known]).astype(np.float32)[None]
    # Dilation discards the floor that is visible between a table's legs, which is behind the table.
    kernel_width = int(_BASE_SMOOTHING_WIDTH * width) | 1
    smoothed: Array = cv2.blur(cv2.dilate(edge, np.ones((1, kernel_width), np.uint8)), (kernel_width, 1))
    base: Array = np.sqrt(smoothed * np.quantile(estimates[is_known], _BASE_QUANTILE))
    return base


def _can_support(lower: str, upper: str, grammar: Grammar) -> bool:
    is_same_object = not set(grammar.get_aliases(lower)).isdisjoint(grammar.get_aliases(upper))
    return grammar.is_surface(lower, "floor") or grammar.allows_relation(upper, "on", lower) or is_same_object
