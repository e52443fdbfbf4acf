"""Conversion of a method's costs to a label per pixel."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.segmentation import Segmentation
from coseg.core.types import LabelMap, Mask, RgbArray
from coseg.refinement.upsampling import LabelUpsampler
from coseg.solvers.expansion import alpha_expansion
from coseg.textures.method import TextureEstimator, TextureParameters
from coseg.textures.tiles import (
    CELL_SIDE,
    blur_channels,
    compute_tiled_costs,
    pad_to_multiple,
    sample_cell_centers,
)

_EXPANSION_SWEEPS = 2
_INITIAL_LABEL_SIGMA = 1.0
_CONSTRAINT_COST = 100.0
_MAX_INSTANCES = np.iinfo(np.uint16).max


class TextureLabeling(NamedTuple):
    labels: LabelMap
    """Class indices from 0."""
    is_confident: Mask
    """For each cell, whether its label also minimizes the local costs, without the Potts term."""

    def to_segmentation(self, class_ids: Sequence[int]) -> Segmentation:
        """Make each connected component an instance, or a whole class if instance ids would overflow."""
        regions, region_classes = np.zeros(self.labels.shape, np.uint16), list[int]()
        for label, class_id in enumerate(class_ids):
            if class_id:
                mask = self.labels == label
                count, components = cv2.connectedComponents(mask.view(np.uint8))
                if len(region_classes) + count + len(class_ids) > _MAX_INSTANCES:
                    count, components = 2, mask.astype(np.int32)
                np.add(components, len(region_classes), out=regions, where=mask, casting="unsafe")
                region_classes += [class_id] * (count - 1)
        cell_regions, bin_count = sample_cell_centers(regions).ravel(), len(region_classes) + 1
        confident_counts = np.bincount(cell_regions, self.is_confident.ravel(), bin_count)
        confidences = (confident_counts / np.maximum(np.bincount(cell_regions, None, bin_count), 1))[
            1:
        ].tolist()
        return Segmentation.from_regions(
            regions, region_classes, confidences, float(self.is_confident.mean())
        )


def label_pixels(
    method: TextureEstimator,
    parameters: TextureParameters,
    rgb: RgbArray,
    smoothness: float = 1.0,
    constraints: LabelMap | None = None,
) -> TextureLabeling:
    """Compute costs per tile, and cut one graph over the whole image. Labels in `constraints` are kept."""
    class_count = len(parameters["filters.textons"])
    costs = compute_tiled_costs(rgb, partial(method.compute_costs, parameters), class_count)
    if constraints is not None:
        cell_constraints = sample_cell_centers(constraints)
        for label, class_costs in enumerate(costs):
            class_costs[(cell_constraints != label) & (cell_constraints != UNLABELED)] += _CONSTRAINT_COST
    edge_weights = np.full((4, *costs.shape[1:]), method.potts_weight * smoothness, np.float32)
    edge_weights[2:] *= 0.5**0.5  # Diagonal neighbors.
    initial_labels = blur_channels(costs, _INITIAL_LABEL_SIGMA).argmin(axis=0).astype(np.uint8)
    cell_labels = alpha_expansion(costs, edge_weights, initial_labels, _EXPANSION_SWEEPS)
    del costs, edge_weights
    upsampler = LabelUpsampler(pad_to_multiple(rgb, CELL_SIDE), cell_labels.shape)
    labels: LabelMap = upsampler(cell_labels)[: rgb.shape[0], : rgb.shape[1]]
    if constraints is not None:
        np.copyto(labels, constraints, where=constraints != UNLABELED)
    return TextureLabeling(labels, cell_labels == initial_labels)
