"""Region proposals from SAM 2, prompted where the deep features indicate an object."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.constants import Device
from coseg.core.errors import OptionError
from coseg.core.types import Array, FloatArray, Mask, RgbArray
from coseg.core.validation import validate_arguments
from coseg.features.deep import PatchFeatures
from coseg.io.images import Photo
from coseg.networks.sam2 import WHOLE, ImageEmbedding, Prompt, Sam, compute_input_size
from coseg.regions.components import remove_small_components
from coseg.regions.mask_selection import compute_agreement
from coseg.regions.nms import suppress_non_maxima
from coseg.regions.region_set import RegionSet

_POINT_BATCH_COUNT = 8
_POINTS_PER_BATCH = 4
_MULTIMASK_INDICES = (1, 2, 3)
_MAX_OBJECT_BOXES = 12
_MAX_OBJECT_BOX_IOU = 0.7
_MAX_PROPOSAL_IOU = 0.9
_MIN_PREDICTED_IOU = 0.4
_MIN_COMPONENT_FRACTION = 0.05
_PART_MASK_WEIGHT = 0.7
_SALIENT_THRESHOLDS = (0.5, 0.7)
_COMPONENTS_PER_THRESHOLD = 2


class _MaskPrediction(NamedTuple):
    logits: FloatArray
    predicted_iou: float
    is_part: bool = False
    """Whether this output of the decoder tends to be a part of an object."""


class SamSource:
    """Proposals from SAM 2.

    SAM is prompted with salient points, and then with boxes around the salient components and around the
    objects at those points, because a box prompt gives a more accurate mask than a point.

    Args:
        model: A hub id or a directory with SAM 2 weights.
        side: The encoder's resolution, as for `Sam.encode`.
        device: The device that runs the network.

    Raises:
        OptionError: An argument has the wrong type.
    """

    needs_patches = True

    @validate_arguments
    def __init__(self, model: str | Path | None = None, side: int = 512, *, device: Device = "cpu") -> None:
        self._sam, self._side = Sam(model, device=device), side

    @property
    def cache_key(self) -> str:
        return f"sam-1-{self._side}-{self._sam.key}"

    def prepare_networks(self) -> None:
        self._sam.prepare_networks()

    def propose(self, photo: Photo, rgb: RgbArray, patches: PatchFeatures | None) -> RegionSet:
        """See `Source.propose`."""
        if patches is None:
            raise OptionError("patches", "must be the image's deep features, not None.")
        prior = _normalize_saliency(patches.saliency)
        return self.propose_in_box(photo, Box.from_size(photo.size), rgb, patches.features, prior)

    def propose_in_box(
        self,
        image: Photo,
        box: Box,
        rgb: RgbArray,
        features: FloatArray,
        prior: FloatArray,
        initial_masks: Sequence[Mask] = (),
    ) -> RegionSet:
        """Propose regions in a crop.

        Args:
            image: The full-resolution image.
            box: The crop.
            rgb: The crop at working size, (height, width, 3).
            features: The crop's L2-normalized patch features, (rows, columns, embedding_dim).
            prior: The foreground probability of each patch, in (0, 1], (rows, columns).
            initial_masks: Approximate masks of the crop, at any resolution. Their boxes are prompts too.

        Returns:
            Masks of shape (count, height, width), best first.
        """
        box = Box(*box)
        embedding = self._sam.encode(image.pixels(compute_input_size(box.size, self._side), box), self._side)
        predictions, object_masks = self._prompt_with_points(embedding, features, prior)
        box_masks = [*initial_masks, *_find_salient_components(prior), *_select_objects(object_masks, prior)]
        predictions += self._prompt_with_boxes(embedding, box_masks)
        return _create_proposals(predictions, prior, (rgb.shape[1], rgb.shape[0]))

    def _prompt_with_points(
        self, embedding: ImageEmbedding, features: FloatArray, prior: FloatArray
    ) -> tuple[list[_MaskPrediction], list[Mask]]:
        """Return all predictions, and the whole-object mask at each point.

        Each point lowers the priority of the patches that are near it, similar to it or in its object.
        """
        positions = np.indices(prior.shape)[::-1].transpose(1, 2, 0)
        scale = np.divide(embedding.size, prior.shape[::-1])
        priority = np.minimum(cv2.GaussianBlur(prior, (0, 0), 0.7), 0.9) + 0.15
        predictions, object_masks = [], []
        for _ in range(_POINT_BATCH_COUNT):
            prompts = []
            for _ in range(_POINTS_PER_BATCH):
                peak = np.unravel_index(priority.argmax(), priority.shape)
                similarity = np.clip(features @ features[peak], 0, 1)
                proximity = np.exp(-np.square(positions - positions[peak]).sum(axis=-1) / 8)
                priority *= (1 - 0.99 * proximity * similarity) * (1 - 0.6 * similarity**2)
                prompts.append(Prompt([tuple((positions[peak] + 0.5) * scale - 0.5)]))
            for logits, iou in zip(*self._sam.decode(embedding, prompts), strict=True):
                predictions += [_MaskPrediction(logits[i], iou[i], i != WHOLE) for i in _MULTIMASK_INDICES]
                mask = remove_small_components(logits[WHOLE] > 0, _MIN_COMPONENT_FRACTION)
                if mask.any():
                    priority *= 1 - 0.75 * iou[WHOLE] * np.minimum(2 * _downsample_mask(mask, prior.shape), 1)
                    object_masks.append(mask)
        return predictions, object_masks

    def _prompt_with_boxes(self, embedding: ImageEmbedding, masks: list[Mask]) -> list[_MaskPrediction]:
        boxes = dict.fromkeys(_compute_prompt_box(mask, embedding.size) for mask in masks)
        logits, iou = self._sam.decode(embedding, [Prompt(box=box) for box in boxes])
        return [_MaskPrediction(logits[index], float(iou[index])) for index in np.ndindex(iou.shape)]


def _select_objects(masks: list[Mask], prior: FloatArray) -> list[Mask]:
    """Return the distinct masks that agree best with `prior`, with a slight preference for large ones."""
    if not masks:
        return []
    agreement = compute_agreement(np.array([_downsample_mask(mask, prior.shape) for mask in masks]), prior)
    scores: Array = agreement.intersection / np.mean(masks, axis=(1, 2)) ** 0.75
    objects = RegionSet(np.array(masks), scores)
    iou = objects.compute_iou()
    return [
        masks[i] for i in suppress_non_maxima(iou, objects.objectness, _MAX_OBJECT_BOX_IOU, _MAX_OBJECT_BOXES)
    ]


def _create_proposals(
    predictions: list[_MaskPrediction], prior: FloatArray, size: tuple[int, int]
) -> RegionSet:
    """Filter `predictions` by predicted IoU and NMS, and resize them to `size`, a width and a height."""
    predictions = [p for p in predictions if p.predicted_iou > _MIN_PREDICTED_IOU and p.logits.max() > 0]
    if not predictions:
        return RegionSet(np.zeros((0, *size[::-1]), bool), np.zeros(0, np.float32))
    coarse_masks = np.array(
        [remove_small_components(p.logits > 0, _MIN_COMPONENT_FRACTION) for p in predictions]
    )
    coarse = RegionSet(coarse_masks, _compute_objectness(predictions, coarse_masks, prior))
    indices = suppress_non_maxima(coarse.compute_iou(), coarse.objectness, _MAX_PROPOSAL_IOU)
    masks = np.empty((len(indices), *size[::-1]), bool)
    for mask, index in zip(masks, indices, strict=True):
        logits = predictions[index].logits
        mask[:] = cv2.resize(np.where(coarse_masks[index], logits, -np.abs(logits)), size) > 0
    return RegionSet(masks, coarse.objectness[indices])[masks.any(axis=(1, 2))]


def _compute_objectness(predictions: list[_MaskPrediction], masks: Mask, prior: FloatArray) -> FloatArray:
    """Favor confident, stable, whole-object masks that agree with `prior` and avoid the image border."""
    agreement = compute_agreement(np.array([_downsample_mask(mask, prior.shape) for mask in masks]), prior)
    confidence = [p.predicted_iou**0.5 * (_PART_MASK_WEIGHT if p.is_part else 1) for p in predictions]
    stability = [np.count_nonzero(p.logits > 1) / np.count_nonzero(p.logits > -1) for p in predictions]
    border_fraction = np.hstack([masks[:, 0], masks[:, -1], masks[:, :, 0], masks[:, :, -1]]).mean(axis=1)
    quality = confidence * (stability * (1 - border_fraction)) ** 2
    return np.asarray(quality * (agreement.precision * agreement.recall) ** 0.25, np.float32)


def _normalize_saliency(saliency: FloatArray) -> FloatArray:
    """Rescale `saliency` piecewise linearly, so that its Otsu threshold maps to 0.5."""
    threshold, _ = cv2.threshold((saliency * 255).astype(np.uint8), 0, 1, cv2.THRESH_OTSU)
    return np.interp(saliency, [0, (threshold + 0.5) / 256, 1], [0.01, 0.5, 1]).astype(np.float32)


def _find_salient_components(prior: FloatArray) -> list[Mask]:
    components = []
    for threshold in _SALIENT_THRESHOLDS:
        _, labels, stats, _ = cv2.connectedComponentsWithStats((prior > threshold).view(np.uint8))
        largest = np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:_COMPONENTS_PER_THRESHOLD]
        components += [labels == index + 1 for index in largest]
    return components


def _compute_prompt_box(mask: Mask, size: tuple[int, int]) -> tuple[float, float, float, float]:
    """Return the bounding box of `mask` in the subpixel coordinates of an image of `size`."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    scale_x, scale_y = size[0] / mask.shape[1], size[1] / mask.shape[0]
    return x * scale_x, y * scale_y, width * scale_x, height * scale_y


def _downsample_mask(mask: Mask, shape: tuple[int, ...]) -> Array:
    """Return the fraction of each cell of a grid of `shape` that `mask` covers."""
    return cv2.resize(mask.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)
