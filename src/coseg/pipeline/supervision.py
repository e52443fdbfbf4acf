"""Fitting a model to the user's examples or corrections."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable, format_truncated_list
from coseg.pipeline.annotations import LabeledImage, collect_scribbles, read_stored_labels
from coseg.pipeline.cascade import ModelCascade, select_reference_images
from coseg.pipeline.class_ids import select_provisional
from coseg.pipeline.class_matching import InstancesByImage, match_parent_classes, read_group_instances
from coseg.pipeline.config import RunConfig
from coseg.pipeline.identity import resolve_content_hashes
from coseg.pipeline.indexing import ImageRecord, index_images
from coseg.pipeline.inputs import InputImage
from coseg.pipeline.method_runner import FittedModel, MethodRunner
from coseg.storage.database import Database
from coseg.storage.group_state import GroupState

_MAX_LABELED_IMAGES = 60


def fit_supervised(
    cascade: ModelCascade,
    config: RunConfig,
    images: Sequence[ImageRecord],
    labeled_images: Sequence[LabeledImage],
    existing: InstancesByImage | None,
    targets: Sequence[ImageRecord] | None,
) -> FittedModel:
    """Add a stage that is fitted to `labeled_images` and a sample of `images`.

    Args:
        existing: Earlier results, whose classes continue even if no label shows them. Without it, the labels
            alone define the classes.
        targets: The images to segment. By default only the sample is.
    """
    runner, method = cascade.runner, config.method
    sample = runner.draw_sample(method, images, [select_reference_images(existing or {}, method.sample_size)])
    selected = _select_training_images(labeled_images)
    readable = runner.describe_images(method, [labeled.image for labeled in selected])
    selected = [labeled for labeled in selected if labeled.image in readable]
    if labeled_images and not selected:
        raise InputError("None of the images to learn from can be read.")
    class_ids = {class_id: class_id for labeled in labeled_images for class_id in labeled.class_ids}
    first_discovered_id = None if existing is None else max(class_ids, default=0) + 1
    model = runner.fit_model(method, config.fingerprint, sample, selected, first_discovered_id)
    stage = cascade.run_stage(model, class_ids, sample if targets is None else targets)
    if existing is not None:
        cascade.replace_provisional_ids(
            match_parent_classes(select_provisional(cascade.get_instances()), existing)
        )
        for class_id in range(1, model.learned.class_count + 1):
            stage.class_ids.setdefault(class_id, 0)
    return model


def fit_to_corrections(
    cascade: ModelCascade,
    config: RunConfig,
    source: Database,
    group: str,
    images: Sequence[ImageRecord],
    targets: Literal["all", "unlabeled", "sample"],
) -> tuple[FittedModel, GroupState]:
    """Add a stage that is fitted to the corrections of `group` in `source`, and return the new group state.

    With `targets="all"` the stage replaces every result, so the examples of the earlier run are not used.
    """
    with source.begin_read():
        labeled_images = read_stored_labels(source, group, images, with_examples=targets != "all")
        existing, digest = read_group_instances(source, group), source.corrections.compute_digest(group)
        state = source.groups.get_state(group)
    if targets != "sample":  # The predictions for a template's sample are reused by the run that follows it.
        cascade.scribbles |= collect_scribbles(labeled_images)
    masked = {labeled.image.content_hash for labeled in labeled_images if labeled.segmentation}
    unlabeled = [image for image in images if image.content_hash not in masked]
    target_images = {"all": images, "unlabeled": unlabeled, "sample": None}[targets]
    model = fit_supervised(cascade, config, images, labeled_images, existing, target_images)
    return model, replace(
        state,
        stages=cascade.stages,
        feature_weights=model.feature_weights,
        is_single_image=False,
        has_fixed_classes=True,
        is_corrected=True,
        corrections_digest=digest,
        stale_hashes=sorted(existing.keys() - cascade.predictions.keys() - masked),
    )


def index_group_images(source: Database, group: str, runner: MethodRunner) -> list[ImageRecord]:
    """Return the distinct images of `group` in `source` whose files still have the recorded pixels.

    Raises:
        InputError: A corrected image is not among them.
    """
    results = source.results.read_images({"group": group})
    expected = {
        InputImage(result.name, result.mask_name, path): result.content_hash
        for result in results
        if (path := result.path)
    }
    images, _ = index_images(list(expected), runner.database, runner.executor, runner.progress)
    images = resolve_content_hashes(source, images, runner.executor)
    unchanged = {image.content_hash: image for image in images if image.content_hash == expected[image.input]}
    missing_hashes = {row.content_hash for row in source.corrections.read_rows(group)} - unchanged.keys()
    if names := [result.name for result in results if result.content_hash in missing_hashes]:
        raise InputError(
            "These corrected images have moved or changed: "
            f"{escape_unprintable(format_truncated_list(names))}. "
            "Run coseg on their directory into their project again: your edits will be kept."
        )
    return list(unchanged.values())


def _select_training_images(labeled_images: Sequence[LabeledImage]) -> list[LabeledImage]:
    """Return the first `_MAX_LABELED_IMAGES`, and after those any that adds a class."""
    selected: list[LabeledImage] = []
    class_ids: set[int] = set()
    for labeled in labeled_images:
        if len(selected) < _MAX_LABELED_IMAGES or labeled.class_ids - class_ids:
            selected.append(labeled)
            class_ids |= labeled.class_ids
    return selected
