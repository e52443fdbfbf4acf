"""Masks for nerfstudio, and a copy of `transforms.json` that references them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from PIL import Image

from coseg.core.errors import InputError, UnreadableError
from coseg.core.text import escape_unprintable, format_count
from coseg.exporters.images import encode_png, open_source, restore_stored_orientation
from coseg.exporters.selection import ExportItem, ExportSelection
from coseg.exporters.writer import FormatWriter
from coseg.io import decoding
from coseg.io.files import read_json
from coseg.io.pairing import ImageNameIndex

_DOWNSCALE_FACTORS = (2, 4, 8, 16)
_MAX_PATH_LENGTH = 4096
_MAX_SIZE_ERROR_PIXELS = 2
_SPLIT_KEYS = ("train_filenames", "val_filenames", "test_filenames")
_THRESHOLD_TABLE = [0] * 128 + [255] * 128


class NerfstudioWriter(FormatWriter):
    """Names are flat, because nerfstudio looks up a downscaled mask in `masks_2` by its base name."""

    options = ("transforms",)
    defaults_to_first_class = True

    def __post_init__(self) -> None:
        self._scene: dict[str, Any] = {}
        self._image_names: dict[str, str] = {}
        """The project's image name by a frame's `file_path`."""
        self._frame_paths: dict[str, Path] = {}
        """The frame's file by the project's image name."""
        self._copy_path: Path | None = None
        if transforms := self.config.transforms:
            self._scene = _read_scene(transforms)
            self._image_names, self._frame_paths = _match_frames(transforms, self._scene, self.selection)
        else:
            self.notes.append(
                "No transforms.json of these images was found, and ns-train uses only the masks that it "
                "references. Export again with --transforms FILE."
            )

    def write_item(self, item: ExportItem) -> None:
        oriented_mask = item.render_binary_mask()
        with open_source(item.image) as (source, _):
            mask = restore_stored_orientation(oriented_mask, source)
        sizes = {"masks": mask.size}
        for directory, path in self._iter_scaled_images(item):
            if path.is_file():
                sizes[directory] = _read_scaled_size(path, mask.size)
        for directory, size in sizes.items():
            resized = (
                mask if size == mask.size else mask.resize(size, Image.Resampling.BOX).point(_THRESHOLD_TABLE)
            )
            self.destination.write_file(f"{directory}/{item.flat_stem}.png", encode_png(resized))

    def write_dataset(self, results: Iterator[tuple[ExportItem, None]]) -> None:
        mask_paths = {item.image.name: f"masks/{item.flat_stem}.png" for item, _ in results}
        if not ((source := self.config.transforms) and mask_paths):
            return
        frames, dropped_paths = [], []
        for frame in self._scene["frames"]:
            if mask_path := mask_paths.get(self._image_names.get(frame["file_path"], "")):
                frames.append(self._rebase_paths(frame, source) | {"mask_path": mask_path})
            else:
                dropped_paths.append(frame["file_path"])
        if not frames:
            raise InputError(f"No frame of {escape_unprintable(source)} is among the exported images.")
        scene: dict[str, Any] = self._rebase_paths(self._scene, source) | {"frames": frames}
        for key in scene.keys() & _SPLIT_KEYS:
            scene[key] = [self._rebase_path(path, source) for path in scene[key] if path not in dropped_paths]
        is_in_place = is_scene_directory(self.destination.path, source)
        name = f"{source.stem}_masked.json" if is_in_place else source.name
        self.destination.write_file(name, json.dumps(scene, indent=2).encode())
        self._copy_path = self.destination.path / name
        if dropped_paths:
            self.notes.append(
                f"{escape_unprintable(name)} omits {format_count(len(dropped_paths), 'frame')} without a "
                f"mask, because nerfstudio requires a mask for every frame: {', '.join(dropped_paths)}."
            )
        if is_in_place:
            self.notes.append(
                f"{escape_unprintable(source.name)} is unchanged and does not reference these masks. "
                f"Pass {escape_unprintable(name)} to ns-train, not the directory."
            )

    def get_next_command(self) -> tuple[str, ...]:
        return ("ns-train", "nerfacto", "--data", str(self._copy_path)) if self._copy_path else ()

    def _iter_scaled_images(self, item: ExportItem) -> Iterator[tuple[str, Path]]:
        """Yield each mask directory with the path at which nerfstudio expects the corresponding image."""
        assert item.image.path
        path = self._frame_paths.get(item.image.name, item.image.path)
        scene_directory = (self.config.transforms or path.parents[item.image.name.count("/")]).parent
        if path != item.image.path:
            yield "masks", path
        for factor in _DOWNSCALE_FACTORS:
            yield f"masks_{factor}", scene_directory / f"images_{factor}" / path.name

    def _rebase_paths(self, entry: dict[str, Any], transforms: Path) -> dict[str, Any]:
        keys = (key for key, value in entry.items() if key.endswith("_path") and _is_path(value))
        return entry | {key: self._rebase_path(entry[key], transforms) for key in keys}

    def _rebase_path(self, path: str, transforms: Path) -> str:
        """Make a `path` from `transforms` relative to the destination, unless it is on another drive."""
        if is_scene_directory(self.destination.path, transforms) and not Path(path).is_absolute():
            return path
        target = transforms.parent.resolve() / PureWindowsPath(path).as_posix()
        base = self.destination.path.resolve()
        return Path(os.path.relpath(target, base) if target.drive == base.drive else target).as_posix()


def is_scene_directory(directory: Path, transforms: Path | None) -> bool:
    """Whether `directory` is the scene's root, where nerfstudio expects masks beside the images."""
    return (
        directory.resolve() == transforms.parent.resolve() if transforms else (directory / "images").is_dir()
    )


