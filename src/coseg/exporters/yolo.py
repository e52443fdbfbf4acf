"""YOLO detection and segmentation, in the directory layout of Ultralytics."""

from collections.abc import Iterator
from typing import ClassVar

import cv2
import numpy as np

from coseg.core.text import escape_unprintable, format_count
from coseg.core.types import Array
from coseg.exporters.images import encode_portable_image
from coseg.exporters.polygons import trace_center_polygon
from coseg.exporters.selection import ExportItem
from coseg.exporters.split import TRAINING, VALIDATION
from coseg.exporters.writer import SPLIT_OPTIONS, TRAINING_OPTIONS, FormatWriter

_VERTEX_OFFSET = 0.45
"""Ultralytics truncates coordinates and supervision rounds them. Below 0.5, both give the same pixel."""
_MIN_POLYGON_IOU = 0.98


class YoloBoxWriter(FormatWriter):
    """Names are flat: supervision reads no subdirectories, and Ultralytics misreads one named `images`."""

    options = (*SPLIT_OPTIONS, *TRAINING_OPTIONS)
    is_training_format = True
    default_validation_fraction = 0.2
    task: ClassVar[str] = "detect"

    def __post_init__(self) -> None:
        self._indices = {class_id: index for index, class_id in enumerate(self.selection.class_names)}
        self._inexact_polygons: list[tuple[float, str]] = []
        """The IoU and the image name of each polygon below `_MIN_POLYGON_IOU`."""

    def write_item(self, item: ExportItem) -> None:
        lines = []
        for instance, coordinates in zip(item.instances, self._compute_coordinates(item), strict=True):
            values = " ".join(f"{value:.6f}" for value in (coordinates / item.image.size).flat)
            lines.append(f"{self._indices[instance.class_id]} {values}\n")
        suffix, content = encode_portable_image(item.image, self.config.keep_metadata)
        name = f"{item.subset or TRAINING}/{item.flat_stem}"
        self.destination.write_file(f"images/{name}{suffix}", content)
        self.destination.write_file(f"labels/{name}.txt", "".join(lines).encode())

    def write_dataset(self, results: Iterator[tuple[ExportItem, None]]) -> None:
        has_validation = VALIDATION in {item.subset for item, _ in results}
        class_names = self.selection.class_names.values()
        # Without `path`, Ultralytics resolves the splits against the directory of data.yaml. It would
        # resolve `path: .` against the working directory.
        lines = [
            f"train: images/{TRAINING}",
            f"val: images/{VALIDATION if has_validation else TRAINING}",
            "names:" if class_names else "names: {}",
            *(f"  {index}: {_quote_yaml(name)}" for index, name in enumerate(class_names)),
        ]
        self.destination.write_file("data.yaml", "".join(line + "\n" for line in lines).encode())
        if not has_validation:
            self.notes.append("data.yaml requires a validation subset, so it names the training images.")
        if self._inexact_polygons:
            iou, name = min(self._inexact_polygons)
            self.notes.append(
                "A single polygon cannot represent small, distant components: IoU is below "
                f"{_MIN_POLYGON_IOU} for {format_count(len(self._inexact_polygons), 'instance')}, with a "
                f"minimum of {iou:.2f} in {escape_unprintable(name)}. COCO is exact."
            )

    def get_next_command(self) -> tuple[str, ...]:
        return "yolo", self.task, "train", f"data={self.destination.path / 'data.yaml'}"

    def _compute_coordinates(self, item: ExportItem) -> Iterator[Array]:
        """Yield an array of shape (n, 2) per instance, in pixels."""
        for instance in item.instances:
            yield np.array([instance.box.center, instance.box.size])


class YoloSegmentWriter(YoloBoxWriter):
    """Each instance is a single polygon."""

    task = "segment"

    def _compute_coordinates(self, item: ExportItem) -> Iterator[Array]:
        for instance, mask in item.iter_masks():
            polygon = trace_center_polygon(mask)
            rasterized = cv2.fillPoly(np.zeros(mask.shape, np.uint8), [polygon], (1,)).view(bool)
            iou = np.count_nonzero(rasterized & mask) / np.count_nonzero(rasterized | mask)
            if iou < _MIN_POLYGON_IOU:
                self._inexact_polygons.append((iou, item.image.name))
            yield np.add(polygon, (instance.box.x, instance.box.y)) + _VERTEX_OFFSET


def _quote_yaml(text: str) -> str:
    """YAML would not parse an unquoted `no`, `007` or `a: b` as a string."""
    escaped = (char if char.isprintable() and char not in '"\\' else f"\\U{ord(char):08x}" for char in text)
    return f'"{"".join(escaped)}"'
