"""The progress display, summary and exit status of the commands that return a `Run`."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from coseg.cli.summary import print_run_summary
from coseg.cli.terminal import print_error, print_json, show_progress
from coseg.core.text import escape_unprintable

if TYPE_CHECKING:
    from coseg.core.progress import ProgressCallback
    from coseg.storage.results import Run


def run_directory_job(
    job: Callable[[ProgressCallback | None], Run], output_path: Path, as_json: bool, quiet: bool
) -> None:
    """Failures are printed even with `as_json` or `quiet`."""
    # A run limits OpenBLAS to one thread. Setting that before it loads avoids starting its thread pool.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    start = time.perf_counter()
    with show_progress(quiet) as progress:
        run = job(progress)
    if as_json:
        print_json(run.as_dict())
    elif not quiet:
        print_run_summary(run, output_path, time.perf_counter() - start)
    print_failures(run)
    if run.failed:
        raise typer.Exit(1)


def print_failures(run: Run) -> None:
    for file in run.failed:
        print_error(escape_unprintable(f"Could not read {file.name}: {file.cause}."))
