"""`coseg edit`."""

from pathlib import Path
from typing import Annotated

import typer

import coseg
from coseg.cli.directory_job import print_failures
from coseg.cli.terminal import define_flag, print_message, show_progress
from coseg.core.constants import Device


def edit(
    source: Annotated[
        Path,
        typer.Argument(metavar="OUT|IMAGES", help="A run's output, a directory of images, or one image."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="OUT", help="A new project's directory; IMAGES-coseg by default."
        ),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 selects a free port.")
    ] = 0,
    browser: Annotated[
        bool, define_flag("--browser/--no-browser", "Open the page, besides printing its URL.")
    ] = True,
    device: Annotated[
        Device, typer.Option(metavar="NAME", help="For the networks: auto, cpu, cuda or coreml.")
    ] = "auto",
) -> None:
    """Correct masks in the browser, and apply the corrections to the rest.

    Every edit is saved as it is made. Stop with Ctrl-C.
    """
    from coseg.api.editing import prepare_project

    # The first run is made here, not by `coseg.edit`, to close its progress bars and print its notes.
    with show_progress(quiet=False) as progress:
        output_directory, run = prepare_project(source, out, device=device, progress=progress)
    if run:
        print_failures(run)
        for note in run.notes:
            print_message(note, "yellow")

    def print_url(url: str) -> None:
        print_message(f"Editing {output_directory}. Stop with Ctrl-C.")
        print_message(url, "bold")

    coseg.edit(output_directory, port=port, browser=browser, device=device, ready=print_url)
