"""The message that the page shows for a failed request or job."""

from coseg.core.errors import CosegError, is_out_of_memory
from coseg.core.text import escape_unprintable

EXPECTED_ERRORS = (CosegError, OSError, MemoryError)
"""Errors that the user can remedy. They are not logged with a traceback."""


def format_error(error: Exception) -> str:
    if is_out_of_memory(error):
        return "Out of memory. Saved edits are safe. Close other programs, and try again."
    return escape_unprintable(error) or type(error).__name__
