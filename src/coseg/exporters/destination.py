"""Export destinations. A complete export replaces the earlier one, and no other file is modified."""

import filecmp
import itertools
import os
import uuid
import zlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

from coseg.core.atomic import PARTIAL_SUFFIX, replace_file
from coseg.core.constants import EXPORT_MANIFEST_NAME
from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable
from coseg.exporters.manifest import ExportManifest, create_modified_error
from coseg.exporters.staging import create_staging_directory
from coseg.storage.layout import FILE_MANAGER_FILES

_SHARED_MANIFEST_NAME = ".coseg-added.json"
"""Used in a directory with other files. `EXPORT_MANIFEST_NAME` would make a run skip its images."""
_STAGING_NAME = "export"


class Destination:
    """Any thread writes files to a staging directory, and `commit` moves them to their final paths.

    Entering the context locks the destination, and verifies the earlier export against its manifest.
    """

    is_file = False

    def __init__(
        self, path: Path, staging_anchor: Path, manifest: ExportManifest, inputs: Sequence[Path]
    ) -> None:
        self.path, self._staging_anchor, self._manifest, self._inputs = path, staging_anchor, manifest, inputs
        self._checksums: dict[str, int] = {}
        self._staged_paths: dict[str, Path] = {}

    @property
    def has_earlier_export(self) -> bool:
        return bool(self._earlier_checksums)

    def write_file(self, name: str, content: bytes | Iterable[bytes]) -> None:
        self._staged_paths[name] = staged = self._staging_directory / uuid.uuid4().hex
        checksum = 0
        with staged.open("wb") as file:
            for chunk in [content] if isinstance(content, bytes) else content:
                file.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
        self._checksums[name] = checksum

    def commit(self) -> list[str]:
        """Replace the earlier export with the staged files, and return notes for the user."""
        raise NotImplementedError

    def __enter__(self) -> Destination:
        with ExitStack() as stack:
            missing_directories = [parent for parent in self._staging_anchor.parents if not parent.exists()]
            stack.callback(_remove_empty_directories, missing_directories)
            self._staging_directory = stack.enter_context(
                create_staging_directory(self._staging_anchor, self.path)
            )
            self._earlier_checksums = self._manifest.verify_files()
            earlier_paths = [self._manifest.path.parent / name for name in self._earlier_checksums]
            self._stat_signatures = {path: _get_stat_signature(path) for path in earlier_paths}
            self._check_not_inputs(earlier_paths)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _check_unmodified(self) -> None:
        """Detect edits that were saved to the earlier export while the new one was being written."""
        for path, signature in self._stat_signatures.items():
            if _get_stat_signature(path) not in (signature, None):
                raise create_modified_error(path)

    def _check_not_inputs(self, replaced_paths: Iterable[Path]) -> None:
        file_ids = {_get_file_id(path) for path in replaced_paths} - {None}
        for path in self._inputs if file_ids else ():
            if _get_file_id(path) in file_ids:
                raise InputError(
                    f"{escape_unprintable(path)} is one of the project's inputs. Choose another destination."
                )


class FileDestination(Destination):
    """A single file, with its manifest beside it.

    A file that starts with `signature` but has no manifest may hold edits, so it is kept as a backup.
    """

    is_file = True

    def __init__(self, path: Path, inputs: Sequence[Path], signature: bytes) -> None:
        # Use a checksum of the name, which may already have the maximum length.
        manifest = ExportManifest(
            path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}{EXPORT_MANIFEST_NAME}")
        )
        super().__init__(path, path, manifest, inputs)
        self._check_not_inputs([path])
        if os.path.lexists(path) and not manifest.path.exists():
            with path.open("rb") as file:
                if file.read(len(signature)) != signature:
                    raise InputError(
                        f"coseg did not export {escape_unprintable(path)}. Delete it, or choose another name."
                    )

    @property
    def has_earlier_export(self) -> bool:
        return os.path.lexists(self.path)

    def commit(self) -> list[str]:
        self._check_unmodified()
        (staged,), (checksum,) = self._staged_paths.values(), self._checksums.values()
        notes = []
        if (
            not self._earlier_checksums
            and self.path.exists()
            and not filecmp.cmp(staged, self.path, shallow=False)
        ):
            candidates = (Path(f"{self.path}.{number}.bak") for number in itertools.count(1))
            backup_path = next(path for path in candidates if not os.path.lexists(path))
            replace_file(self.path, backup_path)
            notes.append(
                f"The earlier {escape_unprintable(self.path.name)} had no manifest and may contain edits. "
                f"It was renamed to {escape_unprintable(backup_path.name)}."
            )
        self._manifest.write(self._earlier_checksums, {self.path.name: checksum})
        replace_file(staged, self.path)
        self._manifest.write({self.path.name: checksum})
        return notes


