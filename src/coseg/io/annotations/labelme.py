"""Parsing a LabelMe file: polygons, rectangles, circles and masks."""

import base64
import io
import math
import posixpath
import re
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from coseg.core.types import Array, Mask
from coseg.io.annotations.dataset import ImageShapes, LabeledShape
from coseg.io.annotations.fields import parse_class_name, parse_points, parse_size

_TYPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_MIN_POINT_COUNTS = {"polygon": 3, "oriented_rectangle": 4, "rectangle": 2, "circle": 2, "mask": 2}


def parse_labelme(document: dict[str, Any], file: Path, root: Path) -> ImageShapes:
    """Skip points and lines. A label such as `3` or `class 3` specifies its class id."""
    size = parse_size(document, "imageWidth", "imageHeight")
    shapes = []
    for index, shape in enumerate(document["shapes"]):
        shape_type = shape.get("shape_type") or "polygon"
        if shape_type in _TYPES_WITHOUT_AREA:
            continue
        class_name, points = parse_class_name(shape["label"]), parse_points(shape["points"], size)
        if shape_type not in _MIN_POINT_COUNTS:
            raise ValueError(f"the shape {class_name!r} has the unknown type {shape_type!r}")
        if len(points) < _MIN_POINT_COUNTS[shape_type]:
            raise ValueError(f"the {shape_type} {class_name!r} has too few points")
        id_match = re.fullmatch(r"(?:class )?([0-9]{1,3})", class_name)
        group = index if shape.get("group_id") is None else str(shape["group_id"])
        png = base64.b64decode(shape["mask"]) if shape_type == "mask" else b""
        rasterize = partial(rasterize_shape, shape_type, points, size, png)
        shapes.append(LabeledShape(class_name, int(id_match[1]) if id_match else None, group, rasterize))
    if document["shapes"] and not shapes:
        raise ValueError("it has only points and lines; examples need polygons or masks")
    image_path = PureWindowsPath(document["imagePath"].strip())
    absolute_path = posixpath.normpath((file.parent.absolute() / image_path.as_posix()).as_posix())
    sibling_path = (file.parent.relative_to(root) / image_path.name).as_posix()
    return ImageShapes(file, [absolute_path, sibling_path], size, shapes, has_z_order=True)


def rasterize_shape(shape_type: str, points: Array, size: tuple[int, int], png: bytes = b"") -> Mask:
    """Rasterize as LabelMe does: the contour passes through pixel centers, and is part of the shape."""
    canvas = Image.new("L", size)
    context = ImageDraw.Draw(canvas)
    if shape_type == "mask":
        with Image.open(io.BytesIO(png), formats=["PNG"]) as crop:
            if crop.width > size[0] + 1 or crop.height > size[1] + 1:
                raise ValueError("its mask is larger than the image")
            canvas.paste(crop.convert("L"), (int(points[0, 0]), int(points[0, 1])))
    elif shape_type == "rectangle":
        context.rectangle([*points.min(axis=0), *points.max(axis=0)], fill=1)
    elif shape_type == "circle":
        radius = math.dist(points[0], points[1])
        context.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1)
    else:
        context.polygon(points.ravel().tolist(), fill=1, outline=1)
    return np.asarray(canvas) > 0
