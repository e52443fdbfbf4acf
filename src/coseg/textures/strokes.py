"""Binary texture segmentation from strokes, for the editor."""

import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import LabelMap, Mask, RgbArray
from coseg.textures.labeling import label_pixels
from coseg.textures.method import TextureEstimator
from coseg.textures.samples import TextureSamples, select_labeled_tiles


def segment_stroke_texture(method: TextureEstimator, rgb: RgbArray, labels: LabelMap) -> Mask:
    """Return the pixels whose texture is closer to label 1 than to label 0. Only label 1 is a constraint."""
    mask: Mask = labels == 1
    if mask.any() and np.any(labels == 0):
        tiles = select_labeled_tiles(rgb, labels)
        parameters = method.fit(TextureSamples({0: "background", 1: "stroke"}, labeled_tiles=tiles))
        constraints = np.where(mask, labels, np.uint8(UNLABELED))
        mask = label_pixels(method, parameters, rgb, constraints=constraints).labels == 1
    return mask
