"""The default method: label propagation over DINOv2 patches, followed by a graph cut over pixels."""

from functools import cache, cached_property

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.constants import UNLABELED, Device
from coseg.core.types import Array, FloatArray, LabelMap, Mask
from coseg.features.deep import DeepFeatures
from coseg.interactive.grids import choose_region, compute_grid_slices, compute_pixel_box, resample_channels
from coseg.interactive.morphology import (
    compute_bounding_box,
    compute_signed_distance,
    create_border_mask,
    select_seeded_components,
)
from coseg.interactive.patch_graph import SEED_WEIGHT, PatchGraph
from coseg.interactive.prompts import CutResult, PreviousCut, Prompts
from coseg.interactive.scores import compute_argmax, compute_cut_probabilities, encode_one_hot
from coseg.interactive.seeded_refiner import SeededRefiner, remove_unseeded_components
from coseg.io.images import Photo, fit_size
from coseg.refinement.graph_cut import WORKING_SIDE
from coseg.refinement.upsampling import LabelUpsampler

_FULL_IMAGE_PATCH_COUNT = 600
_CROP_PATCH_COUNT = 900
_COARSE_CROP_PATCH_COUNT = 450
_SEED_SUPERSAMPLING = 4
# Label weights for `PatchGraph`.
_BORDER_WEIGHT = 0.01
_BOX_BORDER_WEIGHT = 0.03
_LOW_SALIENCY_WEIGHT = 0.01
_BOX_CENTER_WEIGHT = 0.05
_INITIAL_LABEL_WEIGHT = 0.02
_BOX_CENTER_FALLOFF = 6
_LEAKAGE_PATCHES = 0.4
"""How far an object's features extend beyond its boundary."""
_DISTANCE_RANGE_PATCHES = (-2.5, 0.5)
"""The signed distances at which the logits saturate. The low maximum lets color cut a hole in an object."""
_LOGIT_PER_PATCH = 2.3


@cache
def load_backbone(model: str | None, device: Device) -> DeepFeatures:
    return DeepFeatures(model, threads=0, device=device)


class ObjectCrop:
    """The cached data of the image region that contains the objects."""

    def __init__(self, image: Photo, region: Box, graph: PatchGraph) -> None:
        self.region, self.graph = region, graph
        self.refiner = SeededRefiner(image.pixels(fit_size(region.size, WORKING_SIDE), region))
        self.upsample_labels = LabelUpsampler(image.pixels(box=region), self.refiner.shape)


class AutoMethod:
    """Propagate labels over the DINOv2 patches of the full image, then over those of a crop of the objects.

    A graph cut on color and edges then refines the boundary, and components without a seed are removed. The
    crop is reused for later prompts while it contains the objects. Seeds that correct a previous result
    change only pixels that are connected to them.
    """

    allows_coarse_crop = True
    """Whether a new crop for a correction may have fewer patches, to reduce interactive latency."""

    def __init__(self, image: Photo, model: str | None, device: Device) -> None:
        self.image, self.image_box = image, Box.from_size(image.size)
        self._backbone = load_backbone(model, device)
        self._crop: ObjectCrop | None = None
        self._is_crop_coarse = False

    @cached_property
    def _image_graph(self) -> PatchGraph:
        return PatchGraph(self._backbone(self.image, patch_count=_FULL_IMAGE_PATCH_COUNT))

    def solve(self, prompts: Prompts) -> CutResult:
        background = self._estimate_background(prompts) if prompts.background is None else prompts.background
        crop, patch_labels = self._label_crop_patches(prompts, background)
        logits = _compute_logits(patch_labels, crop.refiner.shape, prompts.label_count, background)
        crop_labels, costs = self.refine_crop(crop, prompts, background, logits)
        labels = np.full(prompts.image_size[::-1], background, np.uint8)
        labels[crop.region.slices] = crop.upsample_labels(crop_labels)
        if prompts.previous:
            labels = _apply_correction(prompts.previous, prompts, labels)
            crop_labels[:] = cv2.resize(
                labels[crop.region.slices], crop_labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT
            )
        return CutResult(labels, compute_cut_probabilities(crop_labels, costs), crop.region)

    def label_image_patches(self, prompts: Prompts, background: int) -> LabelMap:
        """Return the initial labels, on the patch grid of the full image."""
        graph = self._image_graph
        weights = _compute_seed_weights(prompts, graph, self.image_box)
        weights[background] += (
            _BORDER_WEIGHT * create_border_mask(graph.shape)
            + _LOW_SALIENCY_WEIGHT * (1 - graph.saliency) ** 4
        )
        labels = graph.predict_labels(weights, background)
        return remove_unseeded_components(labels, prompts.rasterize_seeds(graph.shape), background)

    def refine_crop(
        self, crop: ObjectCrop, prompts: Prompts, background: int, logits: FloatArray
    ) -> tuple[LabelMap, FloatArray]:
        """Return the labels of the crop at its working size, and the costs that they minimize."""
        seeds = prompts.rasterize_seeds(crop.refiner.shape, crop.region)
        outside = prompts.compute_outside_mask(crop.refiner.shape, crop.region)
        return crop.refiner.solve(logits, seeds, outside, background)

    def _estimate_background(self, prompts: Prompts) -> int:
        """Return the label that propagates to the largest part of the image border."""
        graph = self._image_graph
        labels = compute_argmax(graph.propagate_labels(_compute_seed_weights(prompts, graph, self.image_box)))
        return int(np.bincount(labels[create_border_mask(graph.shape)]).argmax())

    def _label_crop_patches(self, prompts: Prompts, background: int) -> tuple[ObjectCrop, LabelMap]:
        if prompts.box is not None:
            crop = self._update_crop(prompts, prompts.box, background)
            weights, extent = _compute_box_weights(prompts, background, crop)
        else:
            initial = self.label_image_patches(prompts, background)
            is_object = initial != background
            object_box = compute_pixel_box(is_object, prompts.image_size) if is_object.any() else None
            crop = self._update_crop(prompts, object_box, background)
            one_hot = encode_one_hot(initial, prompts.label_count)
            prior = resample_channels(one_hot, self.image_box, crop.region, crop.graph.shape)
            weights, extent = _INITIAL_LABEL_WEIGHT * prior, None
        weights += _compute_seed_weights(prompts, crop.graph, crop.region)
        return crop, crop.graph.predict_labels(weights, background, extent)

    def _update_crop(self, prompts: Prompts, object_box: Box | None, background: int) -> ObjectCrop:
        """Return a crop that contains `object_box` and all object seeds, reusing the last one if possible."""
        rows, columns = np.divmod(prompts.seed_indices[prompts.seed_labels != background], self.image.size[0])
        if len(rows):
            seed_box = Box(*cv2.boundingRect(np.stack([columns, rows], axis=1).astype(np.int32)))
            object_box = seed_box.union(object_box or seed_box)
        current_region = self._crop.region if self._crop else None
        region = choose_region(object_box or self.image_box, self.image.size, current_region)
        is_correction = prompts.previous is not None
        if self._crop is None or region != current_region or (self._is_crop_coarse and not is_correction):
            self._is_crop_coarse = self.allows_coarse_crop and is_correction
            if self._is_crop_coarse and region == self.image_box and prompts.box is None:
                graph = self._image_graph
            else:
                patch_count = _COARSE_CROP_PATCH_COUNT if self._is_crop_coarse else _CROP_PATCH_COUNT
                graph = PatchGraph(self._backbone(self.image, region, patch_count))
            self._crop = ObjectCrop(self.image, region, graph)
        return self._crop


