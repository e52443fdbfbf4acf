"""Reading the class list, the grammar and the masks that a scene model is trained on."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coseg.core.constants import MAX_CLASSES, UNLABELED
from coseg.core.errors import InputError
from coseg.core.rle import RunLengthMap
from coseg.core.text import MAX_CLASS_NAME_LENGTH, escape_unprintable, format_count, is_valid_class_name
from coseg.io.files import PathInput, read_text
from coseg.io.images import ImageInput, Photo, fit_size
from coseg.io.masks import COLOR_ID_OFFSET, PALETTE, MaskSource, read_id_map, read_mask
from coseg.scenes.grammar import Grammar, normalize_name, read_indoor_grammar_text
from coseg.scenes.superpixels import WORKING_SIDE

_NAME_WITH_COLOR_PATTERN = re.compile(r"(.*?)[\s,;]+#([0-9a-fA-F]{6})")
_NUMBERED_LINE_PATTERN = re.compile(r"\d+\s*[\s,;:.)=]\s*\D.*")
_UNLABELED_NAMES = ("unlabelled", "unlabeled", "void", "ignore")
_WHITE = 0xFFFFFF


class ClassList(NamedTuple):
    names: tuple[str, ...]
    color_ids: Mapping[int, int]
    """Maps the value that `read_mask` gives a color to its class id."""


def read_classes(classes: PathInput | Sequence[str]) -> ClassList:
    """Read one name per line, for ids from 1. A line may end in a color, as in `table #8b4513`."""
    source = "classes"
    if isinstance(classes, str | os.PathLike):
        source, classes = escape_unprintable(classes), read_text(Path(classes)).rstrip().splitlines()
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{source} has {format_count(len(classes), 'name')}. Give 2 to {MAX_CLASSES}, one per line."
        )
    lines = [" ".join(unicodedata.normalize("NFC", line).replace("\ufeff", "").split()) for line in classes]
    for class_id, line in enumerate(lines, 1):
        if line and not is_valid_class_name(line):
            raise InputError(
                f"Line {class_id} of {source} must be a name of at most {MAX_CLASS_NAME_LENGTH} "
                "printable characters."
            )
    if all(_NUMBERED_LINE_PATTERN.fullmatch(line) for line in lines):
        raise InputError(f"{source} numbers its lines. Give only the names: line 1 is class 1.")
    if normalize_name(lines[0]).strip() in _UNLABELED_NAMES or lines[0] == "_background_":
        raise InputError(f"{source} begins with {lines[0]!r}. Omit id 0: line 1 is class 1.")
    names: list[str] = []
    color_ids: dict[int, int] = {}
    for class_id, line in enumerate(lines, 1):
        match, location = _NAME_WITH_COLOR_PATTERN.fullmatch(line), f"Line {class_id} of {source}"
        name = match[1] if match else line
        if not name or name.startswith("#"):
            raise InputError(f"{location} has no name. Remove it, or name class {class_id} there.")
        if normalize_name(name) in map(normalize_name, names):
            raise InputError(f"{location} repeats {name!r}. Give each class a distinct name.")
        if match and color_ids.setdefault(COLOR_ID_OFFSET + int(match[2], 16), class_id) != class_id:
            raise InputError(f"{location} repeats the color #{match[2]}.")
        if match and not int(match[2], 16):
            raise InputError(f"{location} gives a class the color black, which means unlabeled.")
        names.append(name)
    palette_ids = {
        COLOR_ID_OFFSET + int.from_bytes(PALETTE[class_id].tobytes()): class_id
        for class_id in range(1, len(names) + 1)
    }
    return ClassList(tuple(names), {COLOR_ID_OFFSET + _WHITE: 0} | (color_ids or palette_ids))


def read_grammar(path: PathInput | None, names: Sequence[str]) -> Grammar:
    """`path` is a TOML file, `indoor` for the built-in grammar, or `None` for the flat grammar."""
    if path is None:
        return Grammar.parse("")
    is_built_in = os.fspath(path) == "indoor" and not Path(path).is_file()
    grammar = Grammar.parse(read_indoor_grammar_text() if is_built_in else read_text(Path(path)), path)
    if not any(map(grammar.get_layer, names)):
        raise InputError(
            f"The grammar {escape_unprintable(path)} has none of the classes, such as {names[0]!r}. "
            "List them under foreground or background."
        )
    return grammar


def read_training_mask(
    image: ImageInput, image_name: str, source: MaskSource, classes: ClassList
) -> RunLengthMap:
    """Return the class ids of `source` at working size, with 0 for unlabeled pixels."""
    name = escape_unprintable(
        source if isinstance(source, str | os.PathLike) else f"The mask of {image_name}"
    )
    size, mask = Photo(image).size, RunLengthMap.from_array(read_mask(source))
    if mask.size != size:
        raise InputError(
            f"{name} is {mask.size[0]} x {mask.size[1]} pixels, "
            f"but {escape_unprintable(image_name)} is {size[0]} x {size[1]}."
        )
    values, class_ids = mask.list_ids(), {UNLABELED: 0, **classes.color_ids}
    if values[-1] == 1 and _contains_white(source):
        class_ids[1] = 0  # `read_mask` reads the white of a binary mask as class 1.
    for value in values:
        if value >= COLOR_ID_OFFSET and value not in class_ids:
            color = f"#{value - COLOR_ID_OFFSET:06x}"
            raise InputError(
                f"{name} contains the color {color}, which belongs to no class. "
                f"Put it after its class's name in the class file, as in: {classes.names[0]} {color}"
            )
        if value not in class_ids and value > len(classes.names):
            raise InputError(
                f"{name} contains the id {value}, but there are only {len(classes.names)} classes."
            )
    return RunLengthMap.from_array(mask.remap(class_ids).resize(fit_size(size, WORKING_SIDE)))


def _contains_white(source: MaskSource) -> bool:
    values = read_id_map(Path(source)) if isinstance(source, str | os.PathLike) else np.asarray(source)
    return bool(np.atleast_3d(values)[..., 0].max() >= UNLABELED)
