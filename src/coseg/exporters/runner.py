"""The steps of an export: select, split, write to a staging directory, and commit."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any, cast

from coseg.core.errors import InputError, OptionError, UnreadableError
from coseg.core.executor import ThreadExecutor, create_executor
from coseg.core.progress import ProgressCallback
from coseg.core.text import escape_unprintable, format_count
from coseg.exporters.config import ExportConfig
from coseg.exporters.destination import Destination, DirectoryDestination, FileDestination
from coseg.exporters.duplicates import group_duplicates, read_thumbnail
from coseg.exporters.nerfstudio import find_transforms, is_scene_directory
from coseg.exporters.registry import FORMATS
from coseg.exporters.result import Export
from coseg.exporters.selection import (
    UNCERTAIN_EMPTY_REASON,
    ExportItem,
    ExportSelection,
    ProjectReader,
    load_instance_maps,
    select_items,
)
from coseg.exporters.split import VALIDATION, split_items
from coseg.storage.layout import OutputLayout
from coseg.storage.results import Skipped, format_failures

_FILE_SUFFIXES = (".csv", ".json", ".png", ".tar", ".txt", ".xlsx", ".xml", ".yaml", ".zip")
"""A destination with one of these suffixes is meant as a file, so it is never created as a directory."""


def run_export(
    project: ProjectReader,
    path: Path,
    config: ExportConfig,
    workers: int | None,
    progress: ProgressCallback | None,
) -> Export:
    """Export `project` to the absolute `path`."""
    writer_class = FORMATS[config.format]
    first_class_only = writer_class.defaults_to_first_class and not config.classes
    selection = select_items(project, config, first_class_only, writer_class.is_training_format)
    if config.format == "nerfstudio" and config.transforms is None:
        config = replace(config, transforms=find_transforms(selection, path))
    destination = _create_destination(project, path, config, selection)
    writer = writer_class(config, selection, destination)

    with destination, create_executor(workers) as executor, ExitStack() as stack:
        stages = _StageRunner(executor, stack, progress, list(selection.excluded))
        items = selection.items
        if config.validation_fraction:
            results = stages.run_stage(
                "Comparing", lambda item: read_thumbnail(item.image), items, len(items)
            )
            thumbnails = [thumbnail for _, thumbnail in results]
            group_ids = group_duplicates(thumbnails) if thumbnails else ()
            items = split_items(stages.completed, group_ids, config.validation_fraction, config.seed)
        loaded_items = load_instance_maps(project, items)
        writer.write_dataset(stages.run_stage("Exporting", writer.write_item, loaded_items, len(items)))
        items = stages.completed
        _check_can_commit(destination, items, stages.skipped)
        notes = [*writer.notes, *destination.commit()]

    validation = tuple(item.image.name for item in items if item.subset == VALIDATION)
    if config.validation_fraction and not validation:
        notes.append(
            "The validation subset is empty: each image is the last of a class, or all are near-duplicates."
        )
    if first_class_only and selection.has_unselected_classes:
        notes.append(f"{config.format} exports only the first class by default. For all, use --class all.")
    return Export(
        dest=destination.path,
        format=config.format,
        classes=selection.class_names,
        photos=tuple(item.image.name for item in items),
        instance_count=sum(len(item.instances) for item in items),
        validation=validation,
        empty=tuple(item.image.name for item in items if not item.instances),
        left_out=tuple(stages.skipped),
        notes=tuple(notes),
        next_command=writer.get_next_command(),
    )


@dataclass
class _StageRunner:
    """Maps functions over items in parallel. An unreadable image is added to `skipped` instead of raising."""

    executor: ThreadExecutor
    stack: ExitStack
    progress: ProgressCallback | None
    skipped: list[Skipped]
    completed: list[ExportItem] = field(default_factory=list)
    """The items that succeeded in the latest stage."""

    def run_stage[Result](
        self, stage: str, function: Callable[[ExportItem], Result], items: Iterable[ExportItem], total: int
    ) -> Iterator[tuple[ExportItem, Result]]:
        def process_item(item: ExportItem) -> tuple[ExportItem, Result] | Skipped:
            try:
                return replace(item, instance_map=None), function(item)
            except UnreadableError as error:
                return Skipped(item.image.name, error.cause)

        self.completed = []
        results = self.executor.map(process_item, items, lambda item: prod(item.image.size))
        # After an exception, the threads must stop before their staging directory is deleted.
        self.stack.enter_context(closing(cast(Generator[Any], results)))
        for count, result in enumerate(results, 1):
            if self.progress:
                self.progress(stage, count, total)
            if isinstance(result, Skipped):
                self.skipped.append(result)
            else:
                self.completed.append(result[0])
                yield result


def _create_destination(
    project: ProjectReader, path: Path, config: ExportConfig, selection: ExportSelection
) -> Destination:
    layout, resolved = OutputLayout(project.out.resolve()), path.resolve()
    reserved_directories = {*layout.managed_directories, layout.backups}
    if resolved == layout.root or reserved_directories & {resolved, *resolved.parents}:
        raise OptionError(
            "dest", escape_unprintable(f"{path} is part of the project. Try {project.out / 'exports'}.")
        )
    inputs = [image.path for image in selection.project_images if image.path]
    if config.transforms:
        inputs.append(config.transforms)
    if isinstance(examples := project.settings.get("examples"), str):
        inputs += [Path(examples), *Path(examples).rglob("*")]

    writer_class = FORMATS[config.format]
    if path.suffix.lower() not in _FILE_SUFFIXES or path.is_dir():
        is_scene = config.format == "nerfstudio" and is_scene_directory(resolved, config.transforms)
        return DirectoryDestination(path, inputs, allow_other_files=is_scene)
    if path.suffix.lower() != writer_class.file_suffix:
        alternative = f" or a {writer_class.file_suffix} file" if writer_class.file_suffix else ""
        raise OptionError(
            "dest", f"must be a directory{alternative} for {config.format}, not a {path.suffix} file."
        )
    if config.validation_fraction:
        raise OptionError("dest", "must be a directory, because a split has two annotation files.")
    if config.keep_metadata:
        raise OptionError(
            "keep_metadata", "applies to images, and a single file has none. Export to a directory."
        )
    return FileDestination(path, inputs, writer_class.file_signature)


def _check_can_commit(
    destination: Destination, items: Sequence[ExportItem], skipped: Sequence[Skipped]
) -> None:
    failures = [image for image in skipped if image.failed]
    if failures and destination.has_earlier_export:
        heading = (
            f"{format_count(len(failures), 'image')} failed, so the earlier export in "
            f"{escape_unprintable(destination.path)} is unchanged. Restore the images, update the project "
            "with coseg run, or export the rest to a new destination."
        )
        raise InputError(format_failures(heading, failures))
    if items:
        return
    if any(image.cause == UNCERTAIN_EMPTY_REASON for image in skipped):
        raise OptionError(
            "keep_uncertain", format_failures("is not set, and no image is left to export.", skipped)
        )
    raise InputError(format_failures("No image is left to export.", skipped))
