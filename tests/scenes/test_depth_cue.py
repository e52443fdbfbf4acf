import numpy as np
import pytest

import coseg
from benchmarks.datasets.rendered import ROOM_CLASSES, render_room
from coseg.scenes.depth_cue import DepthExample, decode_depth_cue, fit_depth_regression
from coseg.scenes.grammar import Grammar
from coseg.scenes.graph import build_scene


@pytest.fixture(scope="module")
def parsing(tmp_path_factory):
    directory = tmp_path_factory.mktemp("depth_cue")
    images, masks, _ = zip(*map(render_room, range(6)), strict=True)
    coseg.scene.train(images, masks, directory / "model", classes=ROOM_CLASSES, grammar="indoor")
    return coseg.scene.parse(directory / "model", render_room(20).rgb, directory / "out")


def test_depth_learned_from_masks_correlates_with_ground_truth(parsing):
    (result,), expected = parsing.photos, np.log(render_room(20).depth)
    predicted = decode_depth_cue(result.depth_cue, expected.shape)
    assert np.corrcoef(predicted.ravel(), expected.ravel())[0, 1] > 0.7


def test_depth_cue_changes_objects_but_not_floor(parsing):
    (result,) = parsing.photos
    scene, names = parsing.scene(result), dict(enumerate(ROOM_CLASSES, 1))
    ids = result.segmentation.runs.resize(scene.depth.shape[::-1])
    is_changed = scene.depth != build_scene(ids, result.size, result.instances, names, parsing.grammar).depth
    labels = np.array(["", *(names[instance.class_id] for instance in result.instances)])[ids]
    assert is_changed[labels == "floor"].mean() == 0
    assert is_changed[labels == "table top"].mean() > 0.9


def test_depth_cue_persists_after_edit(parsing):
    project = coseg.Project(parsing.out)
    (before,) = project.each()
    project.save(before.id, np.ones_like(before.instance_map), {1: 1}, before.revision)
    (after,) = project.each()
    assert after.state == "edited"
    assert after.depth_cue == before.depth_cue != b""


@pytest.mark.parametrize(
    ("image_count", "labeled_row_count", "is_fitted"), [(6, 180, True), (5, 180, False), (6, 60, False)]
)
def test_depth_regression_needs_six_densely_labeled_masks(image_count, labeled_row_count, is_fitted):
    mask = render_room(0).mask * (np.arange(180) < labeled_row_count)[:, None]
    example = DepthExample.from_mask(mask, (3, 4), np.arange(12), np.eye(12, dtype=np.float16))
    assert (
        fit_depth_regression([example] * image_count, ROOM_CLASSES, Grammar.parse("")) is not None
    ) == is_fitted
