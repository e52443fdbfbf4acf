"""Listing the image files in a directory tree, and naming their masks."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

_IMAGES = ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp"
_RAW = ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .nef .nrw .orf .pef .raf .raw .rw2 .rwl .sr2 .srw .x3f"
_VIDEO = ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .webm .wmv"
IMAGE_SUFFIXES = frozenset(_IMAGES.split())
_UNSUPPORTED_CAUSES = dict.fromkeys(_RAW.split(), "RAW files are not supported; export it as JPEG or TIFF")
_UNSUPPORTED_CAUSES |= dict.fromkeys(_VIDEO.split(), "video is not supported; save its frames as images")


@dataclass
class DirectoryListing:
    """Relative paths with `/` as the separator, in sorted order.

    Attributes:
        images: The files with an image suffix.
        unsupported: The cause and remedy for each RAW or video file.
        unreadable: The cause for each subdirectory that could not be listed.
    """

    images: list[str] = field(default_factory=list)
    unsupported: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)


def list_directory(root: Path, is_excluded: Callable[[Path], bool] = lambda _: False) -> DirectoryListing:
    """List `root` recursively, skipping hidden names and the subdirectories for which `is_excluded` is true.

    Symbolic links are followed, except those to an ancestor directory.
    """
    listing = DirectoryListing()

    def visit_directory(directory: Path, prefix: str, ancestors: frozenset[Path]) -> None:
        for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
            name, suffix = prefix + entry.name, PurePosixPath(entry.name).suffix.lower()
            if entry.name.startswith("."):
                continue
            try:
                if entry.is_dir():
                    target = Path(entry).resolve()
                    if target not in ancestors and not is_excluded(target):
                        visit_directory(target, name + "/", ancestors | {target})
                elif suffix in IMAGE_SUFFIXES:
                    listing.images.append(name)
                elif suffix in _UNSUPPORTED_CAUSES:
                    listing.unsupported[name] = _UNSUPPORTED_CAUSES[suffix]
            except OSError as error:
                listing.unreadable[name] = error.strerror or str(error)

    visit_directory(root, "", frozenset([root.resolve(), *root.resolve().parents]))
    return listing


def get_parent_name(name: str) -> str:
    """Return `a/b` for `a/b/c.jpg`, and an empty string for `c.jpg`."""
    return name.rpartition("/")[0]


def strip_image_suffix(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in IMAGE_SUFFIXES else name


def assign_mask_names(image_names: Sequence[str]) -> list[str]:
    """Return `a/b.png` for `a/b.jpg`, or `a/b.jpg.png` if the shorter name would collide with another."""
    stems = [strip_image_suffix(name) for name in image_names]
    while True:
        # On macOS and Windows, names that differ only in case or Unicode normalization are one file.
        keys = [unicodedata.normalize("NFC", stem).casefold() for stem in stems]
        key_counts = Counter(keys)
        new_stems = [
            name if key_counts[key] > 1 else stem
            for name, stem, key in zip(image_names, stems, keys, strict=True)
        ]
        if new_stems == stems:
            return [stem + ".png" for stem in stems]
        stems = new_stems
