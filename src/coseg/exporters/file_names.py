"""Unique image and class names that are valid as lines of a text file."""

import re
import unicodedata
from collections.abc import Sequence

# Readers split such files into lines, strip whitespace, and treat a leading # as a comment.
_UNSAFE_CHARACTERS = re.compile("^[#\\s]|\\s$|[\\\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_MAX_STEM_BYTES = 230


def create_unique_stems(stems: Sequence[str], flat: bool = False) -> list[str]:
    """With `flat`, `a/b` becomes `a__b`, for readers that do not search subdirectories."""
    if flat:
        return deduplicate_names(
            stems, [_truncate_stem(sanitize_name(stem.replace("/", "__"))) for stem in stems]
        )
    return deduplicate_names(stems, [sanitize_name(stem) for stem in stems])


def sanitize_name(name: str) -> str:
    return _UNSAFE_CHARACTERS.sub("_", name)


def deduplicate_names(originals: Sequence[str], sanitized: Sequence[str]) -> list[str]:
    """Append `~2`, `~3` and so on to colliding `sanitized` names. Unchanged names take precedence."""
    names, used_keys = list(sanitized), set()
    for index in sorted(range(len(names)), key=lambda index: sanitized[index] != originals[index]):
        counter = 1
        while (key := unicodedata.normalize("NFC", names[index]).casefold()) in used_keys:
            counter += 1
            names[index] = f"{sanitized[index]}~{counter}"
        used_keys.add(key)
    return names


def _truncate_stem(stem: str) -> str:
    encoded = stem.encode()
    if len(encoded) <= _MAX_STEM_BYTES:
        return stem
    return encoded[-_MAX_STEM_BYTES:].decode(errors="ignore").lstrip(".")
