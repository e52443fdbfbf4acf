"""Reading the `examples` and `scribbles` options, and pairing each file with its image."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.errors import InputError
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Segmentation
from coseg.core.text import escape_unprintable
from coseg.core.types import Array
from coseg.io.annotations import is_annotation_path, read_annotations
from coseg.io.images import Photo
from coseg.io.masks import COLOR_ID_OFFSET, PALETTE, read_id_map, read_mask
from coseg.io.pairing import pair_masks_by_name
from coseg.io.scribble_colors import Color
from coseg.io.scribbles import compute_hue_key, read_scribbles, resolve_background_label
from coseg.pipeline.annotations import ExampleSet, LabeledImage
from coseg.pipeline.class_ids import iterate_free_ids
from coseg.pipeline.config import RunOptions
from coseg.pipeline.indexing import ImageRecord
from coseg.storage.layout import resolve_mask_directory

_MAX_SAME_COLOR_DISTANCE = 60
"""Scribbles in two files whose RGB colors are this close have the same class."""
_MAX_INSTANCE_COUNT = 65535


def read_examples(
    options: RunOptions, images: Sequence[ImageRecord], class_names: Mapping[int, str]
) -> ExampleSet:
    """`class_names` gives ids to the classes of a format that has only names."""
    examples, images_by_name = ExampleSet(), {image.input.name: image for image in images}
    if options.examples and is_annotation_path(path := resolve_mask_directory(Path(options.examples))):
        annotations = read_annotations(path, class_names)
        examples.class_names = annotations.class_names
        for name, example in annotations.match_images(list(images_by_name)).items():
            _validate_size(example.source.file, example.size, images_by_name[name])
            labels, instance_map = example.rasterize()
            examples.labeled_images.append(
                _create_example(images_by_name[name], RunLengthMap.from_array(labels), instance_map)
            )
    elif options.examples:
        examples.labeled_images += _read_masks(Path(options.examples), images_by_name)
    if options.scribbles:
        scribbles = _read_scribble_files(Path(options.scribbles), images_by_name, options.background)
        labels_used = {label for labeled in scribbles for label in labeled.labels.list_ids()} - {UNLABELED}
        if len(labels_used) > 1 and 0 not in labels_used:
            examples.notes.append(
                "Every scribble color became a class. If one marks the background, name it with --background."
            )
        examples.labeled_images += scribbles
    _reject_conflicts(examples.labeled_images)
    return examples


def _reject_conflicts(labeled_images: Sequence[LabeledImage]) -> None:
    first_by_hash: dict[str, LabeledImage] = {}
    for labeled in labeled_images:
        first = first_by_hash.setdefault(labeled.image.content_hash, labeled)
        if first.labels.compute_digest() != labeled.labels.compute_digest():
            copy = "" if first.image is labeled.image else f", or its copy {first.image.input.name},"
            raise InputError(
                escape_unprintable(f"{labeled.image.input.name}{copy} has two examples. Give it one.")
            )


def _read_masks(path: Path, images: Mapping[str, ImageRecord]) -> Iterator[LabeledImage]:
    masks = []
    for mask_path, image in _pair_files(path, images):
        mask = RunLengthMap.from_array(read_mask(mask_path))
        _validate_size(mask_path, mask.size, image)
        if invalid_ids := [value for value in mask.list_ids() if UNLABELED < value < COLOR_ID_OFFSET]:
            raise InputError(
                f"{escape_unprintable(mask_path)} holds the id {invalid_ids[0]}. Class ids go up to "
                f"{UNLABELED - 1}."
            )
        masks.append((image, mask))
    class_ids = _assign_color_ids({value for _, mask in masks for value in mask.list_ids()})
    for image, mask in masks:
        labels = mask.remap(class_ids)
        yield _create_example(image, labels, _label_components(labels))


def _assign_color_ids(values: set[int]) -> dict[int, int]:
    """A color of coseg's own palette gets its id there. The others get the free ids, in order of hue."""
    colors: dict[int, Color] = {}
    for value in values:
        if value >= COLOR_ID_OFFSET:
            red, green, blue = (value - COLOR_ID_OFFSET).to_bytes(3)
            colors[value] = red, green, blue
    palette_ids = {tuple(color): class_id for class_id, color in enumerate(PALETTE[:UNLABELED].tolist())}
    class_ids = {value: palette_ids[color] for value, color in colors.items() if color in palette_ids}
    remaining = sorted(
        colors.keys() - class_ids.keys(), key=lambda value: (compute_hue_key(colors[value]), value)
    )
    return class_ids | dict(
        zip(remaining, _allocate_ids(len(remaining), {*values, *class_ids.values()}), strict=True)
    )


