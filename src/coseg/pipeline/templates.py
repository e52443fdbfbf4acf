"""The `like` option: using the classes and corrections of a finished run, which is only read."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from coseg.core.digest import compute_digest
from coseg.core.errors import InputError, Option, OptionError
from coseg.core.executor import ThreadExecutor
from coseg.core.text import escape_unprintable
from coseg.pipeline.annotations import LabeledImage, read_stored_labels
from coseg.pipeline.cascade import ModelCascade
from coseg.pipeline.class_ids import ClassIdMapper
from coseg.pipeline.config import RunConfig
from coseg.pipeline.identity import resolve_content_hashes
from coseg.pipeline.indexing import ImageRecord
from coseg.pipeline.method_runner import FittedModel, MethodRunner
from coseg.pipeline.supervision import fit_to_corrections, index_group_images
from coseg.storage.cache import ImageCache
from coseg.storage.database import Database, open_finished_database
from coseg.storage.group_state import CascadeStage, GroupState
from coseg.storage.layout import OutputLayout


class TemplateGroup(NamedTuple):
    """The group of the earlier run that a group of this run follows.

    Attributes:
        masks: The user's masks of the images that both groups have.
        has_unapplied_edits: It has edits that its models were not fitted to.
    """

    layout: OutputLayout
    name: str
    state: GroupState
    class_names: dict[int, str]
    masks: list[LabeledImage]
    has_unapplied_edits: bool
    fingerprint: str


def load_template(
    layout: OutputLayout, name: str, images: Sequence[ImageRecord], executor: ThreadExecutor
) -> TemplateGroup:
    with open_finished_database(layout, read_only=True) as database, database.begin_read():
        groups = database.groups.list_names()
        if len(groups) > 1 and name not in groups:
            raise OptionError(
                "like",
                t"names a run with a group for each subdirectory, but none for "
                t"{escape_unprintable(name or 'the top')}. "
                t"Use {Option('per_folder', True)}, with subdirectories of the same names.",
            )
        group = name if name in groups else groups[0]
        state, digest = database.groups.get_state(group), database.corrections.compute_digest(group)
        edited = {row.content_hash for row in database.corrections.read_rows(group) if row.is_edited}
        has_edits = any(
            row.group == group and row.content_hash in edited for row in database.images.read_rows()
        )
        return TemplateGroup(
            layout,
            group,
            state,
            database.classes.read_names(group),
            _read_shared_masks(database, group, images, executor),
            has_edits and digest != state.corrections_digest,
            compute_digest([(stage.model_key, stage.class_ids) for stage in state.stages], digest),
        )


def load_template_models(
    template: TemplateGroup, config: RunConfig, runner: MethodRunner
) -> list[tuple[FittedModel, CascadeStage]]:
    """Copy the template's models into `runner`'s database, or fit one to its unapplied edits."""
    config.require_teachable()
    root, cache_key = escape_unprintable(template.layout.root), config.method.cache_key
    with open_finished_database(template.layout, read_only=True) as source:
        if template.has_unapplied_edits:
            read_only_cache = ImageCache(template.layout.cache, 0)
            runner = replace(runner, cache=read_only_cache, early_mask_names=(), failures={})
            images, cascade = (
                index_group_images(source, template.name, runner),
                ModelCascade(runner, ClassIdMapper()),
            )
            model, state = fit_to_corrections(cascade, config, source, template.name, images, "sample")
            return [(model, state.stages[0])]
        if template.state.is_single_image:
            raise InputError(
                f"{root} is a run on one image, which has no model. Correct it, or use examples."
            )
        models = []
        for stage in template.state.stages:
            if content := source.models.load(stage.model_key, cache_key):
                runner.database.models.save(stage.model_key, cache_key, content)
            if not (loaded := runner.load_model(config.method, stage.model_key)):
                raise InputError(
                    f"{root} was made with another model, device or version. Run it again as this one is."
                )
            models.append((loaded, stage))
        return models


def _read_shared_masks(
    database: Database, group: str, images: Sequence[ImageRecord], executor: ThreadExecutor
) -> list[LabeledImage]:
    """Return the user's masks in `group` for those of `images` that have the same pixels.

    Only an image with the file name of a masked one is decoded for comparison.
    """
    labeled_hashes = {row.content_hash for row in database.corrections.read_rows(group)}
    labeled_hashes |= {row.content_hash for row in database.examples.read_rows(group)}
    rows = [row for row in database.images.read_rows() if row.content_hash in labeled_hashes]
    file_names, file_hashes = {PurePosixPath(row.name).name for row in rows}, {row.file_hash for row in rows}
    candidates = [
        image
        for image in images
        if PurePosixPath(image.input.name).name in file_names or image.file_hash in file_hashes
    ]
    resolved = resolve_content_hashes(database, candidates, executor)
    originals = dict(zip([*images, *resolved], [*images, *candidates], strict=True))
    return [
        mask._replace(image=originals[mask.image])
        for mask in read_stored_labels(database, group, originals)
        if mask.segmentation
    ]
