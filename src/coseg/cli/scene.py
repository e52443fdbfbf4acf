"""`coseg scene train`, `parse` and `grammar`."""

import time
from pathlib import Path
from typing import Annotated

import typer

import coseg
from coseg.cli.directory_job import run_directory_job
from coseg.cli.terminal import (
    JsonFlag,
    QuietFlag,
    define_flag,
    format_examples,
    print_json,
    print_message,
    show_progress,
)
from coseg.core.constants import DEFAULT_SCENE_CLUSTERS, Device, SceneStart
from coseg.core.text import format_count

_TRAIN_EXAMPLE = "coseg scene train images masks --classes classes.txt --grammar indoor -o rooms.model"
_PARSE_EXAMPLE = "coseg scene parse rooms.model new-images -o out"

scene = typer.Typer(
    no_args_is_help=True,
    help="Train on labeled images of rooms, then parse others into parts, relations and a layout.",
    epilog=format_examples(_TRAIN_EXAMPLE, _PARSE_EXAMPLE),
)
_Images = Annotated[
    Path, typer.Argument(metavar="PHOTOS", help="A directory, with its subdirectories, or one image.")
]
_Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Images to process in parallel; one per core by default.")
]
_Device = Annotated[Device, typer.Option(metavar="NAME", help="For the networks: auto, cpu, cuda or coreml.")]


@scene.command(
    epilog=format_examples(
        _TRAIN_EXAMPLE, "coseg scene train a.jpg a.png --classes c.txt --no-deep -o a.model"
    )
)
def train(
    photos: _Images,
    masks: Annotated[
        Path,
        typer.Argument(metavar="MASKS", help="Index, palette or color masks, named like their images."),
    ],
    classes: Annotated[
        Path, typer.Option(metavar="FILE", help="One name per line, for ids from 1; 0 and 255 are unlabeled.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="MODEL", help="The file to write.")],
    grammar: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|indoor", help="Parts and relations. Without it, classes have no hierarchy."
        ),
    ] = None,
    deep: Annotated[bool, define_flag("--deep/--no-deep", "Use DINOv2's features.")] = True,
    model: Annotated[
        str | None, typer.Option(metavar="ID|DIR", help="A DINOv2 model: its hub id or a local directory.")
    ] = None,
    workers: _Workers = None,
    device: _Device = "auto",
    as_json: JsonFlag = False,
    quiet: QuietFlag = False,
) -> None:
    """Train a scene parser on one or more labeled images."""
    start_time = time.perf_counter()
    with show_progress(quiet) as progress:
        training = coseg.scene.train(
            photos,
            masks,
            out,
            classes=classes,
            grammar=grammar,
            deep=deep,
            model=model,
            workers=workers,
            device=device,
            progress=progress,
        )
    if as_json:
        print_json(training.as_dict())
    elif not quiet:
        class_text = format_count(len(training.model.names) - len(training.model.unseen_classes), "class")
        seconds = time.perf_counter() - start_time
        print_message(
            f"Learned {class_text} from {format_count(training.photo_count, 'image')} ({seconds:.1f} s).",
            "bold",
        )
        print_message(
            "  weights: "
            + ", ".join(f"{term} {weight:.2f}" for term, weight in training.model.term_weights.items())
        )
        for note in training.notes:
            print_message(note, "yellow")
        print_message(f"Model      {out}")


@scene.command(
    epilog=format_examples(_PARSE_EXAMPLE, "coseg scene parse rooms.model a.jpg -o out --start graph")
)
def parse(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `coseg scene train`.")],
    photos: _Images,
    out: Annotated[
        Path,
        typer.Option("--out", "-o", metavar="OUT", help="A new or empty directory, or an earlier run's."),
    ],
    start: Annotated[SceneStart, typer.Option(help="The initial clustering.")] = "kmeans",
    clusters: Annotated[
        int, typer.Option(metavar="K", help="The approximate initial cluster count.")
    ] = DEFAULT_SCENE_CLUSTERS,
    without: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Disable any of guidance, bigrams, grammar and split-merge."),
    ] = None,
    workers: _Workers = None,
    device: _Device = "auto",
    as_json: JsonFlag = False,
    quiet: QuietFlag = False,
) -> None:
    """Label each image, and infer its parse graph, depths and layout.

    OUT gets the outputs of `coseg run`, and also graphs/ and depth/.
    """
    run_directory_job(
        lambda progress: coseg.scene.parse(
            model,
            photos,
            out,
            start=start,
            clusters=clusters,
            without=without or (),
            workers=workers,
            device=device,
            progress=progress,
        ),
        out,
        as_json,
        quiet,
    )


@scene.command(epilog=format_examples("coseg scene grammar > mine.toml"))
def grammar() -> None:
    """Print the indoor grammar, as a template for your own."""
    from coseg.scenes.grammar import read_indoor_grammar_text

    print(read_indoor_grammar_text(), end="")
