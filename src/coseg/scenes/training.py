"""Fitting a `SceneModel` to labeled images.

The weight of each CRF term must reflect its accuracy on unseen images. The examples are therefore split into
two folds, and each fold is parsed with terms that were fitted to the other.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from coseg.core.executor import ThreadExecutor
from coseg.core.progress import DESCRIBING, ProgressTracker
from coseg.core.rle import RunLengthMap
from coseg.core.types import Array, FloatArray, LabelMap, RgbArray
from coseg.features.histograms import compute_region_histograms
from coseg.io.images import ImageInput, Photo
from coseg.networks.preparation import prepare_networks
from coseg.scenes.crf import ConditionalRandomField, fit_weights, get_prior_weights
from coseg.scenes.depth_cue import DepthExample, fit_depth_regression
from coseg.scenes.evidence import Evidence
from coseg.scenes.features import SceneFeatureExtractor, SceneFeatures
from coseg.scenes.grammar import Grammar
from coseg.scenes.head import fit_head
from coseg.scenes.model import SceneModel
from coseg.scenes.parsing import ParseConfig, parse_superpixels
from coseg.scenes.potentials import fit_tables
from coseg.scenes.superpixels import Segments, count_colors

_MAX_HEAD_PATCHES = 90_000
"""Bounds the memory that training needs."""
_MAX_CRF_IMAGES = 120
"""The number of images that the tables and weights are fitted to."""
_MIN_IMAGES_FOR_IMAGE_FOLDS = 6
_FOLD_BLOCK_COUNT = 6
_FOLD_STEP_FRACTION = 0.4
_COLOR_PRIOR_PENALTY = 20.0
_DEEP_PRIOR_PENALTY = 500.0
"""Higher, because a head fitted to half of a few images is weaker than the final head, which would bias the
weights toward the other terms."""
_CLASS_BALANCE_EXPONENT = -0.35
"""A pixel's weight is its class's frequency to this power."""


@dataclass(frozen=True, eq=False)
class TrainingImage:
    """An image at working size. In `mask`, class ids start at 1 and 0 is unlabeled."""

    rgb: RgbArray
    mask: LabelMap
    features: SceneFeatures | None


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """The part of one training image that stays in memory."""

    color_counts: FloatArray
    patch_features: Array
    patch_targets: FloatArray
    depth_example: DepthExample | None
    image: TrainingImage | None
    """Only for the images that the CRF is fitted to."""

    @classmethod
    def from_image(
        cls, image: TrainingImage, class_count: int, index: int, image_count: int
    ) -> TrainingSample:
        features, targets = np.zeros((0, 0), np.float16), np.zeros((0, class_count), np.float32)
        depth_example = None
        if image.features is not None:
            grid_shape = image.features.fine.shape[:2]
            targets = _compute_patch_fractions(image.mask, grid_shape, class_count)
            labeled = np.random.default_rng(index).permutation(np.flatnonzero(targets.any(axis=1)))
            selected = labeled[: math.ceil(_MAX_HEAD_PATCHES / image_count)]
            features = image.features.to_matrix()[selected].astype(np.float16)
            targets = targets[selected] * np.float32(len(labeled) / max(1, len(selected)))
            depth_example = DepthExample.from_mask(image.mask, grid_shape, selected, features)
        color_counts = count_colors(image.rgb, image.mask, class_count + 1)[1:]
        is_crf_image = index * _MAX_CRF_IMAGES % image_count < _MAX_CRF_IMAGES  # Evenly spaced.
        return cls(color_counts, features, targets, depth_example, image if is_crf_image else None)


def train_model(
    examples: Sequence[tuple[ImageInput, RunLengthMap]],
    names: tuple[str, ...],
    grammar: Grammar,
    extractor: SceneFeatureExtractor | None,
    executor: ThreadExecutor,
    tracker: ProgressTracker,
) -> SceneModel:
    """Fit a model to images and their masks, which are at working size."""

    def extract_sample(index: int) -> TrainingSample:
        source, mask = examples[index]
        image = Photo(source)
        resized = TrainingImage(
            image.pixels(mask.size), mask.decode(), extractor(image) if extractor else None
        )
        return TrainingSample.from_image(resized, len(names), index, len(examples))

    prepare_networks(extractor)
    samples = list(
        tracker.track(DESCRIBING, executor.map(extract_sample, range(len(examples))), len(examples))
    )
    return replace(
        _fit_model(samples, names, grammar, executor), network=extractor.model if extractor else None
    )


def _fit_model(
    samples: Sequence[TrainingSample], names: tuple[str, ...], grammar: Grammar, executor: ThreadExecutor
) -> SceneModel:
    class_count, has_deep_features = len(names), any(len(sample.patch_features) for sample in samples)
    pixel_counts = np.sum([sample.color_counts for sample in samples], axis=(0, 2), dtype=np.float64)
    frequencies = (pixel_counts / pixel_counts.sum()).astype(np.float32)
    class_weights = (frequencies + np.float32(1e-3)) ** _CLASS_BALANCE_EXPONENT
    class_weights /= class_weights @ frequencies
    zero_tables, grammar_table = fit_tables([], class_count), grammar.build_compatibility_table(names)
    prior = get_prior_weights(has_deep_features)

    def fit_unary_terms(subset: Sequence[TrainingSample]) -> SceneModel:
        counts, head = np.sum([sample.color_counts for sample in subset], axis=0), None
        histograms = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        if has_deep_features:
            features = np.concatenate([sample.patch_features for sample in subset])
            targets = np.concatenate([sample.patch_targets for sample in subset]) * class_weights
            head = fit_head(features, targets, 1 if subset is samples else _FOLD_STEP_FRACTION)
        return SceneModel(names, grammar, histograms, frequencies, zero_tables, prior, grammar_table, head)

    folds = _split_folds(samples, class_count)
    full_model, *fold_models = executor.map(fit_unary_terms, [samples, *reversed(folds)])
    parsed_folds = [
        list(executor.map(_parse_training_image, [(model, sample.image) for sample in fold if sample.image]))
        for model, fold in zip(fold_models, folds, strict=True)
    ]
    table_examples = [[(segments, fractions) for _, segments, fractions in fold] for fold in parsed_folds]
    crfs, targets = list[ConditionalRandomField](), []
    for model, fold, other_fold in zip(fold_models, parsed_folds, reversed(table_examples), strict=True):
        model = replace(model, tables=fit_tables(other_fold, class_count))
        # No term can predict a class that the other fold lacks, so that class would only shrink all weights.
        is_known = model.histograms.any(axis=1)
        for evidence, segments, fractions in fold:
            crfs.append(evidence.build_crf(model, segments))
            targets.append(fractions * segments.areas[:, None] * np.sqrt(class_weights) * is_known)
    depth_examples = [sample.depth_example for sample in samples if sample.depth_example]
    return replace(
        full_model,
        tables=fit_tables([example for fold in table_examples for example in fold], class_count),
        weights=fit_weights(
            crfs, targets, prior, _DEEP_PRIOR_PENALTY if has_deep_features else _COLOR_PRIOR_PENALTY
        ),
        depth_coefficients=fit_depth_regression(depth_examples, names, grammar),
    )


def _parse_training_image(task: tuple[SceneModel, TrainingImage]) -> tuple[Evidence, Segments, FloatArray]:
    """The last element of the result holds each segment's true class fractions."""
    model, image = task
    evidence = Evidence.from_image(model, image.rgb, image.features)
    segments = parse_superpixels(model, evidence, ParseConfig()).segments
    class_areas = segments.sum_values(evidence.superpixels.compute_class_areas(image.mask, len(model.names)))
    return evidence, segments, class_areas / segments.areas[:, None]


