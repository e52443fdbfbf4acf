from typing import get_args

import cv2
import numpy as np
import pytest

from coseg.core.box import Box
from coseg.core.constants import CutMethod
from coseg.core.errors import InputError
from coseg.interactive.correction import corrector
from coseg.interactive.correction.corrector import EditTarget
from coseg.interactive.correction.instance_editor import InstanceEditor
from coseg.interactive.correction.multiscale_scissors import MultiscaleScissors
from coseg.interactive.correction.selector import Selector
from coseg.interactive.shapes import Polyline, rasterize_polygon
from coseg.io.images import Photo


def parse_instance_map(*rows):
    return np.array([[0 if cell == "." else int(cell) for cell in row] for row in rows])


def create_polyline(*points, radius=0):
    return Polyline.from_points(points, radius)


def compute_iou(predicted, expected):
    return (predicted & expected).sum() / (predicted | expected).sum()


@pytest.fixture
def editor():
    return InstanceEditor(
        parse_instance_map("1111..22", "1111..22", "1111....", "......33"), {1: 1, 2: 1, 3: 2}
    )


@pytest.mark.parametrize(
    ("point", "target", "instance_id", "class_id"),
    [
        ((4, 0), EditTarget(1), 1, 1),
        ((4, 0), EditTarget(2), 4, 2),
        ((4, 0), EditTarget(1, create_instance=True), 4, 1),
        ((4, 0), EditTarget(1, instance_id=3), 3, 2),
        ((1, 1), EditTarget(0), 0, None),
    ],
)
def test_apply_mask_resolves_target_instance(editor, point, target, instance_id, class_id):
    expected = editor.instance_map.copy()
    expected[point[::-1]] = instance_id
    corrector.apply_mask(editor, create_polyline(point).rasterize(editor.size), target)
    assert np.array_equal(editor.instance_map, expected)
    assert editor.classes.get(instance_id) == class_id


def test_undo_and_redo_restore_each_edit(editor):
    changes = [
        lambda: editor.merge({1, 2}),
        lambda: editor.split(create_polyline((7, 0))),
        lambda: editor.set_class({2}, 2),
        lambda: editor.split(create_polyline((1, -1), (1, 5))),
        lambda: editor.delete({3}),
        lambda: editor.paint(rasterize_polygon([(-5, -5), (7, -5), (7, 0), (-5, 0)], editor.size), 0, 0),
    ]

    def get_state():
        assert editor.areas == editor.encode_full_image().compute_areas()
        return editor.instance_map.tolist(), dict(editor.classes)

    states = [get_state()]
    for change in changes:
        assert change()
        states.append(get_state())
    assert states[-1] == (
        parse_instance_map("........", "4411..22", "4411....", "........").tolist(),
        {1: 1, 2: 2, 4: 1},
    )
    for earlier in states[-2::-1]:
        assert editor.undo()
        assert get_state() == earlier
    assert editor.is_unmodified and not editor.undo()
    for later in states[1:]:
        assert editor.redo()
        assert get_state() == later


def test_no_op_or_invalid_edit_adds_no_undo_step(editor):
    assert editor.paint(create_polyline((0, 0)).rasterize(editor.size), 1, 1) is None
    for invalid_edit in (
        lambda: editor.delete({9}),
        lambda: editor.split(create_polyline((5, 0), (5, 3))),
        lambda: editor.split(create_polyline((1, 1))),
        lambda: create_polyline((50, 50)).rasterize(editor.size),
    ):
        with pytest.raises(InputError):
            invalid_edit()
    assert not editor.can_undo


def create_partial_segmentation(scale):
    """Create three disks with noise. The mask has half of the first, all of the second and no third."""
    ground_truth = np.zeros((151 * scale, 241 * scale), np.uint8)
    for instance_id, center in enumerate([(50, 60), (130, 100), (200, 45)], 1):
        cv2.circle(ground_truth, (center[0] * scale, center[1] * scale), 30 * scale, instance_id, -1)
    colors = np.array([(70, 130, 80), (220, 50, 40), (220, 50, 40), (40, 60, 220)])
    rgb = (colors[ground_truth] + np.random.default_rng(0).integers(-8, 9, (*ground_truth.shape, 3))).astype(
        np.uint8
    )
    ids = np.where(ground_truth == 3, 0, ground_truth)
    ids[:, : 50 * scale] = 0
    return (
        ground_truth,
        InstanceEditor(ids, {1: 1, 2: 1}),
        Selector(Photo(rgb)),
        Box.from_size(ground_truth.shape[::-1]),
    )


