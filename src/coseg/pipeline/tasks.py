"""The work on one image, which is the same in a local thread and on a Dask worker."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.errors import UnreadableError
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Segmentation
from coseg.discovery.method import Description, Learned, Method, Preset
from coseg.io.images import Photo
from coseg.pipeline.indexing import ImageRecord
from coseg.storage.cache import ImageCache
from coseg.storage.mask_files import EncodedMasks
from coseg.storage.previews import encode_thumbnail
from coseg.storage.results import Skipped

_NETWORK_MEMORY_PIXELS = 4_000_000


@dataclass(frozen=True, eq=False)
class ImageTask:
    """`description` is set if it is already in memory. `should_encode` also asks for the mask files."""

    image: ImageRecord
    description: Description | None = None
    scribbles: RunLengthMap | None = None
    should_encode: bool = False


class SegmentedImage(NamedTuple):
    segmentation: Segmentation
    pixel_hash: str
    encoded_masks: EncodedMasks | None


def estimate_pixel_cost(method: Method, task: ImageTask) -> int:
    """Return the memory of a task in pixels, as `ThreadExecutor` counts it. A preset labels at full size."""
    width, height = task.image.size
    return _NETWORK_MEMORY_PIXELS + width * height * (2 if isinstance(method, Preset) else 1)


def describe_image(method: Method, cache: ImageCache | None, task: ImageTask) -> Description | Skipped:
    try:
        return _get_description(method, cache, task.image, None)
    except UnreadableError as error:
        return Skipped(task.image.input.name, error.cause)


def segment_image(
    method: Method, model: Learned, cache: ImageCache | None, task: ImageTask
) -> SegmentedImage | Skipped:
    try:
        image = task.image.open_image()
        segmentation = model.segment(
            image, task.description or _get_description(method, cache, task.image, image)
        )
        pixel_hash = task.image.pixel_hash or image.compute_pixel_hash()
    except UnreadableError as error:
        return Skipped(task.image.input.name, error.cause)
    if task.scribbles:
        segmentation = _enforce_scribbles(segmentation, task.scribbles)
    encoded_masks = EncodedMasks.from_segmentation(segmentation) if task.should_encode else None
    return SegmentedImage(segmentation, pixel_hash, encoded_masks)


def _get_description(
    method: Method, cache: ImageCache | None, record: ImageRecord, image: Photo | None
) -> Description:
    def compute_description() -> Description:
        draft = (image or record.open_image()).get_draft()
        description = method.describe(draft)
        if cache:  # The image is already decoded at a size that suits the preview.
            cache.get_preview(record.content_hash, lambda: encode_thumbnail(draft))
        return description

    if cache is None:
        return compute_description()
    return cache.get_description(method.cache_key, record.content_hash, compute_description)


def _enforce_scribbles(segmentation: Segmentation, scribbles: RunLengthMap) -> Segmentation:
    """Give scribbled pixels their label. A stroke joins the instance of its class that it overlaps most."""
    labels, regions = scribbles.decode(), segmentation.instance_map.astype(np.uint16)
    class_ids = [instance.class_id for instance in segmentation.instances]
    confidences = [instance.confidence for instance in segmentation.instances]
    regions[labels == 0] = 0
    for class_id in sorted(set(scribbles.list_ids()) - {0, UNLABELED}):
        label_count, strokes = cv2.connectedComponents((labels == class_id).view(np.uint8))
        pixels = np.nonzero(strokes)
        stroke_ids, region_ids = strokes[pixels], regions[pixels]
        has_class = segmentation.mask[pixels] == class_id
        for stroke_id in range(1, label_count):
            overlapped_ids = region_ids[(stroke_ids == stroke_id) & has_class]
            if len(overlapped_ids):
                region_id = int(np.bincount(overlapped_ids).argmax())
            else:
                class_ids.append(class_id)
                confidences.append(0.0)
                region_id = len(class_ids)
            region_ids[(stroke_ids == stroke_id) & ~has_class] = region_id
        regions[pixels] = region_ids
    return Segmentation.from_regions(regions, class_ids, confidences, segmentation.confidence)
