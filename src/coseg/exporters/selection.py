"""Selecting the images and instances to export, and assigning the exported class ids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from coseg.core.errors import OptionError, UnreadableError
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Instance
from coseg.core.text import escape_unprintable, format_default_name, format_truncated_list
from coseg.core.types import Array, Mask
from coseg.exporters.config import ExportConfig
from coseg.exporters.file_names import create_unique_stems
from coseg.storage.results import ObjectClass, PhotoResult, Skipped

MIN_EMPTY_CONFIDENCE = 0.75
"""The lowest confidence at which an image without instances is exported as a negative training example."""
UNCERTAIN_EMPTY_REASON = f"empty with confidence below {MIN_EMPTY_CONFIDENCE} and not accepted in the editor"

type _ClassKey = tuple[str, int]
"""A group's name, and a class id in that group."""


class ProjectReader(Protocol):
    """The members of `coseg.Project` that an export reads."""

    out: Path

    @property
    def settings(self) -> Mapping[str, Any]: ...
    def groups(self) -> Sequence[str]: ...
    def classes(self, group: str) -> Sequence[ObjectClass]: ...
    def photos(self) -> Sequence[PhotoResult]: ...
    def each(self) -> Iterator[PhotoResult]: ...


@dataclass(frozen=True, eq=False)
class ExportItem:
    """An image to export and its selected instances, which have the exported class ids."""

    image: PhotoResult
    instances: tuple[Instance, ...]
    stem: str
    """The image's relative path without its suffix, sanitized and unique."""
    flat_stem: str
    """The same with the directory separators replaced."""
    subset: str = ""
    """`train` or `val`, or empty if there is no split."""
    instance_map: RunLengthMap | None = None
    """Set only while the item is being written, to bound memory."""

    def iter_masks(self) -> Iterator[tuple[Instance, Mask]]:
        """Yield each instance with its mask, cropped to its box."""
        if (runs := self.instance_map) is None:
            raise UnreadableError(self.image.name, "its mask changed during the export; export again")
        run_ends, width = np.cumsum(runs.lengths), self.image.size[0]
        for instance in self.instances:
            box = instance.box
            # No run crosses the end of a row, so the box's rows can be decoded alone.
            start, stop = np.searchsorted(run_ends, (box.y * width, box.bottom * width), side="right")
            rows = np.repeat(runs.values[start:stop] == instance.id, runs.lengths[start:stop])
            yield instance, np.ascontiguousarray(rows.reshape(-1, width)[:, box.x : box.right])

    def render_labels(self, labels: Sequence[int]) -> Array:
        """Return a uint8 map of shape (height, width) in which instance `i` has the value `labels[i]`."""
        label_map = np.zeros(self.image.size[::-1], np.uint8)
        for (instance, mask), label in zip(self.iter_masks(), labels, strict=True):
            np.copyto(label_map[instance.box.slices], label, where=mask)
        return label_map

    def render_binary_mask(self) -> Array:
        return self.render_labels([255] * len(self.instances))


@dataclass(frozen=True)
class ExportSelection:
    items: Sequence[ExportItem]
    excluded: Sequence[Skipped]
    class_names: Mapping[int, str]
    """By exported class id, in the order of export."""
    project_images: Sequence[PhotoResult]
    """All images, including the excluded ones."""
    has_unselected_classes: bool
    """Whether any image has an instance of a class that is not exported."""

    @property
    def image_directory(self) -> Path | None:
        """The directory to which the images' names are relative, unless all were given as arrays."""
        images = self.project_images
        return next((image.path.parents[image.name.count("/")] for image in images if image.path), None)


