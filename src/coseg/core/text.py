"""Formatting and validation of text that users read."""

import re
from collections.abc import Sequence

MAX_CLASS_NAME_LENGTH = 200
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: object) -> str:
    """Escape control characters and undecodable bytes, so that a file name prints as one line."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], str(text))


def is_valid_class_name(text: str) -> bool:
    return 0 < len(text) <= MAX_CLASS_NAME_LENGTH and not _UNPRINTABLE.search(text)


def format_count(count: int, noun: str) -> str:
    """Return, for example, `1 image`, `1,200 images` or `2 classes`."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def format_truncated_list(names: Sequence[str], max_count: int = 20) -> str:
    """Return, for example, `a, b` or `a, b and 7 more`."""
    return ", ".join(names[:max_count]) + (
        f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    )


def format_default_name(class_id: int) -> str:
    """Return the name of a class that has not been named."""
    return f"class {class_id}"
