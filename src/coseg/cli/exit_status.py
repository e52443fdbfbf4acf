"""Exit status 1 means that some files failed and the rest finished. Every other failure gets status 2."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from coseg.cli.native_exit import override_native_exit
from coseg.cli.terminal import print_error
from coseg.core.errors import OUT_OF_MEMORY_MESSAGE, CosegError, OptionError, is_out_of_memory

_NATIVE_EXIT_MESSAGE = f"A native library ended the process. The usual cause is:\n{OUT_OF_MEMORY_MESSAGE}"


@contextmanager
def exit_on_failure(format_option_error: Callable[[OptionError], str]) -> Iterator[None]:
    """Print any failure of the block, and exit with status 2."""
    try:
        with override_native_exit(2, _NATIVE_EXIT_MESSAGE):
            yield
    except SystemExit as system_exit:
        # Typer and Rich turn an unhandled EOFError or a broken pipe into status 1.
        if isinstance(system_exit.__context__, typer.Abort | BrokenPipeError):
            sys.exit(2)
        raise
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in a Rust extension is not an `Exception`.
        try:
            _print_failure(error, format_option_error)
        finally:
            sys.exit(2)


def _print_failure(error: BaseException, format_option_error: Callable[[OptionError], str]) -> None:
    if is_out_of_memory(error):
        print(OUT_OF_MEMORY_MESSAGE, file=sys.stderr)  # There may be no memory left to import Rich.
    elif isinstance(error, OptionError):
        print_error(format_option_error(error))
    elif isinstance(error, OSError) and error.filename:
        print_error(f"{error.filename}: {error.strerror}.")
    elif isinstance(error, CosegError | OSError):
        print_error(str(error))
    else:
        traceback.print_exception(error)
        print_error("coseg stopped on an unexpected error. Include the traceback above in a bug report.")
