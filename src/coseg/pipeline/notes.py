"""The messages that a run's summary and report give to the user."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from coseg.core.text import escape_unprintable, format_count, format_truncated_list
from coseg.pipeline.config import RunConfig
from coseg.storage.database import Database
from coseg.storage.group_state import GroupState
from coseg.storage.layout import OutputLayout
from coseg.storage.results import Group


def generate_group_notes(group: Group, state: GroupState, config: RunConfig) -> Iterator[str]:
    """Yield notes on how the result of `group` differs from what was requested."""
    prefix, options = f"{group.name}: " if group.name else "", config.options
    if state.is_single_image:
        yield f"{prefix}One image has nothing to be compared with, so it was segmented as --each does."
    elif not group.classes and (options.annotation_paths or options.like):
        yield f"{prefix}None of the requested classes is in these images, so their masks are empty."
    elif not group.classes and not config.is_each:
        yield (
            f"{prefix}These images have no object in common, so their masks are empty. "
            "To segment each image's own main object, use coseg run with --each."
        )
    elif config.class_count and len(group.classes) < config.class_count and not state.is_corrected:
        yield f"{prefix}Only {len(group.classes)} of the {config.class_count} requested classes were found."
    class_ids = {object_class.id for object_class in group.classes}
    if unused := [name for class_id, name in enumerate(options.names or (), 1) if class_id not in class_ids]:
        yield f"{prefix}No class was found for these names: {', '.join(unused)}."


def generate_detached_correction_notes(database: Database) -> Iterator[str]:
    """Yield notes that name the corrections whose pixels are in no image of this run."""
    for is_name_present, cause in (True, "that changed"), (False, "not in this run"):
        if names := database.corrections.read_detached_names(is_name_present=is_name_present):
            yield (
                f"Kept your edits of {format_count(len(names), 'image')} {cause}: "
                f"{escape_unprintable(format_truncated_list(names))}. "
                "Each edit applies again when a run includes its original image."
            )


def format_backup_note(paths: Sequence[Path], layout: OutputLayout) -> str:
    """Return a note on the files in altered/ that this run has made."""
    note = f"Moved {format_count(len(paths), 'file')} that coseg did not write to {layout.backups}."
    directories = (path.relative_to(layout.backups).parts[0] for path in paths)
    if name := next((name for name in directories if name.startswith(layout.masks.name)), None):
        note += f" To use masks that you have painted, add --examples {layout.backups / name}."
    return note