def find_transforms(selection: ExportSelection, destination: Path) -> Path | None:
    """Return the `transforms.json` of the selection's images: in `destination`, or beside their directory."""
    # If `destination` is not a scene, the file in it is an earlier export's.
    directories = [destination] if is_scene_directory(destination, None) else []
    if selection.image_directory:
        directories.append(selection.image_directory.parent)
    for path in (directory / "transforms.json" for directory in directories):
        with suppress(InputError):  # The file is missing, or belongs to another scene.
            _match_frames(path, _read_scene(path), selection)
            return path
    return None


def _match_frames(
    transforms: Path, scene: dict[str, Any], selection: ExportSelection
) -> tuple[dict[str, str], dict[str, Path]]:
    """Return the image name of each matching frame's `file_path`, and the frame's file of each such name."""
    keys = [frame["file_path"] for frame in scene["frames"]]
    paths = {key: transforms.parent / PureWindowsPath(key).as_posix() for key in keys}
    names_by_path = {image.path.resolve(): image.name for image in selection.project_images if image.path}
    names = {key: name for key, path in paths.items() if (name := names_by_path.get(path.resolve()))}
    if not names:  # The run was on copies of the frames.
        index = ImageNameIndex(image.name for image in selection.project_images)
        names = {key: matches[0] for key in paths if len(matches := index.find(key)) == 1}
    if not names:
        raise InputError(
            f"No frame of {escape_unprintable(transforms)}, such as {keys[0]}, is an image of this project. "
            "Run coseg on the image directory that it references."
        )
    paths_by_name: dict[str, Path] = {}
    for key, name in names.items():
        if paths_by_name.setdefault(name, paths[key]) != paths[key]:
            raise InputError(escape_unprintable(f"Several frames of {transforms} match the image {name}."))
    return names, paths_by_name


def _read_scene(transforms: Path) -> dict[str, Any]:
    scene = read_json(transforms)
    frames = scene.get("frames") if isinstance(scene, dict) else None
    if not (frames and isinstance(frames, list)):
        raise UnreadableError(transforms, "it has no list of frames")
    if not all(isinstance(frame, dict) and _is_path(frame.get("file_path")) for frame in frames):
        raise UnreadableError(transforms, "a frame has no file_path")
    for key in scene.keys() & _SPLIT_KEYS:
        if not (isinstance(scene[key], list) and all(map(_is_path, scene[key]))):
            raise UnreadableError(transforms, f"{key} must be a list of paths")
    return dict(scene)


def _is_path(value: object) -> bool:
    """Whether `value` is a plausible path, which is also safe to print."""
    return (
        isinstance(value, str) and 0 < len(value) <= _MAX_PATH_LENGTH and escape_unprintable(value) == value
    )


def _read_scaled_size(path: Path, source_size: tuple[int, int]) -> tuple[int, int]:
    """Return the stored size of the image at `path`, which must have the aspect ratio of `source_size`."""
    with decoding.open_image_file(path) as image:
        width, height = image.size
    if abs(width * source_size[1] - height * source_size[0]) > _MAX_SIZE_ERROR_PIXELS * max(source_size):
        raise UnreadableError(path, f"{escape_unprintable(path)} does not have the image's aspect ratio")
    return width, height
