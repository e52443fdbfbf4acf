"""The format-independent representation of annotations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL.Image import DecompressionBombError, DecompressionBombWarning

from coseg.core.constants import MAX_CLASSES, UNLABELED
from coseg.core.errors import InputError, UnreadableError
from coseg.core.text import escape_unprintable
from coseg.core.types import Array, LabelMap, Mask
from coseg.io.annotations.fields import normalize_class_name
from coseg.io.decoding import MAX_PIXELS
from coseg.io.pairing import ImageNameIndex

_RESERVED_IDS = {"background": 0, "ignore": UNLABELED}
_MAX_SHAPES = np.iinfo(np.uint16).max
_RASTERIZATION_ERRORS = (ValueError, OSError, SyntaxError, DecompressionBombError, DecompressionBombWarning)


@dataclass(frozen=True)
class LabeledShape:
    """A shape, and the class id that its file gives it. Equal `class_name` and `group` mean one instance."""

    class_name: str
    file_class_id: int | None
    group: object
    rasterize: Callable[[], Mask]


@dataclass(frozen=True)
class ImageShapes:
    """The shapes of one image.

    Attributes:
        file: The annotation file.
        image_paths: Paths that may identify the image, the most specific first.
        size: The image's width and height.
        shapes: In file order.
        has_z_order: Later shapes cover earlier ones. Otherwise smaller shapes cover larger ones, which
            occludes the fewest instances.
    """

    file: Path
    image_paths: Sequence[str]
    size: tuple[int, int]
    shapes: Sequence[LabeledShape]
    has_z_order: bool

    @property
    def description(self) -> str:
        return escape_unprintable(f"{self.image_paths[-1]} in {self.file}")


@dataclass(frozen=True)
class AnnotatedImage:
    """The shapes of one image, and the dataset's class id for each class name."""

    source: ImageShapes
    class_ids: Mapping[str, int]

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.source.size

    def rasterize(self) -> tuple[LabelMap, Array]:
        """Return the class ids (uint8, with `UNLABELED`) and instance ids (uint16), each (height, width)."""
        class_map = np.zeros(self.size[::-1], np.uint8)
        instance_map = np.zeros(self.size[::-1], np.uint16)
        min_areas = np.full(self.size[::-1], MAX_PIXELS, np.int32)
        instance_ids: dict[object, int] = {}
        for shape in self.source.shapes:
            try:
                mask = shape.rasterize()
            except _RASTERIZATION_ERRORS as error:
                cause = (
                    f"the shape {shape.class_name!r} on {self.source.image_paths[-1]} is damaged ({error})"
                )
                raise UnreadableError(self.source.file, escape_unprintable(cause)) from error
            if not self.source.has_z_order:
                area = np.count_nonzero(mask)
                mask = mask & (min_areas >= area)
                min_areas[mask] = area
            class_map[mask] = class_id = self.class_ids[shape.class_name]
            if class_id in _RESERVED_IDS.values():
                instance_map[mask] = 0
            else:
                instance_map[mask] = instance_ids.setdefault((class_id, shape.group), len(instance_ids) + 1)
        return class_map, instance_map


@dataclass(frozen=True)
class AnnotationDataset:
    class_names: dict[int, str]
    examples: Sequence[AnnotatedImage]

    def match_images(self, image_names: Sequence[str]) -> dict[str, AnnotatedImage]:
        """Return the examples by image name. Raises `InputError` unless they match images one to one."""
        index = ImageNameIndex(image_names)
        matches: dict[str, AnnotatedImage] = {}
        for example in self.examples:
            description = example.source.description
            names = (index.find_unique(path, description) for path in example.source.image_paths)
            if (name := next(filter(None, names), None)) is None:
                raise InputError(f"{description} matches no image.")
            if matches.setdefault(name, example) is not example:
                raise InputError(
                    f"{description} and {matches[name].source.description} are both for "
                    f"{escape_unprintable(name)}. Remove one."
                )
        return matches


def build_dataset(images: Sequence[ImageShapes], known_names: Mapping[int, str]) -> AnnotationDataset:
    """Assign each class the id from its file, or else its id in `known_names`, or else an unused id."""
    for image in images:
        if len(image.shapes) > _MAX_SHAPES:
            raise UnreadableError(image.file, f"an image has over {_MAX_SHAPES:,} shapes")
    file_ids = {shape.class_name: shape.file_class_id for image in images for shape in image.shapes}
    class_ids = {
        name: _RESERVED_IDS[key] for name in file_ids if (key := name.strip("_").lower()) in _RESERVED_IDS
    }
    names = sorted(file_ids.keys() - class_ids.keys(), key=lambda name: (file_ids[name] or 0, name))
    if len(names) > MAX_CLASSES:
        raise InputError(f"The examples have {len(names):,} classes. The limit is {MAX_CLASSES}.")
    if any(file_ids[name] == 0 for name in names):  # The file counts from 0, which is the background here.
        file_ids = {name: None if file_id is None else file_id + 1 for name, file_id in file_ids.items()}
    known_ids = {normalize_class_name(name): class_id for class_id, name in known_names.items()}
    free_ids = set(range(1, MAX_CLASSES + 1))
    for preferred_ids in (file_ids, known_ids):
        for name in names:
            if name not in class_ids and (class_id := preferred_ids.get(name)) and class_id in free_ids:
                class_ids[name] = class_id
                free_ids.remove(class_id)
    fallback_ids = iter(sorted(free_ids, key=lambda class_id: (class_id in known_names, class_id)))
    class_ids |= {name: next(fallback_ids) for name in names if name not in class_ids}
    class_names = dict(sorted((class_ids[name], name) for name in names))
    return AnnotationDataset(class_names, [AnnotatedImage(image, class_ids) for image in images])
