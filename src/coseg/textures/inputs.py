"""Reading texture samples from image files, boxes and scribbles."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from coseg.core.box import Box
from coseg.core.constants import UNLABELED
from coseg.core.errors import InputError, OptionError
from coseg.core.text import escape_unprintable, format_count, format_default_name
from coseg.core.types import LabelMap
from coseg.io.decoding import open_image_file
from coseg.io.directories import get_parent_name, list_directory, strip_image_suffix
from coseg.io.files import PathInput
from coseg.io.images import ImageInput, Photo
from coseg.io.masks import MaskSource
from coseg.io.scribbles import read_scribbles
from coseg.textures.intensity import IntensityScale, read_intensities
from coseg.textures.samples import (
    SampleImage,
    TextureSamples,
    sample_crops,
    select_labeled_tiles,
    validate_class_count,
    validate_sample_size,
)

type _ClassImages = ImageInput | Sequence[ImageInput]
type SampleSource = PathInput | Mapping[str, _ClassImages] | Sequence[_ClassImages]
"""A directory, a mapping from class names to images, or a list with the images of each class."""

_MIN_STROKE_AREA = 32


def list_class_images(samples: SampleSource) -> dict[str, list[ImageInput]]:
    """Return the sample images by class name, in the order of the class ids."""
    if isinstance(samples, str | os.PathLike):
        return _list_sample_directory(Path(samples))
    if not isinstance(samples, Mapping):
        samples = {format_default_name(class_id): images for class_id, images in enumerate(samples, 1)}
    class_images: dict[str, list[ImageInput]] = {}
    for name, images in samples.items():
        is_single = isinstance(images, str) or not isinstance(images, Sequence)
        class_images[name] = [images] if is_single else list(images)  # type: ignore[list-item, arg-type]
        if not class_images[name]:
            raise OptionError("samples", f"has no image of {escape_unprintable(name)}.")
    return class_images


def read_image_samples(
    class_images: Mapping[str, Sequence[ImageInput]],
) -> tuple[TextureSamples, IntensityScale]:
    """Read the images of each class. If one is stored as gray its color is unknown, so all become gray."""
    validate_class_count(class_images)
    crops, has_gray = [], False
    for label, (name, sources) in enumerate(class_images.items()):
        for source in sources:
            image = Photo(source)
            validate_sample_size(str(source) if isinstance(source, str | os.PathLike) else name, image.size)
            crops += [(crop, label) for crop in sample_crops(read_intensities(image), len(sources))]
            has_gray |= _is_stored_as_gray(source)
    scale = IntensityScale.from_arrays([crop for crop, _ in crops])
    class_crops = [SampleImage.from_class_crop(scale.convert_to_rgb(crop), label) for crop, label in crops]
    samples = TextureSamples(dict(enumerate(class_images, 1)), class_crops)
    return samples.to_gray() if has_gray else samples, scale


def read_annotated_samples(
    image: Photo, boxes: Sequence[tuple[Box, int]], scribbles: MaskSource | None
) -> tuple[TextureSamples, IntensityScale, LabelMap]:
    """Read samples from `scribbles` and from `boxes` with class ids. Also return each pixel's class index."""
    id_map = _rasterize_annotations(image, boxes, scribbles)
    areas = Image.fromarray(id_map).histogram()[:UNLABELED]
    class_ids = np.flatnonzero(areas).tolist()
    names = {class_id: format_default_name(class_id) for class_id in class_ids}
    validate_class_count(names.values())
    for class_id in class_ids:
        if areas[class_id] < _MIN_STROKE_AREA:
            raise InputError(
                f"The strokes of {names[class_id]} cover {format_count(areas[class_id], 'pixel')}. "
                f"They must cover at least {_MIN_STROKE_AREA}."
            )
    id_to_label = np.full(UNLABELED + 1, UNLABELED, np.uint8)
    id_to_label[class_ids] = np.arange(len(class_ids))
    scale = IntensityScale.from_arrays([read_intensities(image)])
    rgb, labels = scale.read_rgb(image), id_to_label[id_map]
    # Mosaics need a crop of every class.
    box_ids = [class_id for _, class_id in boxes]
    class_crops = [
        SampleImage.from_class_crop(crop, class_ids.index(class_id))
        for box, class_id in (boxes if set(box_ids) == set(class_ids) else ())
        for crop in sample_crops(rgb[box.slices], box_ids.count(class_id))
    ]
    return TextureSamples(names, class_crops, select_labeled_tiles(rgb, labels)), scale, labels


def _rasterize_annotations(
    image: Photo, boxes: Sequence[tuple[Box, int]], scribbles: MaskSource | None
) -> LabelMap:
    if scribbles is None:
        id_map = np.full(image.size[::-1], UNLABELED, np.uint8)
    else:
        id_map = read_scribbles(scribbles, image).labels.copy()
    for box, class_id in boxes:
        if not np.isin(id_map[box.slices], (class_id, UNLABELED)).all():
            raise InputError(
                f"The box {','.join(map(str, box))} overlaps a sample of another class. "
                "Move it, or give it the id of that class."
            )
        id_map[box.slices] = class_id
    return id_map


def _list_sample_directory(directory: Path) -> dict[str, list[ImageInput]]:
    if not directory.is_dir():
        raise OptionError(
            "samples",
            f"must be a directory with an image per class, but {escape_unprintable(directory)} is not.",
        )
    listing = list_directory(directory)
    for name, cause in (listing.unreadable | listing.unsupported).items():
        raise InputError(f"Cannot read the sample {escape_unprintable(directory / name)}: {cause}.")
    class_images: dict[str, list[ImageInput]] = {
        path.name: []
        for path in directory.iterdir()
        if path.is_dir() and not path.name.startswith((".", "__"))
    }
    for name in listing.images:
        class_name = name.partition("/")[0] if get_parent_name(name) else strip_image_suffix(name)
        class_images.setdefault(class_name, []).append(directory.absolute() / name)
    empty = [directory / name for name, images in class_images.items() if not images]
    if empty or not class_images:
        path = escape_unprintable(empty[0] if empty else directory)
        raise InputError(f"The sample directory {path} contains no image. Add one.")
    return {name: class_images[name] for name in sorted(class_images, key=_get_natural_sort_key)}


def _get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Compare numbers by value, so that 2 precedes 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _is_stored_as_gray(source: ImageInput) -> bool:
    if isinstance(source, np.ndarray):
        return source.ndim == 2 or source.shape[2:] == (1,)
    if isinstance(source, Image.Image):
        return source.mode.startswith(("1", "L", "I", "F")) and source.mode != "LAB"
    with open_image_file(Path(source)) as image:
        return _is_stored_as_gray(image)
