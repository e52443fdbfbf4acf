"""Result tables: their declaration, their JSON form, and their Markdown form."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

type Value = str | float | None
"""A label, a number, or None where nothing was measured."""
type SerializedTable = dict[str, Any]

DECIMALS = {
    "score": 3, "count": 0, "mean count": 2, "ratio": 1, "%": 2, "ppm": 1,
    "s": 2, "CPU s": 2, "ms": 1, "CPU ms": 1, "MB": 0, "GB": 2,
}  # fmt: skip
"""The units, and the default number of decimals of each. A score lies between 0 and 1."""
_IMPLICIT_UNITS = (None, "score", "count", "mean count", "ratio")


class Column(NamedTuple):
    """One quantity or, without a `unit`, a label. The labels of a row identify it."""

    name: str
    unit: str | None = None
    decimals: int | None = None


class Row(NamedTuple):
    table: Table
    values: tuple[Value, ...]


class Table(NamedTuple):
    """`method` is the caption: what is measured, on which inputs, and how."""

    title: str
    method: str
    columns: tuple[Column, ...]

    def create_row(self, *values: Value) -> Row:
        if len(values) != len(self.columns):
            raise ValueError(
                f"Table {self.title!r} has {len(self.columns)} columns, but the row has {len(values)} values."
            )
        for column, value in zip(self.columns, values, strict=True):
            if value is not None and isinstance(value, str) != (column.unit is None):
                raise TypeError(
                    f"Column {column.name!r} takes {'a number' if column.unit else 'a string'}, not "
                    f"{value!r}."
                )
        return Row(self, values)


def define_table(title: str, method: str, *columns: Column | str) -> Table:
    """Declare a table. A string in `columns` is the name of a label column."""
    return Table(
        title, method, tuple(Column(column) if isinstance(column, str) else column for column in columns)
    )


def define_columns(unit: str, *names: str) -> list[Column]:
    return [Column(name, unit) for name in names]


def _round_value(value: Value, column: Column) -> str | Decimal | None:
    """`Decimal` preserves trailing zeros, so that a page shows exactly the recorded precision."""
    if column.unit is None or value is None or isinstance(value, str):
        return None if value is None else str(value)
    decimals = DECIMALS[column.unit] if column.decimals is None else column.decimals
    return Decimal(f"{float(value):z.{decimals}f}") if math.isfinite(value) else None


def serialize_tables(rows: Iterable[Row]) -> list[SerializedTable]:
    """Group `rows` by table, in order of first appearance, and round their numbers."""
    tables: dict[Table, SerializedTable] = {}
    for table, values in rows:
        columns = [{"name": column.name, "unit": column.unit} for column in table.columns]
        empty_table = {"title": table.title, "method": table.method, "columns": columns, "rows": []}
        tables.setdefault(table, empty_table)["rows"].append(
            list(map(_round_value, values, table.columns, strict=True))
        )
    return list(tables.values())


def join_tables(tables: Sequence[SerializedTable]) -> SerializedTable:
    """Return the outer join of `tables` on their label columns."""
    columns = {(column["name"], column["unit"]): column for table in tables for column in table["columns"]}
    rows: dict[tuple[str, ...], dict[tuple[str, str | None], Value]] = {}
    for table in tables:
        keys = [(column["name"], column["unit"]) for column in table["columns"]]
        for values in table["rows"]:
            cells = dict(zip(keys, values, strict=True))
            labels = tuple(value for (_, unit), value in cells.items() if unit is None)
            rows.setdefault(labels, {}).update(cells)
    return tables[0] | {
        "columns": list(columns.values()),
        "rows": [[cells.get(key) for key in columns] for cells in rows.values()],
    }


def format_table(table: SerializedTable) -> str:
    """Return `table` as Markdown, without the columns that have no values."""
    columns = []
    for column, *values in zip(table["columns"], *table["rows"], strict=True):
        if any(value is not None for value in values):
            name, unit = column["name"], column["unit"]
            cells = ["" if value is None else format(value, "," if unit else "") for value in values]
            columns.append(
                [name if unit in _IMPLICIT_UNITS else f"{name} ({unit})", "--:" if unit else "---", *cells]
            )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
