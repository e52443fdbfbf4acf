"""Parsing COCO instances: polygons, and compressed or uncompressed RLE."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from coseg.core.types import Array, Mask
from coseg.io.annotations import coco_rle
from coseg.io.annotations.dataset import ImageShapes, LabeledShape
from coseg.io.annotations.fields import parse_class_name, parse_integer, parse_points, parse_size

EXPORT_INFO = {"description": "Exported by coseg"}
_MERGE_BATCH_SIZE = 64
"""The time that pycocotools takes to merge masks is quadratic in their number."""


def parse_coco(document: dict[str, Any], file: Path) -> Iterator[ImageShapes]:
    """Skip images without annotations, because labeling tools also list the images not yet labeled.

    In a file that coseg exported, such an image is a negative example.
    """
    class_names = {
        parse_integer(category, "id"): parse_class_name(category["name"])
        for category in document["categories"]
    }
    images = {str(image["id"]): image for image in document["images"]}
    if len(images) < len(document["images"]):
        raise ValueError("two images have the same id")
    annotations_by_image = defaultdict(list)
    for annotation in document["annotations"]:
        image_id, category_id = str(annotation["image_id"]), parse_integer(annotation, "category_id")
        if image_id not in images:
            raise ValueError(f"an annotation has image_id {image_id}, which is not in images")
        if category_id not in class_names:
            raise ValueError(f"an annotation has category_id {category_id}, which is not in categories")
        annotations_by_image[image_id].append((category_id, annotation.get("segmentation")))
    for image_id, image in images.items():
        if image_id not in annotations_by_image and document.get("info") != EXPORT_INFO:
            continue
        name, size = image["file_name"].strip(), parse_size(image, "width", "height")
        shapes = [
            LabeledShape(
                class_names[class_id], class_id, index, _parse_segmentation(segmentation, name, size)
            )
            for index, (class_id, segmentation) in enumerate(annotations_by_image[image_id])
        ]
        yield ImageShapes(file, [name], size, shapes, has_z_order=False)


def _parse_segmentation(segmentation: Any, image_name: str, size: tuple[int, int]) -> Callable[[], Mask]:
    if not segmentation:
        raise ValueError(
            f"an object in {image_name} has a box but no segmentation; examples need polygons or masks"
        )
    if isinstance(segmentation, dict):
        if tuple(map(int, segmentation["size"])) != size[::-1]:
            raise ValueError(f"a mask in {image_name} differs in size from its image")
        counts = segmentation["counts"]
        return partial(
            coco_rle.decode, counts if isinstance(counts, str) else np.array(counts, np.int64), size
        )
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return partial(_rasterize_polygons, [parse_points(polygon, size) for polygon in polygons], size)


def _rasterize_polygons(polygons: list[Array], size: tuple[int, int]) -> Mask:
    from pycocotools import mask as coco_mask

    coordinate_lists = [polygon.ravel().tolist() for polygon in polygons if len(polygon) >= 3]
    if not coordinate_lists:
        raise ValueError("a polygon needs three points")
    masks = coco_mask.frPyObjects(coordinate_lists, *size[::-1])
    while len(masks) > 1:
        masks = [coco_mask.merge(list(batch)) for batch in batched(masks, _MERGE_BATCH_SIZE, strict=False)]
    return coco_rle.decode(masks[0]["counts"].decode(), size)
