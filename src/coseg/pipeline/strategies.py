"""Segmenting one group, by each `Strategy`. None of them changes the committed results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from coseg.pipeline.annotations import LabeledImage, collect_scribbles, read_stored_labels
from coseg.pipeline.cascade import ModelCascade
from coseg.pipeline.class_ids import ClassIdMapper, select_provisional
from coseg.pipeline.class_matching import (
    InstancesByImage,
    count_images_per_class,
    match_classes,
    read_group_instances,
)
from coseg.pipeline.config import RunConfig
from coseg.pipeline.indexing import ImageRecord
from coseg.pipeline.method_runner import MethodRunner
from coseg.pipeline.planning import GroupContext, Strategy, plan_group
from coseg.pipeline.rare_classes import discover_rare_classes
from coseg.pipeline.supervision import fit_supervised, fit_to_corrections
from coseg.pipeline.templates import load_template_models
from coseg.storage.group_state import GroupState


@dataclass(frozen=True, eq=False)
class GroupResult:
    """A segmented group, ready to be committed. `examples` are the labels to store with it."""

    context: GroupContext
    cascade: ModelCascade
    state: GroupState
    examples: Sequence[LabeledImage] = ()
    is_resumed: bool = False

    @property
    def images(self) -> list[ImageRecord]:
        """The members that have a prediction."""
        return [image for image in self.context.members if image.content_hash in self.cascade.predictions]

    @property
    def predecessor_name(self) -> str | None:
        return self.context.predecessor.name if self.context.predecessor else None

    @property
    def is_resumed_in_place(self) -> bool:
        return self.is_resumed and self.predecessor_name == self.context.name


def segment_group(context: GroupContext, config: RunConfig, runner: MethodRunner) -> GroupResult | None:
    """Return `None` if no image of the group could be read."""
    result = _resume(context, config, runner) if plan_group(context, config) is Strategy.RESUME else None
    if result is None:
        if config.options.annotation_paths:
            config.require_teachable()
        result = _FITTING_STRATEGIES[plan_group(context, config, allow_resume=False)](context, config, runner)
    return result if result and result.images else None


def _resume(context: GroupContext, config: RunConfig, runner: MethodRunner) -> GroupResult | None:
    """Segment only the pending images, with the predecessor's models. Returns `None` if those are lost."""
    assert context.predecessor
    database, name, state = runner.database, context.predecessor.name, context.predecessor.state
    used_ids = {
        *state.class_ids,
        *database.classes.read_names(name),
        *database.steps.read_removed_class_ids(name),
    }
    cascade = ModelCascade(runner, ClassIdMapper(used_ids), collect_scribbles(context.examples))
    valid_hashes = context.images.keys() - {image.content_hash for image in context.pending_images}
    for content_hash, prediction in runner.load_predictions(
        {key: context.automatic_ids[key] for key in valid_hashes}
    ).items():
        cascade.predictions[content_hash] = prediction, {}
    for stage in state.stages:
        if not (empty_images := cascade.select_empty_images(context.pending_images)):
            cascade.stages.append(stage)
        elif model := runner.restore_model(config.method, stage, context.images):
            cascade.run_stage(model, stage.class_ids, empty_images)
        else:
            return None
    if cascade.select_empty_images(context.pending_images) and not state.has_fixed_classes:
        discover_rare_classes(
            cascade, config.method, config, list(context.images.values()), context.automatic_ids
        )
    cascade.assign_class_ids()
    state = replace(
        state,
        stages=cascade.stages,
        added_image_count=state.added_image_count
        + len(cascade.predictions.keys() - context.automatic_ids.keys()),
        stale_hashes=[key for key in state.stale_hashes if key not in cascade.predictions],
    )
    return GroupResult(context, cascade, state, is_resumed=True)


def _use_preset(context: GroupContext, config: RunConfig, runner: MethodRunner) -> GroupResult:
    cascade = _create_cascade(context, runner)
    model = runner.fit_model(config.method, config.fingerprint, [])
    cascade.run_stage(
        model, {class_id: class_id for class_id in context.class_names}, list(context.images.values())
    )
    cascade.assign_class_ids()
    return GroupResult(context, cascade, _create_state(context, cascade, model.feature_weights))


def _use_template(context: GroupContext, config: RunConfig, runner: MethodRunner) -> GroupResult:
    assert context.template
    cascade = _create_cascade(context, runner)
    for model, stage in load_template_models(context.template, config, runner):
        cascade.run_stage(model, stage.class_ids, cascade.select_empty_images(list(context.images.values())))
    cascade.assign_class_ids()
    state = _create_state(context, cascade, context.template.state.feature_weights)
    return GroupResult(context, cascade, state, context.template.masks)


