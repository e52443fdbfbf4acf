import re

import numpy as np
import pytest
from skimage.measure import label

from benchmarks.datasets.rendered import ROOM_CLASSES, render_room
from coseg import InputError, Segmentation
from coseg.scenes.grammar import Grammar, read_indoor_grammar_text
from coseg.scenes.graph import build_scene

INDOOR = Grammar.parse(read_indoor_grammar_text())


def build_scene_from_mask(mask, names, grammar=INDOOR):
    regions = label(mask)
    classes = [mask[regions == region_id][0] for region_id in range(1, regions.max() + 1)]
    segmentation = Segmentation.from_regions(regions, classes, [1.0] * len(classes), 1.0)
    return build_scene(
        segmentation.instance_map,
        mask.shape[::-1],
        segmentation.instances,
        dict(enumerate(names, 1)),
        grammar,
    )


def list_relations(scene):
    labels = {node.id: node.label for node in scene.nodes}
    return {f"{labels[source]} {relation} {labels[target]}" for source, relation, target in scene.edges}


@pytest.mark.parametrize("seed", range(3))
def test_rendered_room_has_expected_hierarchy_and_depths(seed):
    rendered = render_room(seed, 160)
    scene = build_scene_from_mask(rendered.mask, ROOM_CLASSES)
    assert list_relations(scene) >= {
        "table legs part-of table",
        "table top part-of table",
        "chair legs part-of chair",
        "table part-of foreground",
        "door part-of wall",
        "window part-of wall",
        "carpet part-of floor",
        "floor part-of background",
        "background part-of scene",
        "table legs on floor",
        "table top above table legs",
        "ceiling above wall",
    }
    assert "table top on floor" not in list_relations(scene)
    table, chair, door = (
        np.median(scene.depth[rendered.mask == ROOM_CLASSES.index(name) + 1])
        for name in ("table top", "chair top", "door")
    )
    assert table < chair < door
    floor = np.isin(rendered.mask, (2, 6))
    assert np.median(scene.depth[floor] / rendered.depth[floor]) == pytest.approx(1, abs=0.25)
    distances = [z for contour in scene.free_floor for _, z in contour]
    assert min(distances) == pytest.approx(scene.depth[floor].min(), abs=0.1)


def test_support_propagates_depth_and_every_relation_is_detected():
    names = ("wall", "floor", "table", "objects", "sofa", "chair", "picture")
    mask = np.ones((120, 160), np.uint8)
    mask[60:] = 2
    mask[45:70, 70:150] = 5
    mask[65:105, 40:100] = 3
    mask[35:68, 45:55] = 4
    mask[70:105, 10:35] = 6
    mask[20:38, 90:130] = 7
    scene = build_scene_from_mask(mask, names)
    assert list_relations(scene) >= {
        "objects on table",
        "table on floor",
        "picture on wall",
        "picture above sofa",
        "chair beside table",
        "table in front of sofa",
    }
    depths = {node.label: node.depth for node in scene.nodes}
    assert depths["objects"] < depths["sofa"], "higher in the image, but on the nearer support"


def test_empty_grammar_gives_no_hierarchy():
    scene = build_scene_from_mask(render_room(0, 160).mask, ROOM_CLASSES, Grammar.parse(""))
    assert {edge.target for edge in scene.edges if edge.relation == "part-of"} == {scene.nodes[-1].id}


def test_empty_mask_gives_only_root_node():
    assert [node.kind for node in build_scene_from_mask(np.zeros((9, 12), np.uint8), ROOM_CLASSES).nodes] == [
        "scene"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('forground = ["a"]', "'forground'; perhaps 'foreground'"),
        ('foreground = "table"', "foreground must be a list"),
        ('foreground = ["a"]\nbackground = ["A"]', "'a' is in both"),
        ('foreground = ["table"]\n[parts]\ntabel = ["legs"]', "[parts] has the unknown name 'tabel'"),
        ('foreground = ["a", "b"]\n[parts]\na = ["b"]', "parts.a lists 'b'"),
        ('foreground = ["a"]\n[on]\na = ["flor"]', "on.a has the unknown name 'flor'"),
        ('foreground = ["a"]\n[height]\na = "75 cm"', "height.a must be a number"),
        ('background = ["a"]\n[room]\nfloor = "b"', "room.floor has the unknown name 'b'"),
        ("on = 3", "on must be a table"),
        ("\nforeground = [table]", "line 2"),
    ],
)
def test_invalid_grammar_error_names_entry(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Grammar.parse(text)
