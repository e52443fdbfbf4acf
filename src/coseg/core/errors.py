"""Errors that the user can correct. The CLI prints them without a traceback."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert

OUT_OF_MEMORY_MESSAGE = (
    "Out of memory. Use fewer workers or smaller images, close other programs, or raise the memory limit "
    "(ulimit -v, or the container's). A run into the same output directory resumes where it stopped."
)
# Native libraries report a failed allocation through generic exception types, so only the text identifies it.
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"std::bad_alloc|bad allocation|out of memory|insufficient memory|cannot allocate memory"
    r"|failed to allocate|memory allocation error"
    r"|PyObject pointer is null"  # PyO3's panic, which safetensors raises.
    # A thread's stack, or a shared library, does not fit into the address space.
    r"|can't start new thread|pthread_create failed|failed to map segment|cannot map zero-fill pages",
    re.IGNORECASE,
)


class CosegError(Exception):
    """Base class of the errors whose message names a cause and a remedy."""


class InputError(CosegError, ValueError):
    """A file, directory or argument is invalid."""


@dataclass(frozen=True)
class Option:
    """A reference to a parameter, and optionally to a value of it, in the message of an `OptionError`."""

    parameter: str
    value: object = None

    def __str__(self) -> str:
        value = os.fspath(self.value) if isinstance(self.value, os.PathLike) else self.value
        return self.parameter if value is None else f"{self.parameter}={value!r}"


class OptionError(InputError):
    """An argument cannot be used. The message names Python parameters, which the CLI shows as flags.

    Args:
        parameter: The name of the Python parameter, which becomes the subject of the message.
        message: The rest of the message. In a template string, an interpolated `Option` refers to a
            parameter: `OptionError("background", t"has no effect without {Option('scribbles')}.")`.
    """

    def __init__(self, parameter: str, message: str | Template | tuple[str | Option, ...]) -> None:
        parts = (message,) if isinstance(message, str) else tuple(_resolve_parts(message))
        super().__init__(parameter, parts)  # Unpickling passes these arguments to the constructor.
        self.parameter, self._parts = parameter, parts

    def format_message(self, format_option: Callable[[Option], str]) -> str:
        """Return the message, with each parameter reference formatted by `format_option`."""
        parts = (Option(self.parameter), " ", *self._parts)
        return "".join(part if isinstance(part, str) else format_option(part) for part in parts)

    def __str__(self) -> str:
        return self.format_message(str)


def _resolve_parts(parts: Iterable[str | Option | Interpolation[object]]) -> Iterator[str | Option]:
    """Format each interpolation as an f-string would, but preserve options, also in nested templates."""
    for part in parts:
        if not isinstance(part, Interpolation):
            yield part
        elif isinstance(part.value, Option):
            yield part.value
        elif isinstance(part.value, Template):
            yield from _resolve_parts(part.value)
        else:
            yield format(convert(part.value, part.conversion), part.format_spec)


class ModelError(CosegError):
    """A network's weights are missing or incompatible."""


class UnreadableError(InputError):
    """A file cannot be read. A run reports it and continues with the other files."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"Cannot read {self.path}: {self.cause}."


class BusyError(CosegError):
    """Another operation holds the lock of the output directory or the export destination."""


class ConflictError(CosegError):
    """An edit is based on an outdated revision of a mask."""


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error`, or an exception that it wraps, reports a failed allocation."""
    if isinstance(error, MemoryError):
        return True
    # These two types quote file names, which could match the pattern.
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno == errno.ENOMEM
    if not isinstance(error, CosegError) and _OUT_OF_MEMORY_PATTERN.search(str(error)):
        return True
    wrapped = error.__cause__ if error.__suppress_context__ else error.__context__
    return wrapped is not None and is_out_of_memory(wrapped)