def _label_components(labels: RunLengthMap) -> Array:
    """Return an instance map with one id for each connected component of each class."""
    class_map, instance_map, instance_count = labels.decode(), np.zeros(labels.size[::-1], np.uint16), 0
    for class_id in sorted(set(labels.list_ids()) - {0, UNLABELED}):
        mask = class_map == class_id
        label_count, components = cv2.connectedComponents(mask.view(np.uint8))
        # A dithered mask has more components than there are ids. Its class then becomes one instance.
        is_dithered = instance_count + label_count > _MAX_INSTANCE_COUNT - UNLABELED
        instance_map[mask] = instance_count + (1 if is_dithered else components[mask])
        instance_count += 1 if is_dithered else label_count - 1
    return instance_map


def _create_example(image: ImageRecord, labels: RunLengthMap, instance_map: Array) -> LabeledImage:
    runs = RunLengthMap.from_array(instance_map)
    run_classes = labels.decode().ravel()[np.cumsum(runs.lengths) - 1]
    classes = dict(zip(runs.values.tolist(), run_classes.tolist(), strict=True))
    return LabeledImage(image, labels, Segmentation.given(runs, classes))


def _read_scribble_files(
    path: Path, images: Mapping[str, ImageRecord], background: int | str | None
) -> list[LabeledImage]:
    """A label image keeps its ids. Colors are numbered across all files, so each is one class everywhere."""
    files: list[tuple[ImageRecord, RunLengthMap, Mapping[int, Color]]] = []
    class_colors: dict[int, Color] = {}
    explicit_ids: set[int] = set()
    for file_path, image in _pair_files(path, images):
        labels, colors = read_scribbles(file_path, Photo(image.input.source))
        stored, runs = read_id_map(file_path), RunLengthMap.from_array(labels)
        has_ids = stored.shape == labels.shape and np.all((stored == labels) | (labels == UNLABELED))
        files.append((image, runs, {} if has_ids else colors))
        explicit_ids.update(runs.list_ids() if has_ids or not colors else ())
        class_colors |= colors if has_ids else {}
    new_colors: list[Color] = []
    for color in sorted(
        {color for *_, colors in files for color in colors.values()},
        key=lambda color: (compute_hue_key(color), color),
    ):
        if all(
            math.dist(color, known) > _MAX_SAME_COLOR_DISTANCE
            for known in [*class_colors.values(), *new_colors]
        ):
            new_colors.append(color)
    class_colors |= zip(_allocate_ids(len(new_colors), explicit_ids), new_colors, strict=True)
    background_ids = {}
    if background is not None:
        background_ids[
            resolve_background_label(background, {*explicit_ids, *class_colors} - {UNLABELED}, class_colors)
        ] = 0

    def find_class(color: Color) -> int:
        return min(class_colors, key=lambda class_id: math.dist(color, class_colors[class_id]))

    return [
        LabeledImage(
            image,
            runs.remap({label: find_class(color) for label, color in colors.items()}).remap(background_ids),
            None,
        )
        for image, runs, colors in files
    ]


def _pair_files(path: Path, images: Mapping[str, ImageRecord]) -> list[tuple[Path, ImageRecord]]:
    pairing = pair_masks_by_name(
        resolve_mask_directory(path), {name: image.input.path for name, image in images.items()}
    )
    if pairing.unmatched_masks:
        raise InputError(
            f"The example {escape_unprintable(pairing.unmatched_masks[0])} matches no readable image. "
            "The one for a/b.jpg is named a/b.png."
        )
    return [(mask_path, images[name]) for name, mask_path in pairing.mask_paths.items()]


def _validate_size(path: Path, size: tuple[int, int], image: ImageRecord) -> None:
    if size != image.size:
        hint = " Is one of them rotated?" if size == image.size[::-1] else ""
        raise InputError(
            f"The example in {escape_unprintable(path)} is {size[0]} x {size[1]} pixels, "
            f"but {escape_unprintable(image.input.name)} is {image.size[0]} x {image.size[1]}.{hint}"
        )


def _allocate_ids(count: int, used_ids: set[int]) -> list[int]:
    class_ids = list(islice(iterate_free_ids(used_ids), count))
    if len(class_ids) < count:
        raise InputError(
            f"The examples have {count:,} colors, and each would be a class. Save them without anti-aliasing."
        )
    return class_ids
