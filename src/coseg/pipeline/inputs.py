"""Collecting and naming the input images of a run."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from coseg.core.constants import EXPORT_MANIFEST_NAME
from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable, format_count
from coseg.core.validation import check_type
from coseg.io.directories import assign_mask_names, list_directory
from coseg.io.images import ImageInput
from coseg.storage.layout import DATABASE_NAME, OutputLayout
from coseg.storage.results import Skipped

ImageCollection = ImageInput | Iterable[ImageInput]
"""A directory, one image, or several."""


@dataclass(frozen=True, eq=False, slots=True)
class InputImage:
    """An image that has not been opened yet."""

    name: str
    mask_name: str
    source: ImageInput

    @property
    def path(self) -> Path | None:
        return self.source if isinstance(self.source, Path) else None


def collect_inputs(
    images: ImageCollection, output_directory: Path | None, excluded_paths: Iterable[str] = ()
) -> tuple[list[InputImage], list[Skipped]]:
    """Return the images, and the files that cannot be used.

    An image is named by its path below the common directory, or by its index if it has no path. Output
    directories and `excluded_paths` are not searched.
    """
    if isinstance(images, str | os.PathLike):
        path = Path(images)
        if path.is_dir():
            return _collect_from_directory(path, output_directory, excluded_paths)
        if not path.exists():
            raise InputError(
                f"{escape_unprintable(path)} does not exist. Give a directory of images, or one image."
            )
        return _collect_from_list([path]), []
    if isinstance(images, Image.Image) or (isinstance(images, np.ndarray) and images.ndim < 4):
        return _collect_from_list([images]), []
    images = list(images)
    check_type("photos", images, ImageCollection)  # `validate_arguments` cannot check an iterator's items.
    return _collect_from_list(images), []


def _collect_from_directory(
    directory: Path, output_directory: Path | None, excluded_paths: Iterable[str]
) -> tuple[list[InputImage], list[Skipped]]:
    output_directory = output_directory and output_directory.resolve()
    if output_directory == directory.resolve():
        raise InputError(
            "The output directory cannot be the directory of images. Try "
            f"{escape_unprintable(directory / 'out')}."
        )
    excluded = {output_directory, *(Path(path).resolve() for path in excluded_paths)}
    if (layout := OutputLayout(directory.resolve())).database.exists():
        excluded |= {*layout.managed_directories, layout.backups}
    listing = list_directory(directory, lambda path: path in excluded or _is_output_directory(path))
    if not listing.images:
        unsupported = f", only {format_count(len(listing.unsupported), 'RAW or video file')}"
        raise InputError(
            "There are no images in "
            f"{escape_unprintable(directory)}{unsupported if listing.unsupported else ''}. "
            "coseg reads JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, AVIF and HEIC."
        )
    skipped = [Skipped(name, cause) for name, cause in listing.unreadable.items()]
    skipped += [Skipped(name, cause, failed=False) for name, cause in listing.unsupported.items()]
    root = directory.absolute()
    return _create_inputs(listing.images, [root / name for name in listing.images]), skipped


def _is_output_directory(directory: Path) -> bool:
    return any((directory / name).exists() for name in (DATABASE_NAME, EXPORT_MANIFEST_NAME))


def _collect_from_list(images: list[ImageInput]) -> list[InputImage]:
    if not images:
        raise InputError("There are no images: the list is empty.")
    # Unlike Path.resolve, abspath keeps the name of a symbolic link.
    sources = [
        Path(os.path.abspath(image)) if isinstance(image, str | os.PathLike) else image  # noqa: PTH100
        for image in images
    ]
    directories = [source.parent for source in sources if isinstance(source, Path)]
    try:
        root = os.path.commonpath(directories) if directories else ""
    except ValueError as error:
        raise InputError("The images must all be on one drive.") from error
    names = [
        source.relative_to(root).as_posix() if isinstance(source, Path) else f"{index:04d}"
        for index, source in enumerate(sources)
    ]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{escape_unprintable(name)} is in the list {count} times. Give each image once.")
    return _create_inputs(names, sources)


def _create_inputs(names: list[str], sources: Iterable[ImageInput]) -> list[InputImage]:
    return [InputImage(*fields) for fields in zip(names, assign_mask_names(names), sources, strict=True)]
