"""A scene grammar: part-of relations between classes, and the spatial relations that they may have."""

import difflib
import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any

import numpy as np

from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable
from coseg.core.types import Array, FloatArray
from coseg.io.files import MAX_TEXT_BYTES

_LAYERS = ("foreground", "background")
_RELATIONS = ("on", "above", "beside")
_SECTIONS = ("parts", *_RELATIONS, "height", "room")
_SURFACES = ("floor", "ceiling")
_MAX_HEIGHT_METERS = 10
_MAX_DOTS = 2000
"""The memory that `tomllib` needs is quadratic in the number of dots in a key."""


def read_indoor_grammar_text() -> str:
    return files("coseg.scenes").joinpath("indoor.toml").read_text("utf-8")


def normalize_name(name: str) -> str:
    """Make `Table_Legs` equal to `table legs`."""
    return " ".join(re.split(r"[\s_-]+", unicodedata.normalize("NFC", name).strip().casefold()))


@dataclass(frozen=True, eq=False)
class Grammar:
    """All stored names are normalized. A part's qualified name is its whole's name followed by its own."""

    text: str
    layers: Mapping[str, str]
    parts: Mapping[str, Sequence[str]]
    relations: Mapping[str, Mapping[str, Sequence[str]]]
    heights: Mapping[str, float]
    room: Mapping[str, str]

    @classmethod
    def parse(cls, text: str, source: object = "the grammar") -> Grammar:
        """Parse TOML. An empty `text` gives the flat grammar. Raises `InputError`, which names `source`."""
        try:
            if len(text) > MAX_TEXT_BYTES or text.count(".") > _MAX_DOTS:
                raise InputError(f"it has over {MAX_TEXT_BYTES:,} characters, or over {_MAX_DOTS:,} dots")
            return cls._from_document(text, tomllib.loads(text))
        except (ValueError, RecursionError) as error:
            raise InputError(escape_unprintable(f"Cannot use {source}: {error}.")) from error

    @classmethod
    def _from_document(cls, text: str, document: dict[str, Any]) -> Grammar:
        for key in document:
            _validate_name(key, (*_LAYERS, *_SECTIONS), "the top level")
        sections = {name: _read_section(document, name) for name in _SECTIONS}
        layers: dict[str, str] = {}
        for layer in _LAYERS:
            for name in _read_names(document.get(layer, []), layer):
                if layers.setdefault(name, layer) != layer:
                    raise InputError(f"{name!r} is in both foreground and background")
        parts = {whole: _read_names(value, f"parts.{whole}") for whole, value in sections["parts"].items()}
        declared = list(layers)
        for whole, part_names in parts.items():
            _validate_name(whole, layers, "[parts]")
            for part in part_names:
                if part in layers:
                    raise InputError(f"parts.{whole} lists {part!r}, which is already in {layers[part]}")
                declared += [part, f"{whole} {part}"]
        for section in (*_RELATIONS, "height"):
            for name in sections[section]:
                _validate_name(name, declared, f"[{section}]")
        relations = {
            relation: {
                name: _read_names(value, f"{relation}.{name}", declared)
                for name, value in sections[relation].items()
            }
            for relation in _RELATIONS
        }
        for name, height in sections["height"].items():
            if type(height) not in (int, float) or not 0 <= height <= _MAX_HEIGHT_METERS:
                raise InputError(
                    f"height.{name} must be a number of meters from 0 to {_MAX_HEIGHT_METERS}, not {height!r}"
                )
        room = {surface: surface for surface in _SURFACES}
        for surface, name in sections["room"].items():
            _validate_name(surface, _SURFACES, "[room]")
            room[surface] = normalize_name(str(name))
            _validate_name(room[surface], layers, f"room.{surface}")
        return cls(text, layers, parts, relations, sections["height"], room)

    def get_wholes(self, label: str) -> list[str]:
        """Return the wholes that `label` is a part of. An unqualified `legs` can have several."""
        return list(self._wholes_by_part.get(normalize_name(label), ()))

    @cached_property
    def _wholes_by_part(self) -> Mapping[str, Mapping[str, None]]:
        wholes = defaultdict[str, dict[str, None]](dict)  # Each value is an ordered set.
        for whole, parts in self.parts.items():
            for part in parts:
                wholes[part][whole] = wholes[f"{whole} {part}"][whole] = None
        return wholes

    def get_aliases(self, label: str) -> list[str]:
        """Return every name whose rules apply to `label`, the most specific first."""
        name, wholes = normalize_name(label), self.get_wholes(label)
        pairs = [(whole, name if name in self.parts[whole] else name[len(whole) + 1 :]) for whole in wholes]
        return [name, *(alias for whole, part in pairs for alias in (f"{whole} {part}", part)), *wholes]

    def get_layer(self, label: str) -> str | None:
        return next((self.layers[name] for name in self.get_aliases(label) if name in self.layers), None)

    def get_height(self, label: str) -> float | None:
        return next((self.heights[name] for name in self.get_aliases(label) if name in self.heights), None)

    def is_surface(self, label: str, surface: str) -> bool:
        """Whether `label` is `surface` (`floor` or `ceiling`), or a part of it."""
        return self.room[surface] in self.get_aliases(label)

    def is_wall_or_ceiling(self, label: str) -> bool:
        return self.get_layer(label) == "background" and not self.is_surface(label, "floor")

    def allows_relation(self, label: str, relation: str, target: str) -> bool:
        return not self._get_targets(label, relation).isdisjoint(self.get_aliases(target))

    def _get_targets(self, label: str, relation: str) -> set[str]:
        return {
            target for name in self.get_aliases(label) for target in self.relations[relation].get(name, ())
        }

    def build_compatibility_table(self, labels: Sequence[str]) -> FloatArray:
        """Score each class above, beside and below each other class, with shape (3, classes, classes)."""
        aliases = [set(self.get_aliases(label)) for label in labels]
        on, above, beside = (
            _find_intersections([self._get_targets(label, relation) for label in labels], aliases)
            for relation in _RELATIONS
        )
        objects = [{normalize_name(label), *self.get_wholes(label)} for label in labels]
        hangs_on = on & np.array([self.is_wall_or_ceiling(label) for label in labels])
        any_direction = _find_intersections(objects, objects) | hangs_on | hangs_on.T | beside | beside.T
        over = above | (on & ~hangs_on)
        above_scores = (over | any_direction).astype(np.float32) - (over.T & ~over)
        table: FloatArray = np.stack([above_scores, any_direction | on | on.T, above_scores.T]).astype(
            np.float32
        )
        return table * bool(self.layers)


