"""The paths in an output directory, its ownership checks, and its lock."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from coseg.core.errors import BusyError, InputError
from coseg.core.text import escape_unprintable

DATABASE_NAME = "coseg.sqlite"
FILE_MANAGER_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}
_LOCK_NAME = ".lock"


def resolve_mask_directory(path: Path) -> Path:
    """Return the mask directory of `path` if that is a run's output directory, and otherwise `path`."""
    layout = OutputLayout(path)
    return layout.masks if layout.database.exists() else path


def join_relative_path(directory: Path, name: str) -> Path:
    """Return `directory / name`. `name` comes from a database, which may be someone else's."""
    if Path(name).anchor or ".." in Path(name).parts or "\0" in name:
        raise InputError(
            f"The store is damaged: it names a file outside its directory, {escape_unprintable(name)}."
        )
    return directory / name


@dataclass(frozen=True)
class OutputLayout:
    """The paths below the output directory `root`. docs/outputs.md describes their contents."""

    root: Path

    @property
    def database(self) -> Path:
        return self.root / DATABASE_NAME

    @property
    def masks(self) -> Path:
        return self.root / "masks"

    @property
    def instances(self) -> Path:
        return self.root / "instances"

    @property
    def graphs(self) -> Path:
        return self.root / "graphs"

    @property
    def depth(self) -> Path:
        return self.root / "depth"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def backups(self) -> Path:
        """Backups of files that coseg replaced or deleted, but did not write."""
        return self.root / "altered"

    @property
    def history(self) -> Path:
        """The editor's undo steps."""
        return self.root / "history"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def managed_directories(self) -> set[Path]:
        """The resolved directories in which coseg replaces and deletes files."""
        directories = (self.masks, self.instances, self.graphs, self.depth, self.cache, self.history)
        return {directory.resolve() for directory in directories}

    @property
    def is_writable(self) -> bool:
        return os.access(self.database, os.W_OK) and os.access(self.root, os.W_OK)

    @property
    def has_outputs(self) -> bool:
        """Whether the directory holds anything but the database and the lock."""
        ignored = {DATABASE_NAME, f"{DATABASE_NAME}-journal", _LOCK_NAME, *FILE_MANAGER_FILES}
        return any(path.name not in ignored for path in self.root.iterdir())

    def validate_root(self, image_paths: Iterable[Path] = (), annotation_paths: Iterable[Path] = ()) -> None:
        """Raise `InputError` if `root` is not coseg's, or if a run would overwrite its own inputs."""
        if not self.root.exists():
            return
        root = escape_unprintable(self.root)
        if not self.root.is_dir():
            raise InputError(f"{root} is a file. The output must be a directory.")
        if not self.database.exists() and {path.name for path in self.root.iterdir()} - FILE_MANAGER_FILES:
            raise InputError(
                f"{root} is not empty, and coseg did not make it. Choose a new or empty directory."
            )
        managed = self.managed_directories
        for path in map(Path.resolve, annotation_paths):
            if path == self.root.resolve() or not managed.isdisjoint([path, *path.parents]):
                raise InputError(
                    f"The examples in {escape_unprintable(path)} are where this run would write. "
                    "Copy those that you have corrected to a separate directory."
                )
        # Resolve one image per directory, and every symbolic link.
        for path in {path if path.is_symlink() else path.parent: path for path in image_paths}.values():
            if not managed.isdisjoint(path.resolve().parents):
                raise InputError(
                    f"{escape_unprintable(path)} is where this run would write. Choose another output "
                    "directory."
                )

    @contextmanager
    def remove_on_failure(self) -> Iterator[None]:
        """For a first run: if the block fails before it has any results, remove what it created."""
        created_directories = [path for path in (self.root, *self.root.parents) if not path.exists()]
        try:
            yield
        except BusyError:
            raise
        except BaseException:
            with suppress(OSError):
                if not self.has_outputs:
                    for name in (_LOCK_NAME, DATABASE_NAME):
                        (self.root / name).unlink(missing_ok=True)
                    for directory in created_directories:
                        directory.rmdir()
            raise

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other project-wide operations, or raise `BusyError`. Reads and edits can continue.

        The lock is SQLite's, on an empty file. It works between threads and processes on every system, and
        is released when its process is killed.
        """
        with closing(sqlite3.connect(self.root / _LOCK_NAME, timeout=0)) as connection:
            try:
                connection.execute("PRAGMA journal_mode = OFF")
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise BusyError(
                    f"{escape_unprintable(self.root)} is busy: another run, or an editor, is processing "
                    "all its images. Wait for that to finish."
                ) from error
            yield
