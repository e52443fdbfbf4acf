"""A whole run: index the images, segment each group, commit the results, and write the output files."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from coseg.core.executor import ThreadExecutor
from coseg.core.progress import SEGMENTING, ProgressCallback, ProgressTracker
from coseg.core.text import format_count
from coseg.io.directories import get_parent_name
from coseg.pipeline.annotations import ExampleSet
from coseg.pipeline.commit import commit_run
from coseg.pipeline.config import RunConfig
from coseg.pipeline.identity import resolve_content_hashes
from coseg.pipeline.indexing import ImageRecord, create_unreadable_error, index_images, require_valid_header
from coseg.pipeline.inputs import ImageCollection, InputImage, collect_inputs
from coseg.pipeline.method_runner import MethodRunner
from coseg.pipeline.notes import format_backup_note, generate_detached_correction_notes, generate_group_notes
from coseg.pipeline.outputs import write_report_and_artifacts
from coseg.pipeline.planning import Strategy, load_group_context, plan_group
from coseg.pipeline.predecessors import read_last_modified_settings
from coseg.pipeline.strategies import GroupResult, segment_group
from coseg.storage.cache import ImageCache
from coseg.storage.database import open_database
from coseg.storage.layout import OutputLayout
from coseg.storage.mask_files import MaskFileWriter
from coseg.storage.results import Run, Skipped


def execute_run(
    config: RunConfig,
    images: ImageCollection,
    layout: OutputLayout | None,
    executor: ThreadExecutor,
    scheduler: str | None,
    progress: ProgressCallback | None,
) -> Run:
    """Without `layout`, the database is in memory and no file is written."""
    is_new = not (layout and layout.database.exists())
    # Build the method now, so that invalid options raise before the directory is created. A rerun on the CPU
    # defers this, since it may have no work.
    if is_new or config.options.device not in (None, "cpu"):
        _ = config.method
    annotation_paths = [*config.options.annotation_paths, *(config.preset.sources if config.preset else ())]
    inputs, ignored = collect_inputs(images, layout.root if layout else None, annotation_paths)
    if layout:
        layout.validate_root((image.path for image in inputs if image.path), map(Path, annotation_paths))
    if is_new:
        require_valid_header(inputs)
    with ExitStack() as stack:
        if layout and is_new:
            stack.enter_context(layout.remove_on_failure())
        database = stack.enter_context(open_database(layout))
        runner = MethodRunner(stack, database, executor, ProgressTracker(progress), None, scheduler)
        if layout is None:
            return _segment_and_commit(config, inputs, ignored, runner)
        stack.enter_context(layout.acquire_lock())
        database.verify_integrity()
        runner.cache = cache = ImageCache(layout.cache, config.cache_limit)
        runner.mask_writer = mask_writer = MaskFileWriter(database, layout)
        run = _segment_and_commit(config, inputs, ignored, runner)
        # The runner has already written the masks of new images. These calls bring all files up to date.
        deleted_count = mask_writer.delete_stale_files()
        mask_writer.sync_files(executor, verify_contents=True)
        in_memory_images = {image.name: image.source for image in inputs if not image.path}
        write_report_and_artifacts(database, layout, cache, executor, in_memory_images, verify_files=True)
    notes = list(run.notes)
    if deleted_count:
        notes.append(
            f"Removed {format_count(deleted_count, 'earlier mask')} of images that are gone or renamed."
        )
    if mask_writer.backup_paths:
        notes.append(format_backup_note(mask_writer.backup_paths, layout))
    return replace(run, notes=tuple(notes))


def _segment_and_commit(
    config: RunConfig, inputs: list[InputImage], ignored: list[Skipped], runner: MethodRunner
) -> Run:
    database = runner.database
    images, skipped = index_images(inputs, database, runner.executor, runner.progress)
    if not images:
        raise create_unreadable_error(skipped)
    images = resolve_content_hashes(database, images, runner.executor, runner.cache)
    hashes = {image.content_hash for image in images}
    corrected_hashes = {row.content_hash for row in database.corrections.read_rows()}
    if corrected_hashes or database.groups.has_corrected_state():
        config = config.inherit_class_count(read_last_modified_settings(database, hashes))
    requested_names, examples = dict(enumerate(config.options.names or (), 1)), ExampleSet()
    if config.options.annotation_paths:
        from coseg.pipeline.examples import read_examples

        examples = read_examples(config.options, images, database.classes.read_names("") | requested_names)
    if runner.cache:
        runner.cache.prune(hashes)
        # Masks of new, unlabeled images are written during segmentation, with the model's class ids, and
        # `sync_files` rewrites those that change. Registering them lets a run delete them after a crash.
        labeled_hashes = corrected_hashes | {
            labeled.image.content_hash for labeled in examples.labeled_images
        }
        with database.begin_write():
            runner.early_mask_names = database.files.register_new_masks(
                image.input.mask_name for image in images if image.content_hash not in labeled_hashes
            )

    results = _segment_groups(config, images, examples, runner)
    segmented = {image for result in results for image in result.images}
    skipped += [
        Skipped(image.input.name, runner.failures[image.content_hash])
        for image in images
        if image not in segmented
    ]
    if not results:
        raise create_unreadable_error(skipped)

    with database.begin_versioned_write():
        commit_run(database, results, requested_names)
        database.metadata.set("settings", config.settings)
        # Only a scene parser has a grammar. outputs.py derives the parse graphs from it.
        database.metadata.set("grammar", getattr(config.preset, "grammar", None))
        database.metadata.set(
            "skipped", [(file.name, file.cause, file.failed) for file in (*skipped, *ignored)]
        )
        run = database.results.read_run()
        notes = [*generate_detached_correction_notes(database), *examples.notes]
        for group, result in zip(run.groups, results, strict=True):
            notes += generate_group_notes(group, result.state, config)
        database.metadata.set("notes", notes)
    return replace(run, notes=tuple(notes))


def _segment_groups(
    config: RunConfig, images: list[ImageRecord], examples: ExampleSet, runner: MethodRunner
) -> list[GroupResult]:
    members = defaultdict(list)
    for image in images:
        members[get_parent_name(image.input.name) if config.options.per_folder else ""].append(image)
    contexts = [
        load_group_context(name, members[name], examples, config, runner.database, runner.executor)
        for name in members
    ]
    for context in contexts:
        is_resumed = plan_group(context, config) is Strategy.RESUME
        runner.progress.add_expected(
            SEGMENTING, len(context.pending_images if is_resumed else context.images)
        )
    return [result for context in contexts if (result := segment_group(context, config, runner))]
