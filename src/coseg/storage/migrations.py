"""Creating the schema, and migrating older stores to it."""

import sqlite3
from pathlib import Path

from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable
from coseg.storage.connection import Connection
from coseg.storage.layout import OutputLayout

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"cseg")


def read_format_version(connection: Connection, path: Path) -> int:
    """Return 0 for an empty database. Raises `InputError` for a foreign one or a newer format."""
    if not connection.execute("SELECT 1 FROM sqlite_master LIMIT 1"):
        return 0
    name = escape_unprintable(path)
    if connection.select_column("PRAGMA application_id") != [_APPLICATION_ID]:
        raise InputError(f"coseg did not make {name}. Choose a new or empty directory.")
    version: int = connection.select_column("PRAGMA user_version")[0]
    if version > FORMAT_VERSION:
        raise InputError(f"A newer coseg made {name}. Upgrade, or choose a new output directory.")
    if version < 1:
        raise sqlite3.DatabaseError(f"its format version is {version}")
    return version


def upgrade_schema(sqlite: sqlite3.Connection, path: Path, layout: OutputLayout | None) -> None:
    """Create the schema, or migrate it to `FORMAT_VERSION`, in one transaction."""
    connection, directory = Connection(sqlite), Path(__file__).parent
    script = (directory / "schema.sql").read_text("utf-8")
    with connection.begin_transaction(is_writing=True):
        # Another process may have done it before this transaction began.
        version = read_format_version(connection, path)
        if version == FORMAT_VERSION:
            return
        if version:
            migration = (directory / f"migrate_from_{version}.sql").read_text("utf-8")
            script = migration.replace("\n-- schema.sql\n", script)
        elif layout and layout.has_outputs:
            raise InputError(
                f"{escape_unprintable(path)} is empty, but its directory holds other files, which may be the "
                "last copy of your edits. Restore it from a backup, or choose a new output directory and "
                f"give {escape_unprintable(layout.masks)} as the examples."
            )
        sqlite.executescript(
            f"{script} PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        )
