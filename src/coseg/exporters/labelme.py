"""LabelMe: each image with a JSON file beside it."""

import base64
import json
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from PIL import Image

from coseg.core.box import Box
from coseg.core.types import Mask
from coseg.exporters.images import encode_png, encode_portable_image
from coseg.exporters.selection import ExportItem
from coseg.exporters.writer import TRAINING_OPTIONS, FormatWriter
from coseg.io.annotations.labelme import rasterize_shape

_FIRST_VERSION_WITH_MASKS = "5.4.0"


class LabelMeWriter(FormatWriter):
    options = TRAINING_OPTIONS
    is_training_format = True

    def write_item(self, item: ExportItem) -> None:
        class_names = self.selection.class_names
        shapes = [
            {"label": class_names[instance.class_id], "group_id": instance.id, "flags": {}, **shape}
            for instance, mask in item.iter_masks()
            for shape in _create_shapes(mask, instance.box)
        ]
        suffix, content = encode_portable_image(item.image, self.config.keep_metadata)
        annotation: dict[str, Any] = {
            "version": _FIRST_VERSION_WITH_MASKS,
            "flags": {},
            "shapes": shapes,
            "imagePath": item.stem.rpartition("/")[2] + suffix,
            "imageData": None,
            "imageHeight": item.image.size[1],
            "imageWidth": item.image.size[0],
        }
        self.destination.write_file(item.stem + suffix, content)
        self.destination.write_file(item.stem + ".json", json.dumps(annotation).encode())


def _create_shapes(mask: Mask, mask_box: Box) -> Iterator[dict[str, Any]]:
    """Yield a shape per connected component: a polygon if LabelMe rasterizes that exactly, or else a mask."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for label, local_box in enumerate(map(Box._make, statistics[1:, :4].tolist()), 1):
        component = (labels[local_box.slices] == label).view(np.uint8)
        contour = cv2.findContours(component, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0][:, 0]
        box = local_box.translate(mask_box.x, mask_box.y)
        if len(contour) > 2 and np.array_equal(rasterize_shape("polygon", contour, box.size), component):
            yield {"shape_type": "polygon", "points": np.add(contour, (box.x, box.y)).tolist()}
        else:
            corners = [[box.x, box.y], [box.right - 1, box.bottom - 1]]
            png = base64.b64encode(encode_png(Image.fromarray(component))).decode()
            yield {"shape_type": "mask", "points": corners, "mask": png}