def _fit_examples(context: GroupContext, config: RunConfig, runner: MethodRunner) -> GroupResult:
    """A correction replaces the example of its image. After an apply, all corrections are used."""
    cascade, images, predecessor = (
        _create_cascade(context, runner),
        list(context.images.values()),
        context.predecessor,
    )
    is_corrected = bool(predecessor and predecessor.state.is_corrected)
    examples = {labeled.image.content_hash: labeled for labeled in context.examples}
    stored = (
        read_stored_labels(runner.database, predecessor.name, images, with_examples=False)
        if predecessor
        else []
    )
    corrections = {
        key: labeled for labeled in stored if (key := labeled.image.content_hash) in examples or is_corrected
    }
    labeled_images = [
        *corrections.values(),
        *(labeled for key, labeled in examples.items() if key not in corrections),
    ]
    model = fit_supervised(cascade, config, images, labeled_images, None, images)
    cascade.assign_class_ids()
    cascade.mapper.continue_classes(
        match_classes(cascade.get_instances(), _read_previous_instances(context, runner))
    )
    state = _create_state(context, cascade, model.feature_weights, is_corrected=is_corrected)
    return GroupResult(context, cascade, state, context.examples)


def _fit_corrections(context: GroupContext, config: RunConfig, runner: MethodRunner) -> GroupResult:
    """Repeat the predecessor's apply, merge or delete under new options. All its classes continue."""
    assert context.predecessor
    cascade, images = ModelCascade(runner, ClassIdMapper()), list(context.images.values())
    _, fitted = fit_to_corrections(cascade, config, runner.database, context.predecessor.name, images, "all")
    state = _create_state(
        context,
        cascade,
        fitted.feature_weights,
        is_corrected=True,
        corrections_digest=fitted.corrections_digest,
    )
    return GroupResult(context, cascade, state)


def _discover_classes(context: GroupContext, config: RunConfig, runner: MethodRunner) -> GroupResult | None:
    """Fit without labels. A class that overlaps one of the predecessor gets its id."""
    cascade, method, images = _create_cascade(context, runner), config.method, list(context.images.values())
    sample = runner.draw_sample(method, images)
    if is_single_image := len(runner.filter_readable(images)) == 1 and not config.is_each:
        method = config.single_image_method
        sample = runner.draw_sample(method, images)
    if not sample:
        return None
    model = runner.fit_model(method, config.fingerprint, sample)
    cascade.run_stage(model, {1: 1} if config.is_each else {}, images)
    if not config.is_each:
        discover_rare_classes(cascade, method, config, images, {image.content_hash for image in sample})
    previous = _read_previous_instances(context, runner)
    matches = match_classes(select_provisional(cascade.get_instances()), previous)
    # While any class continues, a new class does not get the id of one that has disappeared.
    cascade.assign_class_ids(matches, count_images_per_class(previous) if matches else ())
    cascade.mapper.continue_classes({class_id: class_id for class_id in matches.values()})
    state = _create_state(
        context,
        cascade,
        model.feature_weights,
        is_single_image=is_single_image,
        has_fixed_classes=config.is_each,
    )
    return GroupResult(context, cascade, state)


_FITTING_STRATEGIES: dict[Strategy, Callable[[GroupContext, RunConfig, MethodRunner], GroupResult | None]] = {
    Strategy.USE_PRESET: _use_preset,
    Strategy.USE_TEMPLATE: _use_template,
    Strategy.FIT_EXAMPLES: _fit_examples,
    Strategy.FIT_CORRECTIONS: _fit_corrections,
    Strategy.DISCOVER: _discover_classes,
}


def _create_cascade(context: GroupContext, runner: MethodRunner) -> ModelCascade:
    """Create an empty cascade that reserves the class ids used by the predecessor's corrections."""
    corrected_ids = (
        runner.database.corrections.read_class_ids(context.predecessor.name) if context.predecessor else set()
    )
    mapper = ClassIdMapper(corrected_ids, context.class_names)
    mapper.continue_classes({class_id: class_id for class_id in corrected_ids})
    return ModelCascade(runner, mapper, collect_scribbles(context.examples))


def _create_state(
    context: GroupContext, cascade: ModelCascade, feature_weights: dict[str, float], **fields: Any
) -> GroupState:
    state = GroupState(
        context.fingerprint, cascade.stages, feature_weights, len(context.images), has_fixed_classes=True
    )
    return replace(state, **fields)


def _read_previous_instances(context: GroupContext, runner: MethodRunner) -> InstancesByImage:
    return read_group_instances(runner.database, context.predecessor.name) if context.predecessor else {}
