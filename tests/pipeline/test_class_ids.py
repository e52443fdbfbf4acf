"""`ClassIdMapper`. Ids from 255 are provisional."""

from itertools import islice

import pytest

from coseg.core.box import Box
from coseg.core.constants import MAX_CLASSES
from coseg.core.segmentation import Instance
from coseg.pipeline.class_ids import ClassIdMapper, iterate_free_ids


def create_instances(*class_ids):
    """Return disjoint instances in a row. The instance at index i has an area of 10 + i."""
    return [
        Instance(index + 1, class_id, Box(20 * index, 0, 10, 10), 10 + index, 1.0)
        for index, class_id in enumerate(class_ids)
    ]


def test_free_ids_ascend_and_end_with_retired_ids():
    assert list(islice(iterate_free_ids({1, 3}, {2}), 2)) == [4, 5]
    assert list(iterate_free_ids(range(4, MAX_CLASSES + 1), {2})) == [1, 3, 2]


def test_provisional_ids_are_distinct_and_above_project_ids():
    mapper = ClassIdMapper()
    assert [mapper.create_provisional_id() for _ in range(2)] == [255, 256]


@pytest.mark.parametrize(
    ("mapper_arguments", "matches", "retired_ids", "expected"),
    [
        ({}, {}, (), {257: 1, 256: 2, 255: 3}),
        ({"used_ids": [1], "names": {3: "cow"}}, {}, (), {257: 2, 256: 4, 255: 5}),
        ({}, {255: 1}, (), {255: 1, 257: 2, 256: 3}),
        ({}, {255: 2}, (1, 2), {255: 2, 257: 3, 256: 4}),
        ({"used_ids": range(2, MAX_CLASSES + 1)}, {}, (), {257: 1}),
    ],
)
def test_assign_ids_ranks_by_image_count_then_area(mapper_arguments, matches, retired_ids, expected):
    instances = {"a": create_instances(255, 256, 257), "b": create_instances(257, 9)}
    mapper = ClassIdMapper(**mapper_arguments)
    assert mapper.assign_ids(instances, matches, retired_ids) == expected
    assert mapper.used_ids >= set(expected.values())


@pytest.mark.parametrize(
    ("previous_ids", "expected"),
    [(None, {1: "cow", 2: "goat"}), ({}, {2: "goat"}), ({5: 1, 6: 2, 7: 3}, {2: "goat", 5: "cow", 6: "pig"})],
)
def test_known_names_follow_continued_classes(previous_ids, expected):
    mapper = ClassIdMapper(names={2: "goat"})
    if previous_ids is not None:
        mapper.continue_classes(previous_ids)
    assert mapper.get_known_names({1: "cow", 2: "pig"}) == expected


@pytest.mark.parametrize(
    ("previous_names", "expected"),
    [({}, {1: "pig", 2: "cow"}), ({1: "goat"}, {2: "cow"}), ({9: "cow"}, {1: "pig"})],
)
def test_inherit_names_gives_unused_names_to_unnamed_classes(previous_names, expected):
    mapper = ClassIdMapper()
    instances, source_instances = {"a": create_instances(1, 2)}, {"a": create_instances(2, 1)}
    mapper.inherit_names(instances, previous_names, source_instances, {1: "cow", 2: "pig"})
    assert mapper.names == expected


@pytest.mark.parametrize(
    ("source_names", "matches", "expected_ids", "expected_names"),
    [
        ({7: "cow"}, {7: 2}, {7: 1}, {1: "cow"}),
        ({7: "pig"}, {7: 2}, {7: 2}, {2: "pig"}),
        ({7: "pig"}, {7: 1}, {7: 3}, {3: "pig"}),
        ({}, {7: 1}, {7: 1}, {}),
        ({}, {}, {7: 3, 8: 4}, {}),
    ],
)
def test_map_foreign_ids_prefers_name_then_match(source_names, matches, expected_ids, expected_names):
    mapper = ClassIdMapper(used_ids=[1, 2])
    assert mapper.map_foreign_ids(list(expected_ids), source_names, matches, {1: "cow"}) == expected_ids
    assert mapper.names == expected_names


@pytest.mark.parametrize(
    ("requested", "previously_requested", "expected"),
    [
        ({}, {}, ["cow", "class 2", "class 3"]),
        ({1: "bull"}, {}, ["bull", "class 2", "class 3"]),
        ({1: "bull"}, {1: "bull"}, ["cow", "class 2", "class 3"]),
        ({2: "pig"}, {2: "pig"}, ["cow", "pig", "class 3"]),
        ({3: "cow"}, {}, ["class 1", "class 2", "cow"]),
        ({4: "pig"}, {}, ["cow", "class 2", "class 3"]),
    ],
)
def test_resolve_names_keeps_renaming_unless_request_changed(requested, previously_requested, expected):
    names = ClassIdMapper().resolve_names([3], {1: "cow", 2: "class 2"}, requested, previously_requested)
    assert names == dict(enumerate(expected, 1))


def test_resolve_names_drops_classes_that_do_not_continue():
    mapper = ClassIdMapper(names={4: "goat"})
    mapper.continue_classes({3: 2})
    assert mapper.resolve_names([1], {1: "cow", 2: "pig"}, {}, {}) == {1: "class 1", 3: "pig", 4: "goat"}


def test_repeated_request_overrides_template_name():
    mapper = ClassIdMapper(names={1: "template name"})
    mapper.continue_classes({})
    assert mapper.resolve_names([1], {1: "cow"}, {1: "cow"}, {1: "cow"}) == {1: "cow"}
