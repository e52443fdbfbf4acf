"""The command registry and the entry point."""

import atexit
import gc
import os
import sys
import warnings
from io import TextIOWrapper
from typing import Annotated, cast

import typer

from coseg.cli.cut import cut
from coseg.cli.demo import demo
from coseg.cli.edit import edit
from coseg.cli.exit_status import exit_on_failure
from coseg.cli.export import export
from coseg.cli.option_names import format_option_error
from coseg.cli.run import run
from coseg.cli.scene import scene
from coseg.cli.score import score
from coseg.cli.terminal import format_examples
from coseg.cli.texture import texture
from coseg.core.version import __version__

_GC_THRESHOLD = 50_000

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=format_examples(
        "coseg demo", "coseg run images -o out", "coseg edit out", "coseg export out --format yolo -o dataset"
    ),
)
app.command(
    epilog=format_examples(
        "coseg run images -o out",
        "coseg run farm -o out --classes 2 --names cow,sheep",
        "coseg run images -o out --examples masks",
        "coseg run more-images -o more --like out",
        "coseg run catalog -o out --each --quality best",
        "coseg run images -o out --method multisearch --proposals classical",
    )
)(run)
app.command(epilog=format_examples("coseg edit out", "coseg edit images -o out", "coseg edit dog.jpg"))(edit)
app.command(
    epilog=format_examples(
        "coseg export out --format coco -o dataset",
        "coseg export out --format yolo --class cow,sheep --val 0.1 -o dataset",
        "coseg export out --format cutout --per-instance -o stickers",
        "coseg export out --format nerfstudio --transforms scene/transforms.json -o scene",
    )
)(export)
app.command(
    epilog=format_examples(
        "coseg cut dog.jpg --box 40,30,300,220 -o mask.png --cutout dog.png",
        "coseg cut dog.jpg --click 180,140 --click 20,20,0 --quality best -o mask.png",
        "coseg cut dog.jpg --scribbles strokes.png --background blue --method mlrw -o mask.png",
        "coseg cut dog.jpg --outline 50,40,320,60,300,240,60,220 -o mask.png",
    )
)(cut)
app.command(
    epilog=format_examples(
        "coseg texture slide.tif --samples tissues -o mask.png",
        "coseg texture field.jpg --box 20,30,64,64 --box 300,200,64,64 --save-model crops.npz -o mask.png",
        "coseg texture survey --model crops.npz -o out",
    )
)(texture)
app.add_typer(scene, name="scene")
app.command(epilog=format_examples("coseg score out ground-truth", "coseg score out people --instances"))(
    score
)
app.command(epilog=format_examples("coseg demo", "coseg demo -o ~/coseg-demo"))(demo)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"coseg {__version__}")
        raise typer.Exit


@app.callback()
def _define_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, metavar="", help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Find and segment the objects that a directory of images has in common."""


def main() -> None:
    """Run the command. The exit status is 0 on success, 1 if some files failed, and 2 if the command did."""
    # Pillow's warnings about invalid metadata name no file. Unreadable images are reported separately.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    # Garbage collection of the libraries' objects would otherwise take 0.1 s during import and 0.2 s at exit.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    # Escape characters that the terminal's encoding lacks, as stderr does.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    # The hub client logs every retry. Only the final error should be printed.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    with exit_on_failure(lambda error: format_option_error(error, app, sys.argv[1:])):
        app(prog_name="coseg")