def _apply_correction(previous: PreviousCut, prompts: Prompts, predicted: LabelMap) -> LabelMap:
    """Update `previous` with the changes in `predicted` that connect to a new seed of the same label."""
    new_labels = prompts.seed_labels[np.searchsorted(prompts.seed_indices, previous.new_seed_indices)]
    new_seeds = np.full(predicted.shape, UNLABELED, np.uint8)
    np.put(new_seeds, previous.new_seed_indices, new_labels)
    corrected, is_changed = previous.labels.copy(), predicted != previous.labels
    for label in np.unique(new_labels):
        candidates, is_seed = is_changed & (predicted == label), new_seeds == label
        window = compute_bounding_box(candidates | is_seed).slices
        corrected[window][select_seeded_components(candidates[window], is_seed[window])] = label
    return corrected


def _compute_logits(
    patch_labels: LabelMap, shape: tuple[int, int], label_count: int, background: int
) -> FloatArray:
    """Return logits on a grid of `shape` that increase with the signed distance into each label's patches."""
    patch_side = (shape[0] * shape[1] / patch_labels.size) ** 0.5

    def compute_channel(patches: Mask) -> Array:
        distance = compute_signed_distance(cv2.resize(patches.astype(np.float32), shape[::-1]) > 0.5)
        channel: Array = (distance / patch_side - _LEAKAGE_PATCHES).clip(*_DISTANCE_RANGE_PATCHES)
        return _LOGIT_PER_PATCH * channel

    foreground = compute_channel(patch_labels != background)
    channels = (compute_channel(patch_labels == label) for label in range(label_count))
    logits: FloatArray = np.stack([foreground, foreground] if label_count == 2 else list(channels))
    logits[background] = -foreground
    logits /= 2
    return logits


def _compute_seed_weights(prompts: Prompts, graph: PatchGraph, region: Box) -> FloatArray:
    """Return label weights proportional to the fraction of each patch that the label's seeds cover."""
    rows, columns = graph.shape
    seeds = prompts.rasterize_seeds((_SEED_SUPERSAMPLING * rows, _SEED_SUPERSAMPLING * columns), region)
    coverage = [
        cv2.resize(channel, (columns, rows), interpolation=cv2.INTER_AREA)
        for channel in encode_one_hot(seeds, prompts.label_count)
    ]
    weights: FloatArray = SEED_WEIGHT * np.stack(coverage)
    return weights


def _compute_box_weights(
    prompts: Prompts, background: int, crop: ObjectCrop
) -> tuple[FloatArray, tuple[int, int] | None]:
    """Return the label weights of a box prompt, and the rows and columns that its object should span.

    Patches outside the box are background. A single object gets weight on salient patches near the center.
    """
    assert prompts.box is not None
    graph = crop.graph
    weights = np.zeros((prompts.label_count, *graph.shape), np.float32)
    weights[background] = SEED_WEIGHT * prompts.compute_outside_mask(graph.shape, crop.region)
    weights[background] += _BOX_BORDER_WEIGHT * create_border_mask(graph.shape)
    if prompts.label_count > 2:
        return weights, None
    inside = compute_grid_slices(prompts.box, graph.shape, crop.region)
    saliency = graph.saliency[inside]
    rows, columns = saliency.shape
    offsets = ((np.arange(side) + 0.5) / side - 0.5 for side in (rows, columns))
    center_prior = np.outer(*(np.exp(-_BOX_CENTER_FALLOFF * offset**2) for offset in offsets))
    weights[1 - background][inside] = _BOX_CENTER_WEIGHT * (saliency + 0.01) * center_prior
    return weights, (max(1, rows - 1), max(1, columns - 1))
