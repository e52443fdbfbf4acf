"""COCO instance annotations."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from coseg.core.segmentation import Instance
from coseg.core.types import Mask
from coseg.exporters.images import encode_portable_image
from coseg.exporters.polygons import trace_edge_polygons
from coseg.exporters.selection import ExportItem
from coseg.exporters.writer import SPLIT_OPTIONS, TRAINING_OPTIONS, FormatWriter
from coseg.io.annotations import coco_rle
from coseg.io.annotations.coco import EXPORT_INFO

_DEFAULT_SUBSET = "default"
"""Datumaro and CVAT load a directory only if its annotations belong to a named subset."""

type _CocoImageEntry = tuple[str, list[dict[str, Any]]]
"""An image's file name, and its annotations without their ids."""


class CocoWriter(FormatWriter):
    """Masks are run-length encoded with `iscrowd` 0, because trainers ignore crowd annotations.

    The file is ASCII, because pycocotools reads it in the system's encoding.
    """

    options = (*SPLIT_OPTIONS, *TRAINING_OPTIONS, "polygons")
    is_training_format = True
    file_suffix = ".json"
    file_signature = f'{{"info": {json.dumps(EXPORT_INFO)}, "licenses": [],\n'.encode()

    def write_item(self, item: ExportItem) -> _CocoImageEntry:
        size = item.image.size
        annotations = [self._create_annotation(instance, mask, size) for instance, mask in item.iter_masks()]
        if self.destination.is_file:
            return item.image.name, annotations
        suffix, content = encode_portable_image(item.image, self.config.keep_metadata)
        self.destination.write_file(f"images/{item.subset or _DEFAULT_SUBSET}/{item.stem}{suffix}", content)
        return item.stem + suffix, annotations

    def write_dataset(self, results: Iterator[tuple[ExportItem, _CocoImageEntry]]) -> None:
        image_ids, annotation_ids = itertools.count(1), itertools.count(1)
        for subset, subset_results in itertools.groupby(results, key=lambda result: result[0].subset):
            name = f"annotations/instances_{subset or _DEFAULT_SUBSET}.json"
            self.destination.write_file(name, self._encode_subset(subset_results, image_ids, annotation_ids))

    def get_next_command(self) -> tuple[str, ...]:
        if self.destination.is_file:
            return ()
        return "datum", "dinfo", f"{self.destination.path}:coco_instances"

    def _create_annotation(self, instance: Instance, mask: Mask, size: tuple[int, int]) -> dict[str, Any]:
        origin = instance.box.x, instance.box.y
        segmentation: object
        if self.config.polygons:
            segmentation = [(polygon + origin).ravel().tolist() for polygon in trace_edge_polygons(mask)]
        else:
            segmentation = {"size": size[::-1], "counts": coco_rle.encode(mask, origin, size)}
        return {
            "category_id": instance.class_id,
            "bbox": instance.box,
            "area": instance.area,
            "iscrowd": 0,
            "score": round(instance.confidence, 4),
            "segmentation": segmentation,
        }

    def _encode_subset(
        self,
        results: Iterable[tuple[ExportItem, _CocoImageEntry]],
        image_ids: Iterator[int],
        annotation_ids: Iterator[int],
    ) -> Iterator[bytes]:
        """Stream the JSON, so that the annotations of all images are never in memory together."""
        names = self.selection.class_names
        categories = [{"id": class_id, "name": name, "supercategory": ""} for class_id, name in names.items()]
        yield self.file_signature + f'"categories": {json.dumps(categories)},\n"annotations": ['.encode()
        images, separator = [], "\n"
        for (item, (file_name, annotations)), image_id in zip(results, image_ids, strict=False):
            width, height = item.image.size
            images.append({"id": image_id, "file_name": file_name, "width": width, "height": height})
            for annotation in annotations:
                ids = {"id": next(annotation_ids), "image_id": image_id}
                yield (separator + json.dumps(ids | annotation, separators=(",", ":"))).encode()
                separator = ",\n"
        yield f'],\n"images": {json.dumps(images)}}}\n'.encode()
