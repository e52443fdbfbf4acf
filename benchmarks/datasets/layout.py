"""The layout of a dataset: images/GROUP/NAME.jpg has the ground truth masks/GROUP/NAME.png."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from coseg.core.types import Array
from coseg.io.masks import read_id_map

type ImageWithMask = tuple[Image.Image, Image.Image]


def list_paths(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith("."))


def get_mask_directory(image_directory: Path, kind: str = "masks") -> Path:
    """Return the directory of annotations of `kind` for `images/GROUP`, or for `images` without groups."""
    if image_directory.name == "images":
        return image_directory.with_name(kind)
    return image_directory.parents[1] / kind / image_directory.name


def get_mask_path(image_path: Path, kind: str = "masks") -> Path:
    return get_mask_directory(image_path.parent, kind) / f"{image_path.stem}.png"


def read_ground_truth(image_path: Path, kind: str = "masks") -> Array:
    return read_id_map(get_mask_path(image_path, kind))


def read_group(group: Path, count: int | None = None, class_id: int = 1) -> list[ImageWithMask]:
    """Return the first `count` images of `group`, with masks in which id 1 is replaced by `class_id`."""
    return [
        (
            Image.open(path).convert("RGB"),
            Image.open(get_mask_path(path)).point(lambda label: class_id if label == 1 else label),
        )
        for path in list_paths(group)[:count]
    ]


def write_group(
    directory: Path, pairs: Iterable[ImageWithMask], suffix: str = ".jpg", quality: int = 92
) -> Path:
    """Write a dataset of one group into `directory`, and return the group's image directory."""
    group = directory / "images" / "group"
    group.mkdir(parents=True)
    get_mask_directory(group).mkdir(parents=True)
    for index, (image, mask) in enumerate(pairs):
        path = group / f"{index:04}{suffix}"
        image.save(path, quality=quality, compress_level=1, exif=image.info.get("exif", b""))
        mask.save(get_mask_path(path), compress_level=1)
    return group