def _find_intersections(row_sets: Sequence[set[str]], column_sets: Sequence[set[str]]) -> Array:
    return np.array([[not row.isdisjoint(column) for column in column_sets] for row in row_sets])


def _read_section(document: dict[str, Any], section: str) -> dict[str, Any]:
    table = document.get(section, {})
    if not isinstance(table, dict):
        raise InputError(f"{section} must be a table, under a line [{section}]")
    entries: dict[str, Any] = {}
    for key, value in table.items():
        if (name := normalize_name(key)) in entries:
            raise InputError(f"[{section}] has {name!r} twice")
        entries[name] = value
    return entries


def _read_names(value: object, location: str, declared: Sequence[str] | None = None) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(name, str) and name.strip() for name in value):
        raise InputError(f'{location} must be a list of names, such as ["table", "chair"], not {value!r}')
    names = [normalize_name(name) for name in value]
    if declared is not None:
        for name in names:
            _validate_name(name, declared, location)
    return names


def _validate_name(name: str, allowed: Collection[str], location: str) -> None:
    if name not in allowed:
        matches = difflib.get_close_matches(name, allowed, 1)
        choices = ", ".join(dict.fromkeys(allowed)) or "a name from foreground or background"
        remedy = f"perhaps {matches[0]!r} was meant" if matches else f"it takes {choices}"
        raise InputError(f"{location} has the unknown name {name!r}; {remedy}")
