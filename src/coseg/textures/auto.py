"""The default texture method."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from coseg.core.constants import UNLABELED, Device
from coseg.core.errors import OptionError
from coseg.core.types import FloatArray, LabelMap, RgbArray
from coseg.features.deep import l2_normalize
from coseg.io.model_files import get_validated_array
from coseg.networks.dinov2 import PATCH_SIDE, Dinov2Blocks
from coseg.textures.dictionary import compute_texton_costs, fit_textons, validate_textons
from coseg.textures.method import FEATURE_NAMES_KEY, FEATURE_WEIGHTS_KEY, TextureParameters
from coseg.textures.mosaics import generate_mosaics
from coseg.textures.patch_classifier import (
    BLOCK_DEPTHS,
    COEFFICIENTS_KEY,
    INTERCEPTS_KEY,
    EncodedImage,
    PatchTrainingSet,
    compute_patch_costs,
)
from coseg.textures.responses import COLOR
from coseg.textures.samples import TextureSamples
from coseg.textures.texton import TEXTON_FEATURES
from coseg.textures.tiles import CELL_SIDE, blur_channels, pad_to_multiple, sample_cell_centers

_EXTRA_MOSAICS = 4
_MIN_VALIDATION_MOSAICS = 3
_CLASSES_PER_VALIDATION_MOSAIC = 4
_CANDIDATE_WEIGHTS = (0.25, 0.5, 0.0, 1.0, 2.0, 4.0)
"""For a texton cost, relative to the classifier's cost, in order of prior preference."""
_RANK_PENALTY = 0.002
"""The accuracy that a candidate weight must gain per position in that order."""
_VALIDATION_SIGMA = 1.0
"""Blurring approximates the Potts term during validation."""
_MAX_VALIDATION_CELLS = 4000
_SIGNATURE_KEY = "signature"
_MIN_SIGNATURE_SIMILARITY = 0.9


class DeepTexton:
    """Identifies textures by deep patch features, and localizes their contours by textons.

    The samples are arranged in mosaics, on which a linear classifier of DINOv2's middle blocks is fitted. Its
    cost is added to those of the texton method and to a color cost. The weights of the sum maximize the
    balanced accuracy in two-fold cross-validation on the samples.
    """

    potts_weight = 0.2

    def __init__(self, network: str | None, device: Device) -> None:
        self._network = Dinov2Blocks(BLOCK_DEPTHS, network, device=device)

    @property
    def fingerprint(self) -> str:
        return self._network.weights.fingerprint

    def prepare_networks(self) -> None:
        self._network.prepare_networks()

    def fit(self, samples: TextureSamples) -> TextureParameters:
        class_count, crops = len(samples.names), samples.class_crops
        feature_names = (*TEXTON_FEATURES, COLOR) if samples.has_color else TEXTON_FEATURES
        mosaics = list(generate_mosaics(crops, class_count, class_count + _EXTRA_MOSAICS)) if crops else []
        groups = [
            [(image, self._encode(image.rgb)) for image in images]
            for images in (mosaics, samples.labeled_tiles)
            if images
        ]
        training_set, textons = PatchTrainingSet(groups, class_count), fit_textons(samples, feature_names)
        validation_count = _MIN_VALIDATION_MOSAICS + class_count // _CLASSES_PER_VALIDATION_MOSAIC
        validation_images = groups[0][:validation_count] if mosaics else groups[0]
        held_out = [
            _compute_held_out_costs(validation_images, textons | training_set.fit(fold), feature_names, fold)
            for fold in (0, 1)
        ]
        costs, labels = (np.concatenate(parts, axis=-1) for parts in zip(*held_out, strict=True))
        return {
            **textons,
            **training_set.fit(),
            FEATURE_NAMES_KEY: np.array(["deep", *feature_names]),
            FEATURE_WEIGHTS_KEY: _select_weights(costs, labels),
            _SIGNATURE_KEY: self._compute_signature(),
        }

    def validate_parameters(self, parameters: TextureParameters, class_count: int) -> None:
        feature_names = tuple(get_validated_array(parameters, FEATURE_NAMES_KEY, "U", None).tolist()[1:])
        if feature_names not in (TEXTON_FEATURES, (*TEXTON_FEATURES, COLOR)):
            raise ValueError(f"unknown features {feature_names}")
        embedding_dim = len(get_validated_array(parameters, _SIGNATURE_KEY, "f", None))
        get_validated_array(parameters, FEATURE_WEIGHTS_KEY, "f", 1 + len(feature_names))
        get_validated_array(parameters, COEFFICIENTS_KEY, "f", embedding_dim, class_count)
        get_validated_array(parameters, INTERCEPTS_KEY, "f", class_count)
        validate_textons(parameters, feature_names, class_count)

    def compute_costs(self, parameters: TextureParameters, rgb: RgbArray) -> FloatArray:
        expected, actual = l2_normalize(parameters[_SIGNATURE_KEY]), l2_normalize(self._compute_signature())
        if expected.shape != actual.shape or expected @ actual <= _MIN_SIGNATURE_SIMILARITY:
            raise OptionError("network", "must be the DINOv2 model that the texture model was fitted with.")
        patch_costs = compute_patch_costs(parameters, self._encode(rgb), rgb.shape)
        texton_costs = compute_texton_costs(parameters, parameters[FEATURE_NAMES_KEY][1:].tolist(), rgb)
        return np.tensordot(
            parameters[FEATURE_WEIGHTS_KEY], np.concatenate([patch_costs[None], texton_costs]), 1
        )

    def _encode(self, rgb: RgbArray) -> FloatArray:
        return self._network(pad_to_multiple(rgb, PATCH_SIDE))

    def _compute_signature(self) -> FloatArray:
        """Encode a fixed patch. Unlike `fingerprint`, this identifies the weights at any path."""
        return self._network(np.resize(np.arange(256, dtype=np.uint8), (PATCH_SIDE, PATCH_SIDE, 3))).ravel()


