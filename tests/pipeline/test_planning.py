"""The `Strategy` that `plan_group` chooses. Each image is one letter, which is also its content hash."""

from types import SimpleNamespace

import pytest

from coseg.pipeline.config import RunConfig
from coseg.pipeline.planning import GroupContext, Strategy, plan_group
from coseg.storage.group_state import GroupState
from coseg.storage.repositories.groups import GroupRow

PRESET = SimpleNamespace(name="preset", class_names={1: "wall"}, recipe="fingerprint", sources=())


def create_predecessor(fingerprint="current", settings=None, **state_fields):
    """Return a group that was fitted to the six images `abcdef`."""
    state = GroupState(fingerprint, [], {}, fitted_image_count=6, **state_fields)
    return GroupRow("", "", state, 6, 0, None, settings or {})


def create_context(hashes="abcdef", predecessor=None, examples=(), template=None):
    return GroupContext(
        name="",
        members=list(hashes),
        images={content_hash: content_hash for content_hash in hashes},
        examples=examples,
        template=template,
        class_names={},
        fingerprint="current",
        predecessor=predecessor,
        related_groups=(),
        automatic_ids=dict.fromkeys("abcdef", 1) if predecessor else {},
    )


def create_config(method="consensus", **arguments):
    return RunConfig.from_arguments(method, arguments)


@pytest.mark.parametrize(
    ("hashes", "predecessor_fields", "expected"),
    [
        ("abcdef", {}, Strategy.RESUME),
        ("abcdef", {"fingerprint": "previous"}, Strategy.DISCOVER),
        # The drift must stay below 3, which is half of the images at the fit.
        ("abcdefgh", {}, Strategy.RESUME),
        ("abcdefghi", {}, Strategy.DISCOVER),
        ("abcdg", {}, Strategy.DISCOVER),
        ("abcdefg", {"added_image_count": 1}, Strategy.RESUME),
        ("abcdefg", {"added_image_count": 2}, Strategy.DISCOVER),
        ("a", {}, Strategy.RESUME),
        ("abcdefghijklm", {"has_fixed_classes": True}, Strategy.RESUME),
    ],
)
def test_resume_depends_on_fingerprint_and_drift(hashes, predecessor_fields, expected):
    context = create_context(hashes, create_predecessor(**predecessor_fields))
    assert plan_group(context, create_config()) is expected


@pytest.mark.parametrize(
    ("method", "context_fields", "expected"),
    [
        (PRESET, {"template": "template", "examples": ["example"]}, Strategy.USE_PRESET),
        ("consensus", {"template": "template", "examples": ["example"]}, Strategy.USE_TEMPLATE),
        ("consensus", {"examples": ["example"]}, Strategy.FIT_EXAMPLES),
        ("consensus", {}, Strategy.FIT_CORRECTIONS),
        ("consensus", {"predecessor": None}, Strategy.DISCOVER),
    ],
)
def test_precedence_of_fitting_strategies(method, context_fields, expected):
    context = create_context(**{"predecessor": create_predecessor(is_corrected=True)} | context_fields)
    assert plan_group(context, create_config(method), allow_resume=False) is expected


@pytest.mark.parametrize(
    ("previous_settings", "arguments", "expected"),
    [
        ({}, {"quality": "fast"}, Strategy.FIT_CORRECTIONS),
        ({"classes": 2}, {}, Strategy.FIT_CORRECTIONS),
        ({"classes": 2}, {"classes": 2}, Strategy.FIT_CORRECTIONS),
        ({"classes": 2}, {"classes": 3}, Strategy.DISCOVER),
        ({"each": True}, {"each": True}, Strategy.FIT_CORRECTIONS),
        ({"each": True}, {}, Strategy.DISCOVER),
        ({}, {"each": True}, Strategy.DISCOVER),
        ({}, {"per_folder": True}, Strategy.FIT_CORRECTIONS),
        ({"per_folder": True}, {}, Strategy.DISCOVER),
        ({}, {"method": "miml"}, Strategy.DISCOVER),
    ],
)
def test_corrections_are_refitted_only_for_same_targets(previous_settings, arguments, expected):
    predecessor = create_predecessor("previous", previous_settings, is_corrected=True)
    assert plan_group(create_context(predecessor=predecessor), create_config(**arguments)) is expected


def test_pending_images_are_added_or_stale():
    assert create_context("abcg", create_predecessor(stale_hashes=["b", "f"])).pending_images == ["b", "g"]
