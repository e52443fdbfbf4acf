"""The project database, which is the source of truth. schema.sql describes its tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable
from coseg.storage.connection import Connection
from coseg.storage.layout import OutputLayout
from coseg.storage.migrations import FORMAT_VERSION, read_format_version, upgrade_schema
from coseg.storage.repositories.annotations import CorrectionRepository, ExampleRepository
from coseg.storage.repositories.files import FileRepository
from coseg.storage.repositories.groups import ClassRepository, GroupRepository
from coseg.storage.repositories.images import ImageRepository
from coseg.storage.repositories.metadata import MetadataRepository
from coseg.storage.repositories.models import ModelRepository
from coseg.storage.repositories.results import ResultRepository
from coseg.storage.repositories.segmentations import SegmentationRepository
from coseg.storage.repositories.steps import StepRepository

_BUSY_TIMEOUT_SECONDS = 120


class Database:
    """The repositories of one connection, and its transactions."""

    def __init__(self, connection: Connection, layout: OutputLayout | None) -> None:
        self._sql = connection
        self.metadata = MetadataRepository(connection)
        self.segmentations = SegmentationRepository(connection)
        self.images = ImageRepository(connection)
        self.groups = GroupRepository(connection)
        self.classes = ClassRepository(connection)
        self.corrections = CorrectionRepository(connection)
        self.examples = ExampleRepository(connection)
        self.steps = StepRepository(connection)
        self.models = ModelRepository(connection)
        self.files = FileRepository(connection)
        self.results = ResultRepository(connection, layout)

    @property
    def change_count(self) -> int:
        """The number of rows that this connection has written."""
        return self._sql.change_count

    def begin_read(self) -> AbstractContextManager[None]:
        """A transaction whose queries all see one state."""
        return self._sql.begin_transaction(is_writing=False)

    def begin_write(self) -> AbstractContextManager[None]:
        """A transaction that is on disk when the block ends. Other writers wait."""
        return self._sql.begin_transaction(is_writing=True)

    @contextmanager
    def begin_versioned_write(self) -> Iterator[None]:
        """A write transaction that increments the project version if it changes any row."""
        with self.begin_write():
            change_count = self.change_count
            yield
            if self.change_count > change_count:
                self.metadata.set("version", self.metadata.version + 1)

    def verify_integrity(self) -> None:
        """Call once per command: a query through a corrupt index gives a wrong answer, not an error."""
        has_all_results = (
            "SELECT count(*) = (SELECT count(*) FROM photos) FROM results"
            " WHERE NOT instr(CAST(name || mask || coalesce(path, '') AS BLOB), x'00')"
        )
        for sql, expected in ("PRAGMA integrity_check(1)", "ok"), (has_all_results, 1):
            if self._sql.select_column(sql) != [expected]:
                raise sqlite3.DatabaseError("its tables are inconsistent")

    def delete_unreferenced_rows(self) -> None:
        """Delete the predictions of unfinished runs, and then every row that nothing uses."""
        self.models.delete_predictions()
        self.steps.delete_unreferenced()
        self.segmentations.delete_unreferenced()
        self.images.delete_unreferenced_hashes()
        self.models.delete_unreferenced()


@contextmanager
def open_database(layout: OutputLayout | None, *, read_only: bool = False) -> Iterator[Database]:
    """Open the database of `layout`, and create or migrate it if needed. Without `layout` it is in memory.

    An older format is migrated in an in-memory copy if `read_only` is set or the file cannot be written.
    SQLite errors in the block are raised as `InputError`.
    """
    path = layout.database if layout else Path(":memory:")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with ExitStack() as stack:
            sqlite = stack.enter_context(_connect(path))
            # By default a power cut soon after a commit can restore the journal, and so undo the commit.
            Connection(sqlite).execute("PRAGMA synchronous = EXTRA")
            if read_format_version(Connection(sqlite), path) < FORMAT_VERSION:
                if is_copy := layout and (read_only or not layout.is_writable):
                    original, sqlite = sqlite, stack.enter_context(_connect(Path(":memory:")))
                    original.backup(sqlite)
                upgrade_schema(sqlite, path, layout)
                sqlite.execute(f"PRAGMA query_only = {bool(is_copy)}")
            sqlite.execute("PRAGMA foreign_keys = ON")
            yield Database(Connection(sqlite), layout)
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot use {escape_unprintable(path)}: {error}.") from error
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{escape_unprintable(path)} is damaged ({error}). Restore it, or choose a new output directory."
        ) from error


@contextmanager
def open_finished_database(layout: OutputLayout, *, read_only: bool = False) -> Iterator[Database]:
    """Open the database of a directory in which a run has finished, or raise `InputError`."""
    root = escape_unprintable(layout.root)
    if not layout.database.is_file():
        raise InputError(f"{root} is not the output directory of a run: it has no {layout.database.name}.")
    with open_database(layout, read_only=read_only) as database:
        if database.metadata.get("settings") is None:
            raise InputError(f"No run has finished in {root}. Run it again, and it will resume.")
        yield database


def _connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, autocommit=True))