@pytest.mark.parametrize("method", get_args(CutMethod))
def test_stroke_completes_instance_and_preserves_others(method):
    ground_truth, editor, selector, view = create_partial_segmentation(1)
    stroke = create_polyline((36, 42), (30, 60), (36, 78), radius=1)
    _, instance_id = corrector.apply_stroke(editor, selector, stroke, EditTarget(1), method, view)
    assert instance_id == 1
    assert compute_iou(editor.instance_map == 1, ground_truth == 1) > 0.85
    assert np.array_equal(editor.instance_map == 2, ground_truth == 2)


def test_large_image_correction_leaves_no_gap():
    ground_truth, editor, selector, view = create_partial_segmentation(9)

    def apply_stroke(target, *points):
        return corrector.apply_stroke(
            editor, selector, create_polyline(*(9 * np.array(points)), radius=5), target, "auto", view
        )

    crop, _ = apply_stroke(EditTarget(1), (36, 42), (30, 60), (36, 78))
    assert crop.box.area < ground_truth.size / 4
    assert np.all(editor.instance_map[cv2.erode(ground_truth, np.ones((9, 9), np.uint8)) == 1] == 1)
    assert compute_iou(editor.instance_map == 1, ground_truth == 1) > 0.98
    apply_stroke(EditTarget(2), (200, 45))
    assert editor.classes[3] == 2 and compute_iou(editor.instance_map == 3, ground_truth == 3) > 0.97
    apply_stroke(EditTarget(0), (110, 100), (150, 100))
    assert np.count_nonzero(editor.instance_map == 2) < 0.01 * np.count_nonzero(ground_truth == 2)


@pytest.mark.parametrize("method", ["auto", "graph-cut"])
def test_box_adds_instance_or_clears_pixels(method):
    ground_truth, editor, selector, _ = create_partial_segmentation(3)
    corrector.apply_box(editor, selector, Box(500, 35, 200, 200), EditTarget(1), method)
    assert compute_iou(editor.instance_map == 3, ground_truth == 3) > 0.95
    corrector.apply_box(editor, selector, Box(500, 35, 200, 200), EditTarget(0), method)
    assert editor.classes == {1: 1, 2: 1}
    assert not editor.instance_map[35:235, 500:700].any()


@pytest.mark.parametrize("level", [0, 2])
def test_scissors_follow_edge_at_each_level(level):
    disk = cv2.circle(np.zeros((403, 601, 3), np.uint8), (300, 200), 150, (255, 255, 255), -1)
    path = MultiscaleScissors(Photo(disk)).find_path((150, 200), (300, 50), level)
    assert path[[0, -1]].tolist() == [[150, 200], [300, 50]] and len(path) > 10
    assert np.abs(np.hypot(*(path - (300, 200)).T) - 150).max() <= 2 << level


def test_adding_preserves_holes_and_removing_absorbs_fragments():
    rgb = np.full((120, 160, 3), (70, 130, 80), np.uint8)
    rgb[30:90, 40:120], rgb[68:82, 70:90] = (220, 50, 40), (70, 130, 80)
    editor, selector = InstanceEditor(np.zeros((120, 160), int), {}), Selector(Photo(rgb))
    stroke = create_polyline((50, 80), (50, 45), (110, 45), (110, 80))
    corrector.apply_stroke(editor, selector, stroke, EditTarget(1), "auto", Box(0, 0, 160, 120))
    assert editor.instance_map[[35, 75, 86], 80].tolist() == [1, 0, 1]
    editor.paint(rasterize_polygon([(70, 68), (89, 68), (89, 81), (70, 81)], editor.size), 1, 1)
    corrector.apply_stroke(editor, selector, stroke, EditTarget(0), "auto", Box(0, 0, 160, 120))
    assert not editor.instance_map.any()


def test_stroke_near_boundary_adds_less_than_distant_stroke():
    def compute_relative_growth(x):
        _, editor, selector, view = create_partial_segmentation(3)
        before = editor.areas[1]
        corrector.apply_stroke(
            editor, selector, create_polyline((x, 130), (x, 230), radius=1), EditTarget(1), "auto", view
        )
        return (editor.areas[1] - before) / before

    assert compute_relative_growth(146) < 0.4 < 0.9 < compute_relative_growth(100)
