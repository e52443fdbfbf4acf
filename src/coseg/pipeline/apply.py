"""Applying corrections: fitting a model to them, and segmenting the other images again."""

from collections.abc import Mapping
from contextlib import ExitStack

from coseg.core.errors import InputError
from coseg.core.executor import ThreadExecutor
from coseg.core.progress import ProgressCallback, ProgressTracker
from coseg.pipeline.cascade import ModelCascade
from coseg.pipeline.class_ids import ClassIdMapper
from coseg.pipeline.config import RunConfig
from coseg.pipeline.method_runner import MethodRunner
from coseg.pipeline.supervision import fit_to_corrections, index_group_images
from coseg.storage.cache import ImageCache
from coseg.storage.database import Database
from coseg.storage.group_state import GroupState
from coseg.storage.repositories.steps import SavedSegmentation


def apply_corrections(
    database: Database,
    config: RunConfig,
    cache: ImageCache,
    executor: ThreadExecutor,
    progress: ProgressCallback | None,
) -> list[int]:
    """Return the ids of the images that changed.

    Only automatic segmentations are replaced, and a correction always takes precedence over those. So an
    image that is edited or accepted, even while this runs, is not changed.
    """
    corrected = {(row.group, row.content_hash) for row in database.corrections.read_rows()}
    corrected_groups = {
        row.group for row in database.images.read_rows() if (row.group, row.content_hash) in corrected
    }
    if not corrected_groups:
        raise InputError("There is nothing to learn from yet. Edit or accept an image first.")
    config.require_teachable()
    results = {}
    with ExitStack() as stack:
        runner = MethodRunner(stack, database, executor, ProgressTracker(progress), cache)
        for group in filter(corrected_groups.__contains__, database.groups.list_names()):
            cascade, images = (
                ModelCascade(runner, ClassIdMapper()),
                index_group_images(database, group, runner),
            )
            _, state = fit_to_corrections(cascade, config, database, group, images, "unlabeled")
            results[group] = cascade, state
    with database.begin_versioned_write():
        revisions = database.results.read_revisions()
        _commit_step(database, results)
        database.delete_unreferenced_rows()
        return database.results.list_changed_ids(revisions)


def _commit_step(database: Database, results: Mapping[str, tuple[ModelCascade, GroupState]]) -> None:
    """Replace the automatic segmentations, as one step of the history.

    An apply that changes no mask joins a directly preceding one, so that one undo still reverts that.
    """
    replacements, read_revision = [], database.segmentations.read_revision
    for group, (cascade, _) in results.items():
        old_ids = database.images.read_automatic_ids(group)
        for content_hash in cascade.predictions:
            old_id, new_id = old_ids[content_hash], cascade.save_remapped_prediction(content_hash)
            is_changed = read_revision(old_id) != read_revision(new_id)
            replacements.append(
                (group, SavedSegmentation(content_hash, "automatic", old_id, None, is_changed), new_id)
            )
    history = database.steps.read_history()
    if history and history[-1].kind == "apply" and not any(saved.is_changed for _, saved, _ in replacements):
        step_id = history[-1].id
    else:
        step_id = database.steps.add("apply", "apply")
    for group, (_, state) in results.items():
        database.steps.save_group_state(step_id, group)
        database.groups.save_state(group, state)
        database.groups.mark_modified(group)
    for group, saved, new_id in replacements:
        database.steps.save_segmentation(step_id, group, saved)
        database.images.set_automatic_id(group, saved.content_hash, new_id)
