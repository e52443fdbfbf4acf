"""Pairing masks with images, by name or by position."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable, format_count
from coseg.io.directories import list_directory, strip_image_suffix
from coseg.io.masks import MaskSource

Masks = MaskSource | Sequence[MaskSource]
"""A directory of masks, one mask, or a list of masks."""

type _NameKey = Callable[[str], str]


def _fold_stem(name: str) -> str:
    return strip_image_suffix(name).casefold()


def _strip_two_suffixes(name: str) -> str:
    return strip_image_suffix(strip_image_suffix(name))


# Each rule is a key of the indexed name and a key of the query. An earlier rule takes precedence.
_IMAGE_RULES = ((str, str), (str, strip_image_suffix), (_fold_stem, _fold_stem))
_MASK_RULES = tuple((key, key) for key in (str, strip_image_suffix, _strip_two_suffixes))


class ImageNameIndex:
    """Finds the image that a mask's name, or a path in another tool's file, refers to.

    `a/b.jpg`, `a/b.jpg.png` and `a/b.png` refer to the image `a/b.jpg`, in that order of precedence. The
    last form ignores letter case. It is enough that one path ends with the other, because tools write paths
    relative to different directories; the longest match wins.

    Args:
        names: The relative paths of the images, with `/` as the separator.
        are_masks: The names are those of masks, so they too may have two suffixes, as in `a/b.jpg.png`.
            Directories and letter case must then be equal.
    """

    def __init__(self, names: Iterable[str], *, are_masks: bool = False) -> None:
        self._are_masks = are_masks
        self._rules: Sequence[tuple[_NameKey, _NameKey]] = _MASK_RULES if are_masks else _IMAGE_RULES
        self._entries: defaultdict[tuple[_NameKey, str], list[tuple[list[str], str]]] = defaultdict(list)
        name_keys = {name_key for name_key, _ in self._rules}
        for name in names:
            for name_key in name_keys:
                parts = self._split_path(name_key(name))
                self._entries[name_key, parts[-1]].append((parts, name))

    def find(self, path: str) -> list[str]:
        """Return the names that match `path` best. There are several if it is ambiguous."""
        names_by_rank = defaultdict(list)
        for rule_index, (name_key, query_key) in enumerate(self._rules):
            query_parts = self._split_path(query_key(path))
            for parts, name in self._entries.get((name_key, query_parts[-1]), ()):
                depth = min(len(query_parts), len(parts))
                if query_parts[-depth:] == parts[-depth:]:
                    names_by_rank[depth, len(parts) == depth, -rule_index].append(name)
        return names_by_rank[max(names_by_rank)] if names_by_rank else []

    def find_unique(self, path: str, description: str) -> str | None:
        """Return the name that matches `path` best, or `None`.

        Raises:
            InputError: `path` is ambiguous. `description` is the subject of the message.
        """
        names = self.find(path)
        if len(names) > 1:
            raise InputError(
                escape_unprintable(f"{description} matches both {names[0]} and {names[1]}. ")
                + "Include the image's subdirectory, or its full name, as in a/b.jpg.png."
            )
        return names[0] if names else None

    def _split_path(self, path: str) -> list[str]:
        path = unicodedata.normalize("NFC", path)
        if self._are_masks:
            return [path]
        return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")] or [""]


class MaskPairing(NamedTuple):
    """The result of `pair_masks_by_name`, in sorted order of the masks' names.

    Attributes:
        mask_paths: The mask file of each image that has one, by image name.
        unmatched_masks: The mask files that match no image.
    """

    mask_paths: dict[str, Path]
    unmatched_masks: list[Path]


def pair_masks_by_name(
    path: Path, image_paths: Mapping[str, Path | None], *, are_masks: bool = False
) -> MaskPairing:
    """Match mask files to images by the rules of `ImageNameIndex`.

    The caller decides whether an unmatched mask, or an image without a mask, is an error.

    Args:
        path: A directory of masks, or one mask file. For a run's output directory, pass its mask directory.
        image_paths: The file of each image by its name; `None` where there is no file to compare.
        are_masks: The images are themselves masks, as in scoring.

    Raises:
        InputError: `path` does not exist or contains no masks, a mask matches two images, an image has two
            masks, or a mask is the same file as its image.
    """
    directory, mask_names = list_mask_files(path)
    index = ImageNameIndex(image_paths, are_masks=are_masks)
    pairing = MaskPairing({}, [])
    for mask_name in mask_names:
        mask_path = directory / mask_name
        image_name = index.find_unique(mask_name, f"The mask {mask_path}")
        if image_name is None:
            pairing.unmatched_masks.append(mask_path)
        elif (first_path := pairing.mask_paths.setdefault(image_name, mask_path)) != mask_path:
            message = f"{image_name} has two masks, {first_path} and {mask_path}. Remove one."
            raise InputError(escape_unprintable(message))
        elif (image_path := image_paths[image_name]) and image_path.samefile(mask_path):
            message = f"The mask {mask_path} is among the images. Keep masks in a separate directory."
            raise InputError(escape_unprintable(message))
    return pairing


def list_mask_files(path: Path) -> tuple[Path, list[str]]:
    """Return a directory and the relative paths of the masks in it. `path` may also be one mask file."""
    if not path.exists():
        raise InputError(f"{escape_unprintable(path)} does not exist.")
    if not path.is_dir():
        return path.parent, [path.name]
    if not (names := list_directory(path).images):
        raise InputError(f"There are no masks in {escape_unprintable(path)}.")
    return path, names


def get_mask_directory(masks: Masks) -> Path | None:
    """Return `masks` if it is a directory, which pairs by name; or `None` if it pairs by position."""
    if not isinstance(masks, str | os.PathLike):
        return None
    if not Path(masks).exists():
        raise InputError(f"{escape_unprintable(masks)} does not exist.")
    return Path(masks) if Path(masks).is_dir() else None


def convert_to_mask_list(masks: Masks) -> list[MaskSource]:
    return [masks] if isinstance(masks, str | os.PathLike | Image.Image | np.ndarray) else list(masks)


def pair_masks_by_position[Item](
    items: Sequence[Item], masks: Masks, noun: str = "image"
) -> list[tuple[Item, MaskSource]]:
    """Pair each item with one of `masks`. Raises `InputError`, calling an item `noun`, if counts differ."""
    mask_list = convert_to_mask_list(masks)
    if len(mask_list) != len(items) or not items:
        raise InputError(
            f"Each {noun} needs a mask, but there are {format_count(len(items), noun)} "
            f"and {format_count(len(mask_list), 'mask')}."
        )
    return list(zip(items, mask_list, strict=True))
