"""Queries and transactions on one SQLite connection."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

JSON_ITEMS = "(SELECT value FROM json_each(?))"
"""A subquery over one parameter from `encode_list`. It avoids SQLite's limit on the parameter count."""


class Connection:
    """A connection for one thread. Any number may be open, in any number of processes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @property
    def change_count(self) -> int:
        return self._connection.total_changes

    def execute(self, sql: str, *values: object) -> list[Any]:
        """Run one statement and return its rows."""
        try:
            return self._connection.execute(sql, list(map(_encode_value, values))).fetchall()
        except UnicodeDecodeError as error:
            raise sqlite3.DatabaseError("its schema cannot be read") from error

    def select_column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.execute(sql, *values)]

    def insert_row(self, table: str, *values: object, on_conflict: str = "REPLACE") -> None:
        placeholders = ", ".join("?" * len(values))
        self.execute(f"INSERT OR {on_conflict} INTO {table} VALUES ({placeholders})", *values)

    def get_last_row_id(self) -> int:
        return int(self.select_column("SELECT last_insert_rowid()")[0])

    @contextmanager
    def begin_transaction(self, *, is_writing: bool) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE" if is_writing else "BEGIN")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.execute("ROLLBACK")


class Repository:
    """The base of the classes that contain all SQL."""

    def __init__(self, connection: Connection) -> None:
        self._sql = connection


@contextmanager
def detect_corruption(subject: str) -> Iterator[None]:
    """Turn a failure to decode the stored `subject` into an error that `open_database` reports."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, zlib.error) as error:
        raise sqlite3.DatabaseError(f"{subject} cannot be read") from error


def encode_list(items: Iterable[object]) -> str:
    return json.dumps(list(items), default=int)


def decode_text(stored: str | bytes) -> str:
    """Reverse the encoding of a file name that is not valid Unicode."""
    return stored.decode(errors="surrogatepass") if isinstance(stored, bytes) else stored


def _encode_value(value: Any) -> Any:
    if isinstance(value, np.generic):  # SQLite would store a NumPy scalar as a blob.
        value = value.item()
    if isinstance(value, str) and not value.isascii():
        with suppress(UnicodeEncodeError):
            value.encode()
            return value
        return value.encode(errors="surrogatepass")  # SQLite's text type cannot hold surrogates.
    return value
