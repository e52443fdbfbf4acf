"""Texture segmentation with textons and graph cuts."""

import numpy as np

from coseg.core.types import FloatArray, RgbArray
from coseg.io.model_files import get_validated_array
from coseg.textures.dictionary import compute_texton_costs, fit_textons, validate_textons
from coseg.textures.method import FEATURE_NAMES_KEY, FEATURE_WEIGHTS_KEY, TextureParameters
from coseg.textures.responses import FILTERS, NEIGHBORHOODS
from coseg.textures.samples import TextureSamples

TEXTON_FEATURES = (FILTERS, NEIGHBORHOODS)


class Texton:
    """The method of "An Efficient Weakly Supervised Approach for Texture Segmentation via Graph Cuts".

    k-means gives each class textons of Leung-Malik responses and of 5 x 5 neighborhoods. The cost of a label
    is a weighted sum, over both features, of the distance to the class's nearest texton. Alpha-expansion
    minimizes that cost plus an 8-connected Potts term, which is not contrast-sensitive.

    It departs from the paper in four ways:

    - Contrast is compressed, and the filter responses are half whitened.
    - The sum is over log distances, so that one Potts weight suits both low and high contrast.
    - The two halves of each sample are clustered separately.
    - A graph node is a cell of 4 x 4 pixels, with the mean cost of 4 of them. Contours are then refined to
      pixel resolution.
    """

    fingerprint = ""
    potts_weight = 0.25

    def fit(self, samples: TextureSamples) -> TextureParameters:
        return fit_textons(samples, TEXTON_FEATURES) | {
            FEATURE_NAMES_KEY: np.array(TEXTON_FEATURES),
            FEATURE_WEIGHTS_KEY: np.full(len(TEXTON_FEATURES), 1 / len(TEXTON_FEATURES), np.float32),
        }

    def validate_parameters(self, parameters: TextureParameters, class_count: int) -> None:
        get_validated_array(parameters, FEATURE_NAMES_KEY, "U", len(TEXTON_FEATURES))
        get_validated_array(parameters, FEATURE_WEIGHTS_KEY, "f", len(TEXTON_FEATURES))
        validate_textons(parameters, TEXTON_FEATURES, class_count)

    def compute_costs(self, parameters: TextureParameters, rgb: RgbArray) -> FloatArray:
        costs = compute_texton_costs(parameters, TEXTON_FEATURES, rgb)
        return np.tensordot(parameters[FEATURE_WEIGHTS_KEY], costs, 1)
