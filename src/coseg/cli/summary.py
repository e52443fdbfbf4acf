"""The summary that is printed after a run."""

from pathlib import Path
from typing import TYPE_CHECKING

from coseg.cli.terminal import print_message, quote_argument
from coseg.core.text import format_count

if TYPE_CHECKING:
    from coseg.storage.results import Run

_MAX_LINES = 30


def print_run_summary(run: Run, output_path: Path, seconds: float) -> None:
    from coseg.storage.layout import OutputLayout

    if run.out is None:  # `coseg texture` wrote a single mask.
        print_message(f"Wrote {output_path} ({seconds:.1f} s).", "bold")
        for entry in run.classes:
            print_message(f"  {entry.id}  {entry.name}: {run.groups[0].shares[entry.id]:.1%} of the area")
        return
    instances = format_count(sum(entry.instance_count for entry in run.classes), "instance")
    groups = f" of {len(run.groups):,} groups" if len(run.groups) > 1 else ""
    counts = f"{instances} of {format_count(len(run.classes), 'class')}" if run.classes else "nothing"
    print_message(
        f"Found {counts} in {format_count(len(run.photos), 'image')}{groups} ({seconds:.1f} s).", "bold"
    )
    _print_truncated(
        [
            f"  {group.name + ', ' if group.name else ''}{entry.name}: "
            f"{format_count(entry.instance_count, 'instance')} in "
            f"{entry.photo_count:,} of {format_count(len(group.photos), 'image')}, "
            f"{group.shares[entry.id]:.1%} of the area"
            for group in run.groups
            for entry in group.classes
        ]
    )
    if run.classes and (empty_count := sum(len(group.empty_photos) for group in run.groups)):
        print_message(f"  empty: {format_count(empty_count, 'image')}")
    if unsupported_count := len(run.skipped) - len(run.failed):
        print_message(f"  skipped: {format_count(unsupported_count, 'RAW or video file')}")
    if run.failed:
        print_message(f"  unreadable: {format_count(len(run.failed), 'file')}")
    _print_truncated(list(run.notes), "yellow")
    layout = OutputLayout(output_path)
    print_message(f"Masks      {layout.masks}")
    print_message(f"Instances  {layout.instances}")
    if layout.graphs.is_dir():
        print_message(f"Graphs     {layout.graphs}")
    print_message(f"Report     {layout.report}")
    if run.classes:
        argument = quote_argument(output_path)
        print_message(f"To correct masks and name classes: coseg edit {argument}", "dim")
        print_message(f"For a dataset, cutouts or COLMAP:  coseg export {argument} -f FORMAT -o DEST", "dim")


def _print_truncated(lines: list[str], style: str | None = None) -> None:
    for line in lines[:_MAX_LINES]:
        print_message(line, style)
    if len(lines) > _MAX_LINES:
        print_message(f"  and {len(lines) - _MAX_LINES:,} more in the report", style)
