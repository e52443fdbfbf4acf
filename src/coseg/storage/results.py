"""The result types of a run and of a project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Instance, Segmentation
from coseg.core.text import escape_unprintable
from coseg.core.types import Array
from coseg.io.masks import read_id_map
from coseg.io.verification import VerifiedPhoto
from coseg.storage.layout import OutputLayout
from coseg.storage.sources import ImageSource

State = Literal["automatic", "edited", "accepted"]
StepKind = Literal["apply", "merge", "delete"]
_MAX_LISTED_FAILURES = 10


@dataclass(frozen=True)
class Skipped:
    """A file without a result. `failed` is false for RAW and video files, which are not tried."""

    name: str
    cause: str
    failed: bool = True


@dataclass(frozen=True)
class ObjectClass:
    """A class, with the number of images and instances that have it, and their area in pixels."""

    id: int
    name: str
    photo_count: int
    instance_count: int
    area: int


@dataclass(frozen=True)
class ProjectStep:
    """An apply, merge or delete that can be undone."""

    id: int
    kind: StepKind
    description: str


@dataclass(frozen=True, eq=False, slots=True)
class PhotoResult:
    """The result for one image. Each path is `None` where there is no such file.

    Attributes:
        content_hash: Identifies the image. It stays the same while the pixels do.
        size: Width and height, after EXIF orientation.
        revision: A digest of the class mask and the instance map.
        changed: Whether the last apply changed its masks.
        mask_name: The path of its files below masks/ and instances/.
        attachments: Those of the automatic result. They describe the image, so an edit keeps them.
    """

    id: int
    name: str
    group: str
    content_hash: str
    size: tuple[int, int]
    confidence: float
    state: State
    revision: int
    changed: bool
    instances: tuple[Instance, ...]
    mask_name: str
    attachments: Mapping[str, bytes] = field(repr=False)
    _source: ImageSource = field(repr=False)
    _layout: OutputLayout | None = field(repr=False)
    _runs: RunLengthMap | None = field(repr=False)

    @property
    def path(self) -> Path | None:
        """The source file, also after it has moved together with the output directory."""
        return self._source.locate()

    @property
    def mask_path(self) -> Path | None:
        return self._layout.masks / self.mask_name if self._layout else None

    @property
    def instances_path(self) -> Path | None:
        return self._layout.instances / self.mask_name if self._layout else None

    @property
    def segmentation(self) -> Segmentation:
        """Unless this result is a snapshot, each access reads the masks from the output directory."""
        runs = self._runs
        if runs is None:
            assert self.instances_path
            runs = RunLengthMap.from_array(read_id_map(self.instances_path))
        return Segmentation(runs, self.instances, self.confidence, self.attachments)

    @property
    def instance_map(self) -> Array:
        """uint16 instance ids of shape (height, width)."""
        return self.segmentation.instance_map

    @property
    def depth_cue(self) -> bytes:
        return self.attachments.get("depth_cue", b"")

    def open_image(self) -> VerifiedPhoto:
        """Open the source file. Raises `InputError` if it is missing or its pixels have changed."""
        return self._source.open()


@dataclass(frozen=True)
class Group:
    """Images that were segmented together. `name` is their subdirectory with `per_folder`, or else empty."""

    name: str
    classes: tuple[ObjectClass, ...]
    feature_weights: Mapping[str, float]
    photos: tuple[PhotoResult, ...] = field(repr=False)

    @cached_property
    def shares(self) -> Mapping[int, float]:
        """The fraction of the images' total area that each class id covers."""
        total_area = sum(result.size[0] * result.size[1] for result in self.photos)
        return {object_class.id: object_class.area / total_area for object_class in self.classes}

    @property
    def empty_photos(self) -> tuple[PhotoResult, ...]:
        return tuple(result for result in self.photos if not result.instances)


@dataclass(frozen=True)
class Run:
    """The result of `coseg.run`. `notes` are messages for its user."""

    groups: tuple[Group, ...]
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
    settings: Mapping[str, Any]
    out: Path | None

    @property
    def photos(self) -> tuple[PhotoResult, ...]:
        """The result of every readable image, group by group, in input order."""
        return tuple(result for group in self.groups for result in group.photos)

    @property
    def classes(self) -> tuple[ObjectClass, ...]:
        """The classes of every group. Class ids are local to a group."""
        return tuple(object_class for group in self.groups for object_class in group.classes)

    @property
    def failed(self) -> tuple[Skipped, ...]:
        return tuple(file for file in self.skipped if file.failed)

    def as_dict(self) -> dict[str, Any]:
        """Return everything but the masks, as JSON types."""
        return {
            "out": self.out and str(self.out),
            "settings": dict(self.settings),
            "notes": list(self.notes),
            "skipped": [
                {"name": file.name, "cause": file.cause, "failed": file.failed} for file in self.skipped
            ],
            "groups": list(map(_serialize_group, self.groups)),
        }


def format_failures(heading: str, files: Sequence[Skipped]) -> str:
    """Return `heading`, followed by a line with the name and cause of each of the first `files`."""
    lines = [escape_unprintable(f"  {file.name}: {file.cause}") for file in files[:_MAX_LISTED_FAILURES]]
    if len(files) > len(lines):
        lines.append(f"  and {len(files) - len(lines):,} more")
    return "\n".join([heading, *lines])


def _serialize_group(group: Group) -> dict[str, Any]:
    classes = [
        {
            "id": object_class.id,
            "name": object_class.name,
            "photo_count": object_class.photo_count,
            "instance_count": object_class.instance_count,
            "area": object_class.area,
            "share": group.shares[object_class.id],
        }
        for object_class in group.classes
    ]
    images = list(map(_serialize_image, group.photos))
    return {
        "name": group.name,
        "classes": classes,
        "feature_weights": dict(group.feature_weights),
        "photos": images,
    }


def _serialize_image(result: PhotoResult) -> dict[str, Any]:
    instances = [
        {
            "id": instance.id,
            "class_id": instance.class_id,
            "box": tuple(instance.box),
            "area": instance.area,
            "confidence": instance.confidence,
        }
        for instance in result.instances
    ]
    return {
        "name": result.name,
        "width": result.size[0],
        "height": result.size[1],
        "confidence": result.confidence,
        "state": result.state,
        "mask": result.mask_path and str(result.mask_path),
        "instance_map": result.instances_path and str(result.instances_path),
        "instances": instances,
    }
