"""Option definitions, parsers and output. Results go to stdout; progress and errors go to stderr."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType


def define_flag(names: str, help: str, panel: str | None = None) -> Any:
    """Define an option without a value. Typer's help would otherwise show it with a `<bool>` metavar."""
    return typer.Option(*names.split(), help=help, metavar="", rich_help_panel=panel)


QuietFlag = Annotated[bool, define_flag("--quiet -q", "Print only failures.", "Output")]
JsonFlag = Annotated[bool, define_flag("--json", "Print the result as JSON, for scripts.", "Output")]


def format_examples(*commands: str) -> str:
    """Format `commands` as the epilog of a help page."""
    return "\n\n".join(["[bold]Examples[/bold]", *commands])


def define_option(panel: str, help: str, *names: str, metavar: str | None = None) -> Any:
    """Define an option that the help lists under the heading `panel`."""
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


def get_library_arguments(context: typer.Context) -> dict[str, Any]:
    """Return the parsed parameters as keyword arguments. Unset ones are omitted, so defaults apply."""
    parameters = context.params.items()
    return {
        name: value for name, value in parameters if value is not None and name not in ("as_json", "quiet")
    }


def parse_int_or_keyword(keyword: str, value: str, option: str) -> Any:
    """Parse the `value` of an `option` that takes a non-negative integer or `keyword`."""
    if value != keyword and not value.isdecimal():
        raise InputError(f"{option} must be {keyword} or a positive integer, not {value!r}.")
    return keyword if value == keyword else int(value)


def parse_coordinates(text: str, option: str, syntax: str, counts: tuple[int, ...] | range) -> list[int]:
    tokens = re.split(r"[,;\s]+", text.strip())
    if len(tokens) not in counts or not all(re.fullmatch(r"-?\d{1,9}(\.\d*)?", token) for token in tokens):
        raise InputError(f"{option} must be {syntax}, in pixels, not {text!r}.")
    values = [float(token) for token in tokens]
    if max(values) <= 1 and not all(number.is_integer() for number in values):
        raise InputError(f"{option} must be in pixels, not in fractions of the image size as {text!r} is.")
    return [round(number) for number in values]


def print_message(content: RenderableType, style: str | None = None) -> None:
    """Print a line of text, which is never parsed as markup, or a table."""
    is_text = isinstance(content, str)
    _create_console().print(
        escape_unprintable(content) if is_text else content, style=style, soft_wrap=is_text
    )


def quote_argument(path: str | os.PathLike[str]) -> str:
    """Quote `path` for the user's shell. The Windows shell treats single quotes as part of the name."""
    return subprocess.list2cmdline([path]) if sys.platform == "win32" else shlex.quote(os.fspath(path))


def print_error(message: str) -> None:
    for line in message.split("\n"):
        _create_console(stderr=True).print(escape_unprintable(line), style="red", soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


@contextmanager
def show_progress(quiet: bool) -> Iterator[Callable[[str, int, int], None] | None]:
    """Print the library's log messages, and yield a callback that draws progress bars."""
    if quiet:
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        yield None
        return
    from rich import progress

    from coseg.cli.log_forwarding import forward_log_messages

    console = _create_console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    bars = progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=5, disable=not console.is_terminal
    )
    tasks: dict[str, progress.TaskID] = {}

    def update_progress(stage: str, completed: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total)
        bars.update(tasks[stage], completed=completed, total=total)

    def print_log_message(message: str) -> None:
        console.print(escape_unprintable(message), style="dim", soft_wrap=True)

    with bars, forward_log_messages(print_log_message):
        yield update_progress


def _create_console(stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)
