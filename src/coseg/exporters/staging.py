"""A hidden directory in which one export at a time writes its files."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from coseg.core.atomic import create_partial_path, list_partial_files
from coseg.core.errors import BusyError
from coseg.core.text import escape_unprintable

_LOCK_NAME = "lock"
_TIE_TIMEOUT_SECONDS = 0.5


@contextmanager
def create_staging_directory(anchor: Path, destination: Path) -> Iterator[Path]:
    """Create a locked directory beside `anchor`, and delete those that killed exports left there.

    Each export locks its own directory and then probes the others, so at least one of two concurrent exports
    detects the other. A shared lock file could not be deleted afterward without a race.

    Raises:
        BusyError: Another export to `destination` is running.
    """
    directory = create_partial_path(anchor)
    directory.mkdir(parents=True)
    busy_error = BusyError(
        f"Another export to {escape_unprintable(destination)} is running. "
        "Wait for it, or choose another destination."
    )
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, directory, ignore_errors=True)
        try:
            stack.enter_context(_acquire_lock(directory, timeout=0))
        except sqlite3.OperationalError as error:
            # Another export can delete the directory as stale just before it is locked.
            if list_partial_files(anchor) in ([], [directory]):
                raise OSError(f"Cannot lock {escape_unprintable(destination)}: {error}.") from error
            raise busy_error from error
        for other_directory in set(list_partial_files(anchor)) - {directory}:
            # If two exports detect each other, the one with the lower name waits for the other to abort.
            if _is_locked(other_directory, _TIE_TIMEOUT_SECONDS if directory < other_directory else 0):
                raise busy_error
            shutil.rmtree(other_directory, ignore_errors=True)
        # An export that probed this directory before it was locked may have deleted it, and then finished.
        if not (directory / _LOCK_NAME).exists():
            raise busy_error
        yield directory


@contextmanager
def _acquire_lock(directory: Path, timeout: float) -> Iterator[None]:
    """SQLite's lock holds between threads and processes on every system, and ends with its process."""
    with closing(sqlite3.connect(directory / _LOCK_NAME, timeout=timeout)) as connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN IMMEDIATE")
        yield


def _is_locked(directory: Path, timeout: float) -> bool:
    try:
        with _acquire_lock(directory, timeout):
            return False
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
