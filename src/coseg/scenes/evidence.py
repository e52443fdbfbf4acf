"""A model's observations of one image, per superpixel."""

from dataclasses import dataclass

import numpy as np

from coseg.core.errors import ModelError
from coseg.core.types import FloatArray, RgbArray
from coseg.scenes.crf import UNARY_TERMS, ConditionalRandomField
from coseg.scenes.depth_cue import encode_depth_cue
from coseg.scenes.features import SceneFeatures
from coseg.scenes.model import SceneModel
from coseg.scenes.potentials import (
    compute_color_potential,
    compute_edge_weights,
    quantize_areas,
    quantize_rows,
)
from coseg.scenes.superpixels import Segments, Superpixels

_COLOR_SCALE = 20.0
_DEEP_SCALE = 0.5
_POSITION_SCALE_WITH_DEEP = 0.25
"""Deep features increase all distances, so position needs more weight to keep clusters compact."""
_PROJECTION_DIM = 24
_FREQUENCY_EPSILON = 1e-3
_PROBABILITY_EPSILON = 1e-4


@dataclass(frozen=True, eq=False)
class Evidence:
    superpixels: Superpixels
    embeddings: FloatArray
    """The space for clustering: color, position, and a random projection of the deep features."""
    head_probabilities: FloatArray
    depth_cue: bytes

    @classmethod
    def from_image(cls, model: SceneModel, rgb: RgbArray, features: SceneFeatures | None) -> Evidence:
        superpixels, position_scale = Superpixels(rgb), _POSITION_SCALE_WITH_DEEP if model.head else 1
        parts = [superpixels.colors / _COLOR_SCALE, superpixels.centers / position_scale]
        probabilities, depth_cue = np.ones((superpixels.count, len(model.names)), np.float32), b""
        if model.head and features is not None:
            matrix, grid_shape = features.to_matrix(), features.fine.shape[:2]
            if matrix.shape[1] != len(model.head.hidden_weights):
                raise ModelError(f"{model.network} is not the network that this model was trained with.")
            patch_probabilities = model.head.predict_proba(matrix).reshape(*grid_shape, -1)
            probabilities = superpixels.diffuse(superpixels.interpolate(patch_probabilities))
            if model.depth_coefficients is not None:
                depth_cue = encode_depth_cue((matrix @ model.depth_coefficients).reshape(grid_shape))
            last_block = features.fine[:, :, -1].astype(np.float32)
            projection = np.random.default_rng(0).standard_normal(
                (last_block.shape[-1], _PROJECTION_DIM), np.float32
            )
            parts.append(
                superpixels.interpolate(last_block @ projection) / (_DEEP_SCALE * _PROJECTION_DIM**0.5)
            )
        embeddings = np.concatenate(parts, axis=1)
        return cls(superpixels, embeddings - embeddings.mean(axis=0), probabilities, depth_cue)

    def compute_superpixel_logits(self, model: SceneModel) -> FloatArray:
        """Return the weighted unary terms of each superpixel. The area term applies only to segments."""
        superpixels, probabilities = self.superpixels, self.head_probabilities
        area_term = np.zeros_like(probabilities)
        unary = _stack_unary_terms(
            model, superpixels.histograms, area_term, superpixels.centers, probabilities
        )
        return np.tensordot(model.weights[: len(UNARY_TERMS)], unary, 1) + model.class_bias

    def build_crf(self, model: SceneModel, segments: Segments) -> ConditionalRandomField:
        by_direction, by_area_ratio, unbinned = compute_edge_weights(segments)
        pairwise = [
            (by_direction, model.tables.direction),
            (by_area_ratio, model.tables.area_ratio),
            (unbinned, model.tables.adjacency),
            (by_direction, model.grammar_table),
        ]
        histograms = segments.average_values(self.superpixels.histograms)
        probabilities = segments.average_values(self.head_probabilities)
        area_term = model.tables.area[quantize_areas(segments.areas)]
        unary = _stack_unary_terms(model, histograms, area_term, segments.centers, probabilities)
        return ConditionalRandomField(unary, pairwise, model.class_bias)


def _stack_unary_terms(
    model: SceneModel,
    histograms: FloatArray,
    area_term: FloatArray,
    centers: FloatArray,
    probabilities: FloatArray,
) -> FloatArray:
    color_term = compute_color_potential(histograms, model.histograms)
    deep_term = np.log(probabilities + np.float32(_PROBABILITY_EPSILON))
    frequency_term = np.broadcast_to(
        np.log(model.frequencies + np.float32(_FREQUENCY_EPSILON)), deep_term.shape
    )
    return np.stack(
        [color_term, area_term, model.tables.row[quantize_rows(centers)], deep_term, frequency_term]
    )
