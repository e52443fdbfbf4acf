"""The default method combined with SAM 2, for `quality="best"`."""

from functools import cache, cached_property

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.constants import UNLABELED, Device
from coseg.core.types import FloatArray, LabelMap, Mask
from coseg.interactive.auto import AutoMethod, ObjectCrop
from coseg.interactive.morphology import compute_bounding_box
from coseg.interactive.prompts import Prompts
from coseg.io.images import Photo
from coseg.networks.sam2 import WHOLE, ImageEmbedding, Prompt, Sam, compute_input_size
from coseg.regions.mask_selection import select_mask

_SAM_SIDE = 512
_STROKE_POINT_COUNT = 3
_MIN_PATCH_COVERAGE = 0.2
_SINGLE_CLICK_AREA_WEIGHT = 0.7
"""A single click usually means a whole object, so larger masks are preferred for one."""
_MAX_LOGIT = 3.0
_PATCH_LOGIT_WEIGHT = 0.15
_PRIOR_PREDICTED_IOU = 0.75
"""Without clicks, the mask from `AutoMethod` competes with SAM's masks with this predicted IoU."""


@cache
def _load_sam(model: str | None, device: Device) -> Sam:
    return Sam(model, threads=0, device=device)


class BestMethod(AutoMethod):
    """Prompt SAM 2 for each object: on the full image if the object was clicked, and then on the crop.

    A candidate mask is selected by its predicted IoU and its agreement with the seeds and with the result of
    `AutoMethod`. Its logits drive a second graph cut.
    """

    allows_coarse_crop = False

    def __init__(self, image: Photo, model: str | None, sam_model: str | None, device: Device) -> None:
        super().__init__(image, model, device)
        self._sam = _load_sam(sam_model, device)
        self._crop_embedding: tuple[Box, ImageEmbedding] | None = None

    @cached_property
    def _image_embedding(self) -> ImageEmbedding:
        return self._sam.encode(self.image.pixels(compute_input_size(self.image.size, _SAM_SIDE)), _SAM_SIDE)

    def label_image_patches(self, prompts: Prompts, background: int) -> LabelMap:
        labels = super().label_image_patches(prompts, background)
        for label in sorted({click.label for click in prompts.clicks} - {background}):
            positive, negative = _sample_points(self._image_embedding, self.image_box, prompts, label)
            (logits,), (predicted_iou,) = self._sam.decode(
                self._image_embedding, [Prompt(positive, negative)]
            )
            mask = logits[WHOLE if len(positive) + len(negative) == 1 else predicted_iou.argmax()] > 0
            coverage = cv2.resize(mask.astype(np.float32), labels.shape[::-1], interpolation=cv2.INTER_AREA)
            labels[(coverage > _MIN_PATCH_COVERAGE) & (labels == background)] = label
        return labels

    def refine_crop(
        self, crop: ObjectCrop, prompts: Prompts, background: int, logits: FloatArray
    ) -> tuple[LabelMap, FloatArray]:
        prior_labels, _ = super().refine_crop(crop, prompts, background, logits)
        object_labels = [label for label in range(prompts.label_count) if label != background]
        sam_logits = np.empty_like(logits)
        for label in object_labels:
            mask_logits = self._predict_mask_logits(crop.region, prompts, label, prior_labels == label)
            sam_logits[label] = (mask_logits / 2).clip(-_MAX_LOGIT, _MAX_LOGIT)
        sam_logits[background] = -sam_logits[object_labels].max(axis=0)
        return super().refine_crop(crop, prompts, background, sam_logits + _PATCH_LOGIT_WEIGHT * logits)

    def _get_embedding(self, region: Box) -> ImageEmbedding:
        if region == self.image_box:
            return self._image_embedding
        if self._crop_embedding is None or self._crop_embedding[0] != region:
            rgb = self.image.pixels(compute_input_size(region.size, _SAM_SIDE), region)
            self._crop_embedding = region, self._sam.encode(rgb, _SAM_SIDE)
        return self._crop_embedding[1]

    def _predict_mask_logits(self, region: Box, prompts: Prompts, label: int, prior: Mask) -> FloatArray:
        """Return the logits of the best candidate mask for `label`, on the grid of `prior`."""
        embedding, grid_size = self._get_embedding(region), prior.shape[::-1]
        positive, negative = _sample_points(embedding, region, prompts, label)
        relative_boxes = []
        if prior.any():
            relative_boxes.append(compute_bounding_box(prior) / np.tile(grid_size, 2))
        if prompts.box is not None and prompts.label_count == 2:
            relative_boxes.append(prompts.box.translate(-region.x, -region.y) / np.tile(region.size, 2))
        sam_prompts = [
            Prompt(positive, negative, tuple(box * np.tile(embedding.size, 2))) for box in relative_boxes
        ]
        if positive:
            sam_prompts.append(Prompt(positive, negative))
        prior_logits = np.where(prior, np.float32(2 * _MAX_LOGIT), np.float32(-2 * _MAX_LOGIT))
        if not sam_prompts:
            return prior_logits
        sam_logits, predicted_iou = self._sam.decode(embedding, sam_prompts)
        resized = [cv2.resize(logits, grid_size) for logits in np.concatenate(sam_logits)]
        candidates = np.stack([*resized, prior_logits])
        seeds = prompts.rasterize_seeds(prior.shape, region)
        is_single_click = len(prompts.seed_indices) == 1 and prompts.box is None
        index = select_mask(
            candidates > 0,
            np.append(predicted_iou, 0 if prompts.clicks else _PRIOR_PREDICTED_IOU),
            prior,
            seeds == label,
            (seeds != label) & (seeds != UNLABELED),
            _SINGLE_CLICK_AREA_WEIGHT if is_single_click else 0,
        )
        selected: FloatArray = candidates[index]
        return selected


def _sample_points(
    embedding: ImageEmbedding, region: Box, prompts: Prompts, label: int
) -> list[list[tuple[float, float]]]:
    """Return the positive and negative points for `label`: the clicks and a few stroke pixels in `region`."""
    width = prompts.image_size[0]
    click_indices = np.array([click.y * width + click.x for click in prompts.clicks], int)
    point_lists = []
    for is_selected in (prompts.seed_labels == label, prompts.seed_labels != label):
        indices = prompts.seed_indices[is_selected]
        stroke_indices = indices[~np.isin(indices, click_indices)]
        stride = len(stroke_indices) // _STROKE_POINT_COUNT
        samples = stroke_indices[stride // 2 :: stride + 1]
        rows, columns = np.divmod(np.append(click_indices[np.isin(click_indices, indices)], samples), width)
        relative = (np.stack([columns - region.x, rows - region.y], axis=1) + 0.5) / region.size
        relative = relative[np.all((relative > 0) & (relative < 1), axis=1)]
        point_lists.append([(x, y) for x, y in relative * embedding.size - 0.5])
    return point_lists