def select_items(
    project: ProjectReader, config: ExportConfig, first_class_only: bool, is_training_format: bool
) -> ExportSelection:
    class_ids, class_names = _assign_class_ids(project, config.classes, first_class_only)
    images = project.photos()
    stems = [image.mask_name.removesuffix(".png") for image in images]
    items, excluded, has_unselected_classes = [], [], False
    for image, stem, flat_stem in zip(
        images, create_unique_stems(stems), create_unique_stems(stems, flat=True), strict=True
    ):
        instances = [
            replace(instance, class_id=class_ids[image.group, instance.class_id])
            for instance in image.instances
            if (image.group, instance.class_id) in class_ids
        ]
        has_unselected_classes |= len(instances) < len(image.instances)
        if reason := _get_exclusion_reason(image, instances, config, is_training_format):
            excluded.append(Skipped(image.name, reason, failed=False))
            continue
        if image.state == "automatic":
            instances = [instance for instance in instances if instance.confidence >= config.min_confidence]
        items.append(ExportItem(image, tuple(instances), stem, flat_stem))
    return ExportSelection(items, excluded, class_names, images, has_unselected_classes)


def load_instance_maps(project: ProjectReader, items: Sequence[ExportItem]) -> Iterator[ExportItem]:
    """Lazily yield `items` subset by subset, with `instance_map` set unless the image has changed."""
    for _, subset_items in groupby(items, key=lambda item: item.subset):
        pending = {item.image.id: item for item in subset_items}
        for image in project.each():
            if item := pending.pop(image.id, None):
                is_current = image.revision == item.image.revision
                yield replace(item, instance_map=image.segmentation.runs) if is_current else item
        yield from pending.values()


def _get_exclusion_reason(
    image: PhotoResult, instances: Sequence[Instance], config: ExportConfig, is_training_format: bool
) -> str | None:
    if config.accepted_only and image.state != "accepted":
        return "not accepted"
    if image.state != "automatic":
        return None
    if image.confidence < config.min_confidence:
        return "below the minimum confidence"
    if not is_training_format:
        return None
    if any(instance.confidence < config.min_confidence for instance in instances):
        return "with an instance below the minimum confidence, which would be labeled as background"
    if not instances and image.confidence < MIN_EMPTY_CONFIDENCE and not config.keep_uncertain:
        return UNCERTAIN_EMPTY_REASON
    return None


def _assign_class_ids(
    project: ProjectReader, selectors: Sequence[int | str], first_class_only: bool
) -> tuple[dict[_ClassKey, int], dict[int, str]]:
    """Return the exported id of each selected class, and the name of each exported id.

    A single group keeps its ids. The ids of several groups would collide, so each distinct name gets one.
    """
    groups = project.groups()
    names = {(group, entry.id): entry.name for group in groups for entry in project.classes(group)}
    if len(groups) > 1:
        names |= {
            (group, class_id): f"{group} {name}".lstrip()
            for (group, class_id), name in names.items()
            if name == format_default_name(class_id)
        }
    keys = sorted({key for selector in selectors for key in _match_classes(selector, names)} or names)
    if first_class_only:
        keys = [next(group_keys) for _, group_keys in groupby(keys, key=lambda key: key[0])]
    ids_by_name = {name: index for index, name in enumerate(dict.fromkeys(names[key] for key in keys), 1)}
    class_ids = {key: ids_by_name[names[key]] if len(groups) > 1 else key[1] for key in keys}
    return class_ids, {class_ids[key]: escape_unprintable(names[key]) for key in keys}


def _match_classes(selector: int | str, names: Mapping[_ClassKey, str]) -> list[_ClassKey]:
    """A name takes precedence over an id, `all` and a list, so that a class with any name can be selected."""
    text = str(selector).strip()
    keys = [key for key, name in names.items() if isinstance(selector, str) and name in (selector, text)]
    if keys := keys or [key for key in names if text in ("all", str(key[1]))]:
        return keys
    if "," in text:
        return [key for part in text.split(",") for key in _match_classes(part, names)]
    choices = list(dict.fromkeys(f"{class_id} ({name})" for (_, class_id), name in names.items()))
    message = f"matches no class with {text!r}. The project has: {format_truncated_list(choices) or 'none'}."
    raise OptionError("classes", escape_unprintable(message))