class DirectoryDestination(Destination):
    """A directory that holds its manifest.

    Unless `allow_other_files` is set, it must be new, empty or an earlier export.
    """

    def __init__(self, path: Path, inputs: Sequence[Path], allow_other_files: bool) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{escape_unprintable(path)} is a file. This format needs a directory.")
        manifest_path = path / EXPORT_MANIFEST_NAME
        if not manifest_path.exists():
            if allow_other_files:
                manifest_path = path / _SHARED_MANIFEST_NAME
            elif any(not _is_ignorable(entry.name) for entry in path.glob("*")):
                raise InputError(
                    f"{escape_unprintable(path)} is not empty, and is not an earlier export. "
                    "Choose a new or empty directory."
                )
        super().__init__(path, path / _STAGING_NAME, ExportManifest(manifest_path), inputs)

    def commit(self) -> list[str]:
        self._check_unmodified()
        replaceable_ids = {None, *(_get_file_id(self.path / name) for name in self._earlier_checksums)}
        for name in self._staged_paths:
            if _get_file_id(self.path / name, follow_symlinks=False) not in replaceable_ids:
                raise _create_collision_error(self.path / name)
        for directory in (self.path / parent for parent in _list_parent_directories(self._staged_paths)):
            if directory.is_symlink() or (
                directory.is_file() and _get_file_id(directory) not in replaceable_ids
            ):
                raise _create_collision_error(directory)
        with ExitStack() as rollback:
            self._swap_files(rollback)
            rollback.pop_all()
        self._manifest.write(self._checksums)
        return []

    def _swap_files(self, rollback: ExitStack) -> None:
        """Move the earlier files out and the staged ones in, pushing each step's inverse onto `rollback`."""
        if self._manifest.path.exists():
            rollback.callback(self._manifest.write, self._earlier_checksums)
        else:
            rollback.callback(self._manifest.path.unlink, missing_ok=True)
        self._manifest.write(self._earlier_checksums, self._checksums)
        for name in self._earlier_checksums:
            _move_file(
                self.path / name, self._staging_directory / uuid.uuid4().hex, rollback, missing_ok=True
            )
        for directory in reversed(_list_parent_directories(self._earlier_checksums)):
            rollback.callback((self.path / directory).mkdir, parents=True, exist_ok=True)
            _remove_empty_directories([self.path / directory])
        for directory in _list_parent_directories(self._staged_paths):
            rollback.callback(_remove_empty_directories, [self.path / directory])
            (self.path / directory).mkdir(exist_ok=True)
        for name, staged in self._staged_paths.items():
            _move_file(staged, self.path / name, rollback)


def _move_file(source: Path, target: Path, rollback: ExitStack, missing_ok: bool = False) -> None:
    # The inverse comes first, because Ctrl-C can arrive just after the rename.
    rollback.callback(lambda: replace_file(target, source) if os.path.lexists(target) else None)
    try:
        replace_file(source, target)
    except FileNotFoundError:
        if not missing_ok:
            raise


def _list_parent_directories(names: Iterable[str]) -> list[PurePosixPath]:
    """Return all ancestors of the relative paths `names`, each before its subdirectories."""
    parents = map(PurePosixPath, {name.rpartition("/")[0] for name in names} - {""})
    return sorted({ancestor for parent in parents for ancestor in (parent, *parent.parents[:-1])})


def _get_file_id(path: Path, follow_symlinks: bool = True) -> tuple[int, int] | None:
    """Return the device and inode, which also identify a file through links and differences in case."""
    try:
        status = path.stat(follow_symlinks=follow_symlinks)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _get_stat_signature(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_ignorable(name: str) -> bool:
    return name in FILE_MANAGER_FILES or name.endswith((PARTIAL_SUFFIX, EXPORT_MANIFEST_NAME))


def _create_collision_error(path: Path) -> InputError:
    return InputError(
        f"{escape_unprintable(path)} already exists, and coseg did not export it. "
        "Move it, or choose another destination."
    )


def _remove_empty_directories(directories: Iterable[Path]) -> None:
    with suppress(OSError):
        for directory in directories:
            directory.rmdir()
