"""Undoing project-wide steps: apply, merge and delete. Call each function in a transaction."""

from dataclasses import replace
from itertools import chain, count

from coseg.core.errors import ConflictError, InputError
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Segmentation
from coseg.core.text import MAX_CLASS_NAME_LENGTH
from coseg.pipeline.class_editing import remove_class
from coseg.storage.database import Database
from coseg.storage.repositories.annotations import ExampleRow
from coseg.storage.repositories.steps import ClassRemoval


def undo_last_step(database: Database, expected_step_id: int | None = None) -> list[tuple[str, ClassRemoval]]:
    """Undo the latest step, and keep the edits made since. Returns the class removals that it reverted."""
    step_ids = [step.id for step in database.steps.read_history()[-1:]]
    if expected_step_id is not None and step_ids != [expected_step_id]:
        raise ConflictError(
            f"Step {expected_step_id} is not the last step of the history, so nothing was undone."
        )
    if not step_ids:
        raise InputError("There is nothing to undo.")
    (step_id,) = step_ids
    removal, states = database.steps.get_removal(step_id), database.steps.read_group_states(step_id)
    for group, state in states.items():
        # Images that a run added after the step have no earlier result, so the next run must segment them.
        stale_hashes = sorted({*state.stale_hashes, *database.steps.find_later_images(step_id, group)})
        added_count = database.groups.get_state(group).added_image_count
        database.groups.save_state(
            group, replace(state, added_image_count=added_count, stale_hashes=stale_hashes)
        )
        if removal:
            _restore_class(database, group, removal)
        _restore_masks(database, step_id, group, removal)
        database.steps.delete(group, step_id)
        database.groups.mark_modified(group)
    return [(group, removal) for group in states if removal]


def undo_last_apply(database: Database) -> None:
    """Undo the latest apply, and keep later merges and deletes."""
    if all(step.kind != "apply" for step in database.steps.read_history()):
        raise InputError("There is nothing to undo.")
    later_removals = []
    while removals := undo_last_step(database):
        later_removals += removals
    for group, removal in reversed(later_removals):
        remove_class(database, group, removal.class_id, removal.target_class_id or None)


def _restore_class(database: Database, group: str, removal: ClassRemoval) -> None:
    """If another class has taken its name since, a number is appended."""
    used_names = set(database.classes.read_names(group).values())
    suffixes = chain([""], (f" ({number})" for number in count(2)))
    names = (removal.class_name[: MAX_CLASS_NAME_LENGTH - len(suffix)] + suffix for suffix in suffixes)
    database.classes.save(group, removal.class_id, next(name for name in names if name not in used_names))


def _restore_masks(database: Database, step_id: int, group: str, removal: ClassRemoval | None) -> None:
    segmentations = database.segmentations
    for content_hash, role, old_id, labels, _ in database.steps.read_segmentations(step_id, group):
        if labels:
            database.examples.save(ExampleRow(group, content_hash, old_id, labels))
        elif old_id and role == "automatic":
            database.images.set_automatic_id(group, content_hash, old_id)
        elif old_id and removal and (correction := database.corrections.get(group, content_hash)):
            restored = _restore_instances(
                segmentations.load(old_id), segmentations.load(correction.segmentation_id), removal
            )
            database.corrections.save(correction._replace(segmentation_id=segmentations.add(restored)))


def _restore_instances(before: Segmentation, current: Segmentation, removal: ClassRemoval) -> Segmentation:
    """Revert `removal` in one mask, and keep the edits made since.

    A merged instance gets its class back if it still has its id and the target class, and overlaps its
    earlier pixels. A deleted instance is restored on the pixels that are still background.
    """
    class_id, _, target_class_id = removal
    if current.revision == before.with_classes({class_id: target_class_id}).revision:
        return before
    instance_map, classes = current.instance_map.copy(), current.classes
    unused_ids = (candidate for candidate in count(1) if candidate not in classes)
    for instance in before.instances:
        if instance.class_id != class_id:
            continue
        mask, crop = (
            before.instance_map[instance.box.slices] == instance.id,
            instance_map[instance.box.slices],
        )
        if not target_class_id:
            instance_id = next(unused_ids) if instance.id in classes else instance.id
            crop[mask & (crop == 0)] = instance_id
            classes[instance_id] = class_id
        elif classes.get(instance.id) == target_class_id and (crop[mask] == instance.id).any():
            classes[instance.id] = class_id
    return Segmentation.given(RunLengthMap.from_array(instance_map), classes)
