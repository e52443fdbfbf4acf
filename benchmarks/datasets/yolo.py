"""YOLO label files, whose rows may mix boxes and polygons."""

import numpy as np

from benchmarks.harness.metrics import LabeledBox
from coseg.core.box import Box


def parse_yolo_boxes(text: str, size: tuple[int, int]) -> list[LabeledBox]:
    """Return each row's class id, counted from 1, and its bounding box in an image of `size`."""
    boxes = []
    for class_index, *coordinates in filter(None, map(str.split, text.splitlines())):
        points = np.array(coordinates, float).reshape(-1, 2) * size
        if len(points) == 2:
            center, extent = points
            points = np.array([center - extent / 2, center + extent / 2])
        corners = np.rint([*points.min(axis=0), *points.max(axis=0)]).astype(int).tolist()
        boxes.append((int(class_index) + 1, Box.from_corners(*corners)))
    return boxes
