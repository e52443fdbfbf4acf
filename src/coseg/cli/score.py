"""`coseg score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import coseg
from coseg.cli.terminal import (
    JsonFlag,
    define_flag,
    parse_int_or_keyword,
    print_error,
    print_json,
    print_message,
)
from coseg.core.text import escape_unprintable, format_count

if TYPE_CHECKING:
    from coseg.evaluation.scores import GroupScore, Scores


def score(
    found: Annotated[
        Path, typer.Argument(metavar="FOUND", help="Predicted masks: a run's OUT, a directory, or one mask.")
    ],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="Ground-truth masks with the same names.")],
    class_id: Annotated[
        str | None,
        typer.Option(
            "--class",
            metavar="N|all",
            help="The predicted class to score as foreground. Default: the first; all if TRUTH has several.",
        ),
    ] = None,
    instances: Annotated[
        bool, define_flag("--instances", "TRUTH has one id per instance. Add recall and precision.")
    ] = False,
    as_json: JsonFlag = False,
    quiet: Annotated[
        bool,
        define_flag("--quiet -q", "Omit the per-image rows.", "Output"),
    ] = False,
) -> None:
    """Score masks against ground truth.

    Prints the IoU (intersection over union) and the pixel error rate per image, per directory and overall.
    """
    scored_class = None if class_id is None else parse_int_or_keyword("all", class_id, "--class")
    scores = coseg.score(found, truth, class_id=scored_class, instances=instances)
    if as_json:
        print_json(scores.as_dict())
    else:
        _print_table(scores, show_images=not quiet)
        _print_notes(scores, is_class_explicit=scored_class is not None)
    for name in scores.missing:
        print_error(f"No predicted mask for {escape_unprintable(name)}. It was scored as empty.")
    if scores.missing:
        raise typer.Exit(1)


def _print_table(scores: Scores, show_images: bool) -> None:
    from rich.table import Column, Table

    show_mean_iou = any(len(group.classes) > 1 or len(group.found_ids) > 1 for group in scores.groups)
    show_mean_iou = show_mean_iou and scores.mean_iou is not None
    headings = ["IoU", "error"]
    if show_mean_iou:
        headings.append("mean IoU")
    if scores.instances:
        headings += ["recall", "precision"]
    table = Table(Column(overflow="fold"), *(Column(name, justify="right") for name in headings), box=None)

    def add_summary_row(name: str, summary: GroupScore | Scores) -> None:
        cells = [f"{summary.j:.3f}", f"{summary.error:.2%}"]
        if show_mean_iou:
            cells.append("" if summary.mean_iou is None else f"{summary.mean_iou:.3f}")
        if summary.instances:
            cells += [f"{summary.instances.recall:.3f}", f"{summary.instances.precision:.3f}"]
        table.add_row(escape_unprintable(name), *cells, style="bold")

    for group in scores.groups:
        for image in group.photos if show_images else ():
            table.add_row(escape_unprintable(image.name), f"{image.j:.3f}", f"{image.error:.2%}")
        if len(scores.groups) > 1:
            add_summary_row(f"{group.name or '.'}/", group)
    add_summary_row("overall", scores)
    print_message(table)


def _print_notes(scores: Scores, is_class_explicit: bool) -> None:
    for group in scores.groups:
        prefix = f"{group.name}: " if group.name else ""
        class_count = format_count(len(group.found_ids), "class")
        if len(group.classes) > 1:
            matches = ", ".join(
                f"{match.true_id} to {match.found_id or 'none'} ({match.iou:.2f})" for match in group.classes
            )
            print_message(f"{prefix}{class_count} predicted. True to predicted (IoU): {matches}.")
        if len(group.scored_ids) < len(group.found_ids) and not is_class_explicit:
            print_message(
                f"{prefix}Of {class_count} predicted, class {group.scored_ids[0]} is scored. "
                "Choose with --class N or --class all.",
                "yellow",
            )
        if group.strays:
            negative_count = format_count(group.strays, "negative image")
            print_message(f"{prefix}Predicted empty: {group.empty_strays} of {negative_count}.")
    if scores.unscored:
        print_message(f"Skipped {format_count(len(scores.unscored), 'predicted mask')} without ground truth.")
