"""Adding, renaming, merging and deleting classes. Call each function in a transaction."""

from dataclasses import replace

from coseg.core.constants import MAX_CLASSES
from coseg.core.errors import InputError
from coseg.core.text import (
    MAX_CLASS_NAME_LENGTH,
    escape_unprintable,
    format_default_name,
    is_valid_class_name,
)
from coseg.pipeline.class_ids import iterate_free_ids
from coseg.storage.database import Database
from coseg.storage.repositories.steps import ClassRemoval, SavedSegmentation


def require_classes(database: Database, group: str, *class_ids: int) -> None:
    if unknown_ids := set(class_ids) - database.classes.read_names(group).keys():
        raise InputError(f"There is no class {min(unknown_ids)}. It may have been merged or deleted.")


def add_class(database: Database, group: str, name: str | None) -> int:
    """Return the id of the new class."""
    if group not in database.groups.list_names():
        raise InputError(f"There is no group {escape_unprintable(group)!r}.")
    used_ids = database.classes.read_names(group).keys() | database.groups.get_state(group).class_ids
    removed_ids = database.steps.read_removed_class_ids(group)
    class_id = next(iterate_free_ids(used_ids, removed_ids), None)
    if class_id is None:
        raise InputError(f"A group can have {MAX_CLASSES} classes. Merge or delete one first.")
    if class_id in removed_ids:  # No other id is free, so the class that had this one cannot be restored.
        database.steps.delete(group)
    database.classes.save(group, class_id, format_default_name(class_id))
    database.groups.mark_modified(group)
    if name is not None:
        rename_class(database, group, class_id, name)
    return class_id


def rename_class(database: Database, group: str, class_id: int, name: str) -> None:
    require_classes(database, group, class_id)
    name = name.strip()
    if not is_valid_class_name(name):
        raise InputError(f"A class name must be one line of 1 to {MAX_CLASS_NAME_LENGTH} characters.")
    if any(
        used_name == name and used_id != class_id
        for used_id, used_name in database.classes.read_names(group).items()
    ):
        raise InputError(f"Another class is called {name}. Merge the two, or choose another name.")
    database.classes.save(group, class_id, name)
    database.groups.mark_modified(group)


def remove_class(database: Database, group: str, class_id: int, target_class_id: int | None) -> None:
    """Merge a class into another, or delete it: in every mask, and in the models for future images."""
    require_classes(database, group, class_id, *([] if target_class_id is None else [target_class_id]))
    if class_id == target_class_id:
        raise InputError("A class cannot be merged into itself.")
    names = database.classes.read_names(group)
    removal = ClassRemoval(int(class_id), names[class_id], int(target_class_id or 0))
    if target_class_id is None:
        step_id = database.steps.add("delete", f'delete "{names[class_id]}"', removal)
    else:
        step_id = database.steps.add(
            "merge", f'merge "{names[class_id]}" into "{names[target_class_id]}"', removal
        )
    database.steps.save_group_state(step_id, group)
    _remap_masks(database, step_id, group, removal)
    state = database.groups.get_state(group)
    for stage in state.stages:
        for model_id, project_id in stage.class_ids.items():
            if project_id == class_id:
                stage.class_ids[model_id] = removal.target_class_id
    database.groups.save_state(
        group, replace(state, has_fixed_classes=not state.is_single_image, is_corrected=True)
    )
    database.groups.mark_modified(group)
    database.classes.delete(group, class_id)


def _remap_masks(database: Database, step_id: int, group: str, removal: ClassRemoval) -> None:
    class_ids = {removal.class_id: removal.target_class_id}
    affected_ids = database.segmentations.find_by_class(removal.class_id)
    # An image that is corrected only after this step is restored from the mask that it showed before.
    for content_hash, old_id in database.images.read_visible_ids(group).items():
        if old_id in affected_ids:
            database.steps.save_segmentation(
                step_id, group, SavedSegmentation(content_hash, "correction", old_id)
            )
    for content_hash, old_id in database.images.read_automatic_ids(group).items():
        if old_id in affected_ids:
            database.steps.save_segmentation(
                step_id, group, SavedSegmentation(content_hash, "automatic", old_id)
            )
            database.images.set_automatic_id(
                group, content_hash, database.segmentations.add_remapped(old_id, class_ids)
            )
    for correction in reversed(database.corrections.read_rows(group)):
        if (old_id := correction.segmentation_id) in affected_ids:
            database.corrections.save(
                correction._replace(segmentation_id=database.segmentations.add_remapped(old_id, class_ids))
            )
    for example in database.examples.read_rows(group):
        _, content_hash, mask_id, labels = example
        database.steps.save_segmentation(
            step_id, group, SavedSegmentation(content_hash, "example", mask_id, labels)
        )
        if mask_id in affected_ids:
            mask_id = database.segmentations.add_remapped(mask_id, class_ids)
        database.examples.save(example._replace(segmentation_id=mask_id, labels=labels.remap(class_ids)))