def _split_folds(samples: Sequence[TrainingSample], class_count: int) -> list[Sequence[TrainingSample]]:
    """Alternate blocks of consecutive images, which often show one room. Split a few images into stripes."""
    if len(samples) >= _MIN_IMAGES_FOR_IMAGE_FOLDS:
        folds = np.arange(len(samples)) * _FOLD_BLOCK_COUNT // len(samples) % 2
        return [[samples[index] for index in np.flatnonzero(folds == fold).tolist()] for fold in (0, 1)]
    images = [sample.image for sample in samples if sample.image]
    return [
        [TrainingSample.from_image(_select_stripes(image, fold), class_count, 0, 1) for image in images]
        for fold in (0, 1)
    ]


def _select_stripes(image: TrainingImage, fold: int) -> TrainingImage:
    """Keep the labels of every second vertical stripe. All stripes have equally many labeled pixels."""
    ranks = np.cumsum(image.mask.T > 0).reshape(image.mask.T.shape).T
    stripes = (ranks - 1) * min(_FOLD_BLOCK_COUNT, int(ranks.max())) // ranks.max()
    return replace(image, mask=image.mask * (stripes % 2 == fold))


def _compute_patch_fractions(mask: LabelMap, grid_shape: tuple[int, ...], class_count: int) -> FloatArray:
    indices = np.arange(math.prod(grid_shape), dtype=np.int32).reshape(grid_shape)
    index_map = cv2.resize(indices, mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    counts = compute_region_histograms(index_map, indices.size, mask, class_count + 1)
    fractions: Array = counts[:, 1:] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return fractions
