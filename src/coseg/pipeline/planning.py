"""Deciding how a run segments each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from coseg.core.digest import compute_digest
from coseg.core.executor import ThreadExecutor
from coseg.pipeline.annotations import ExampleSet, LabeledImage, compute_label_digest
from coseg.pipeline.config import RunConfig
from coseg.pipeline.indexing import ImageRecord
from coseg.pipeline.predecessors import rank_predecessors
from coseg.pipeline.templates import TemplateGroup, load_template
from coseg.storage.database import Database
from coseg.storage.layout import OutputLayout
from coseg.storage.repositories.groups import GroupRow

_MAX_DRIFT = 0.5
"""Models are kept until the added and absent images are this fraction of those at the fit. A directory that
keeps growing is then refitted at growing intervals, so the amortized work per image is constant."""


class Strategy(Enum):
    """How a group gets its models. strategies.py has a function for each."""

    RESUME = auto()
    USE_PRESET = auto()
    USE_TEMPLATE = auto()
    FIT_EXAMPLES = auto()
    FIT_CORRECTIONS = auto()
    DISCOVER = auto()


@dataclass(frozen=True, eq=False)
class GroupContext:
    """The inputs of one group, and what the database has for it.

    Attributes:
        members: All its images, in input order.
        images: The distinct ones by content hash. Copies would otherwise count as a recurring object.
        class_names: Those that its preset, template or examples define.
        fingerprint: A digest of the configuration, the examples and the template.
        predecessor: The stored group or checkpoint that it continues.
        related_groups: The other ones that share images with it, best match first.
        automatic_ids: The predecessor's segmentation ids by content hash.
    """

    name: str
    members: Sequence[ImageRecord]
    images: Mapping[str, ImageRecord]
    examples: Sequence[LabeledImage]
    template: TemplateGroup | None
    class_names: Mapping[int, str]
    fingerprint: str
    predecessor: GroupRow | None
    related_groups: Sequence[GroupRow]
    automatic_ids: Mapping[str, int]

    @cached_property
    def pending_images(self) -> list[ImageRecord]:
        """The images for which the predecessor has no valid result."""
        stale_hashes = self.predecessor.state.stale_hashes if self.predecessor else ()
        valid_hashes = self.automatic_ids.keys() - stale_hashes
        return [image for content_hash, image in self.images.items() if content_hash not in valid_hashes]


def load_group_context(
    name: str,
    members: Sequence[ImageRecord],
    example_set: ExampleSet,
    config: RunConfig,
    database: Database,
    executor: ThreadExecutor,
) -> GroupContext:
    images = {image.content_hash: image for image in members}
    examples = {
        key: labeled
        for labeled in example_set.labeled_images
        if (key := labeled.image.content_hash) in images
    }
    like = config.options.like
    template = load_template(OutputLayout(Path(like)), name, members, executor) if like else None
    if config.preset:
        class_names = dict(config.preset.class_names)
    elif template:
        class_names = template.class_names
    else:
        class_names = example_set.class_names if examples else {}
    label_digest = compute_label_digest(list(examples.values()))
    fingerprint = compute_digest(
        config.fingerprint, label_digest, class_names, template and template.fingerprint
    )
    candidates = rank_predecessors(database, name, images, fingerprint)
    if not candidates and database.corrections.read_class_ids(name):
        # All images were replaced, but the group's corrections still define class ids.
        candidates = [database.groups.get(name)]
    predecessor = candidates[0] if candidates else None
    return GroupContext(
        name,
        members,
        images,
        list(examples.values()),
        template,
        class_names,
        fingerprint,
        predecessor,
        candidates[1:],
        database.images.read_automatic_ids(predecessor.name) if predecessor else {},
    )


def plan_group(context: GroupContext, config: RunConfig, *, allow_resume: bool = True) -> Strategy:
    """Choose the strategy for a group. This has no side effects, so a restarted run makes the same choice."""
    predecessor = context.predecessor
    if allow_resume and _can_resume(context):
        return Strategy.RESUME
    if config.preset:
        return Strategy.USE_PRESET
    if context.template:
        return Strategy.USE_TEMPLATE
    if context.examples:
        return Strategy.FIT_EXAMPLES
    if (
        predecessor
        and predecessor.state.is_corrected
        and config.has_same_targets(predecessor.settings)
        and config.is_teachable
    ):
        return Strategy.FIT_CORRECTIONS
    return Strategy.DISCOVER


def _can_resume(context: GroupContext) -> bool:
    if context.predecessor is None or context.predecessor.state.config_fingerprint != context.fingerprint:
        return False
    state, stored_hashes = context.predecessor.state, context.automatic_ids.keys()
    drift = state.added_image_count + len(stored_hashes ^ context.images.keys())
    return (
        context.images.keys() <= stored_hashes
        or state.has_fixed_classes
        or drift < _MAX_DRIFT * state.fitted_image_count
    )