def _compute_held_out_costs(
    images: Sequence[EncodedImage], parameters: TextureParameters, feature_names: Sequence[str], fold: int
) -> tuple[FloatArray, LabelMap]:
    """Return costs of shape (features, classes, cells) and the true labels, for the cells outside `fold`."""
    costs, labels = [], []
    for image, tokens in images:
        rgb = pad_to_multiple(image.rgb, CELL_SIDE)
        cell_labels = sample_cell_centers(np.where(image.folds == fold, np.uint8(UNLABELED), image.labels))
        texton_costs = compute_texton_costs(parameters, feature_names, rgb, fold)
        smoothed = [blur_channels(channels, _VALIDATION_SIGMA) for channels in texton_costs]
        is_labeled = cell_labels != UNLABELED
        costs.append(
            np.stack([compute_patch_costs(parameters, tokens, rgb.shape), *smoothed])[..., is_labeled]
        )
        labels.append(cell_labels[is_labeled])
    stride = sum(map(len, labels)) // _MAX_VALIDATION_CELLS + 1
    return np.concatenate(costs, axis=-1)[..., ::stride], np.concatenate(labels)[::stride]


def _select_weights(costs: FloatArray, labels: LabelMap) -> FloatArray:
    sample_weights = 1 / np.bincount(labels)[labels] / max(1, len(np.unique(labels)))

    def score_candidate(texton_weights: tuple[float, ...]) -> float:
        predicted = np.tensordot(np.array([1, *texton_weights], np.float32), costs, 1).argmin(axis=0)
        penalty = _RANK_PENALTY * sum(map(_CANDIDATE_WEIGHTS.index, texton_weights))
        return float(sample_weights @ (predicted == labels)) - penalty

    candidates = product(_CANDIDATE_WEIGHTS, repeat=len(costs) - 1)
    weights = np.array([1, *max(candidates, key=score_candidate)], np.float32)
    return weights / float(weights.sum())
