"""`coseg demo`."""

from pathlib import Path
from typing import Annotated

import typer

import coseg
from coseg.cli.directory_job import run_directory_job
from coseg.cli.terminal import JsonFlag, QuietFlag


def demo(
    out: Annotated[
        Path,
        typer.Option("--out", "-o", metavar="OUT", help="A new or empty directory, or an earlier demo's."),
    ] = Path("coseg-demo"),
    as_json: JsonFlag = False,
    quiet: QuietFlag = False,
) -> None:
    """Try coseg on a few sample images.

    They are composed from openly licensed images that scikit-image ships, and saved in OUT/photos.
    """
    run_directory_job(lambda progress: coseg.demo(out, progress=progress), out, as_json, quiet)
