import cv2
import numpy as np
import pytest

from coseg import Cutter, InputError
from coseg.features.deep import DeepFeatures
from coseg.interactive.auto import AutoMethod
from coseg.interactive.scores import encode_one_hot


@pytest.fixture
def cutter(create_scene):
    cutter = Cutter(create_scene()[0], "random-walker")
    cutter.add_stroke([(30, 40), (50, 50)], 1)
    cutter.add_stroke([(-20, 5), (500, 5)], 2)
    return cutter


def test_undo_and_redo_restore_masks(cutter):
    before = cutter.mask.copy()
    cutter.add_click(100, 45, 5)
    after = cutter.mask.copy()
    assert after[30, 120] == 5 != before[30, 120]
    assert cutter.undo()
    assert np.array_equal(cutter.mask, before)
    assert cutter.redo()
    assert np.array_equal(cutter.mask, after)
    assert not cutter.redo()
    assert [cutter.undo() for _ in range(4)] == [True, True, True, False]
    with pytest.raises(InputError, match="no strokes"):
        _ = cutter.mask


def test_later_stroke_or_eraser_overwrites_seeds(cutter):
    cutter.add_click(100, 45, 5)
    cutter.add_stroke([(100, 45)], 6)
    assert cutter.labels == (1, 2, 6)
    cutter.erase([(100, 45)], 4)
    assert cutter.labels == (1, 2)


def test_use_switches_method_and_keeps_prompts(cutter):
    first = cutter.probabilities()
    cutter.use("geodesic")
    assert cutter.mask[45, 40] == 1
    assert not np.allclose(cutter.probabilities(), first)


def test_label_outside_box_or_trimap_becomes_background(cutter, create_scene):
    expected = np.where(create_scene()[1] == 1, 1, 2)
    cutter.set_box((8, 13, 64, 64))
    assert np.array_equal(cutter.mask, expected)
    cutter.undo()
    trimap = np.zeros((90, 140), np.uint8)
    trimap[13:77, 8:72], trimap[40:50, 35:45] = 128, 255
    cutter.set_trimap(trimap)
    assert np.array_equal(cutter.mask, expected)


def test_stroke_outside_box_keeps_label(create_scene):
    cutter = Cutter(create_scene()[0], "graph-cut")
    cutter.set_box((-5, 13, 77, 64))
    cutter.add_stroke([(40, 45), (100, 45)], 4, radius=0)
    assert cutter.mask[45, 40:101].tolist() == [4] * 61
    assert not cutter.mask[46:, 72:].any()


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda cutter: cutter.add_click(140, 5), "140,5 is outside the image, which is 140 x 90"),
        (lambda cutter: cutter.add_click(5, 5, 255), "from 0 to 254"),
        (lambda cutter: cutter.add_click(float("nan"), 5), "must be x and y"),
        (lambda cutter: cutter.add_stroke([]), "list of x and y"),
        (lambda cutter: cutter.add_stroke([(300, 300), (400, 400)]), "outside the image"),
        (lambda cutter: cutter.add_stroke([(3, 3)], radius=-1), "radius"),
        (lambda cutter: cutter.set_box((140, 0, 10, 10)), "box 140,0,10,10 is outside the image"),
        (lambda cutter: cutter.set_box((5, 5, 0, 10)), "empty"),
        (lambda cutter: cutter.set_box((5, 5, 10)), "x, y, width and height"),
        (
            lambda cutter: cutter.add_scribbles(np.ones((140, 90), int)),
            "90 x 140 pixels .* 140 x 90.*rotated",
        ),
        (lambda cutter: cutter.set_trimap(np.ones((90, 140), int)), "no white"),
        (lambda cutter: cutter.use("mlwr"), "must be one of auto, mlrw"),
        (lambda cutter: cutter.use("mlrw", quality="best"), "uses no model, so it takes no quality='best'"),
        (lambda cutter: cutter.use("mlrw", model="user/model"), "takes no model"),
        (
            lambda cutter: cutter.use("auto", sam_model="user/model"),
            "^sam_model has no effect without quality='best'",
        ),
        (lambda cutter: cutter.add_click("5", 5), "^x must be"),
        (lambda cutter: cutter.add_stroke([(3, 3)], radius="2"), "^radius must be"),
        (lambda cutter: cutter.add_stroke([(0, 0), (2_000_000, 0)]), "2,000,000 px .* too long"),
        (lambda cutter: cutter.erase(None), "^points must be"),
        (lambda cutter: cutter.add_scribbles(7), "^source must be"),
    ],
)
def test_invalid_argument_raises_and_preserves_state(cutter, operation, message):
    before = cutter.mask
    with pytest.raises(InputError, match=message):
        operation(cutter)
    assert cutter.mask is before


def test_additional_stroke_reuses_features(create_scene, monkeypatch):
    cutter = Cutter(create_scene(3)[0])
    cutter.add_stroke([(100, 120), (140, 150)])
    assert cutter.mask[135, 70] == 1
    monkeypatch.delattr(DeepFeatures, "__call__")
    cutter.add_stroke([(70, 135)], 0)
    assert cutter.mask[135, 70] == 0


@pytest.fixture
def unstable_cutter(create_scene, monkeypatch):
    """Return a cutter whose last mask is the disk, and that now predicts half the disk and the square."""
    rgb, ground_truth = create_scene(2)
    cutter = Cutter(rgb)
    cutter.add_stroke([(90, 80), (100, 100)])
    assert np.mean(cutter.mask == (ground_truth == 1)) > 0.99

    def refine_crop(self, crop, prompts, background, logits):
        predicted = (ground_truth > 0) & (np.arange(280) >= 80)
        labels = cv2.resize(predicted[crop.region.slices].astype(np.uint8), crop.refiner.shape[::-1])
        return labels, 9 * encode_one_hot(1 - labels, prompts.label_count)

    monkeypatch.setattr(AutoMethod, "refine_crop", refine_crop)
    return cutter


# Rows and columns.
DISK_LEFT_HALF = (90, 50)
SQUARE = (70, 230)


def test_corrections_change_only_connected_pixels(unstable_cutter):
    unstable_cutter.add_click(200, 90)
    unstable_cutter.add_click(5, 5, 0)
    assert (unstable_cutter.mask[DISK_LEFT_HALF], unstable_cutter.mask[SQUARE]) == (1, 1)
    probabilities = unstable_cutter.probabilities()
    assert np.array_equal(probabilities.argmax(axis=0), unstable_cutter.mask)
    assert probabilities[1][DISK_LEFT_HALF] == pytest.approx(0.51, abs=0.01)
    unstable_cutter.add_click(60, 90, 0)
    assert (unstable_cutter.mask[DISK_LEFT_HALF], unstable_cutter.mask[SQUARE]) == (0, 1)


def test_undone_strokes_do_not_evict_previous_mask(unstable_cutter):
    for x in range(200, 212):
        unstable_cutter.add_click(x, 90)
        assert (unstable_cutter.mask[DISK_LEFT_HALF], unstable_cutter.mask[SQUARE]) == (1, 1)
        unstable_cutter.undo()
    unstable_cutter.add_click(100, 90)
    assert (unstable_cutter.mask[DISK_LEFT_HALF], unstable_cutter.mask[SQUARE]) == (1, 0)


@pytest.mark.parametrize(
    "operation",
    [
        lambda cutter: cutter.erase([(90, 80)]),
        lambda cutter: cutter.set_box((10, 10, 260, 160)),
        lambda cutter: (cutter.add_click(5, 5, 0), cutter.add_click(200, 90, 2)),
        lambda cutter: cutter.use("auto"),
    ],
)
def test_other_changes_segment_from_scratch(unstable_cutter, operation):
    operation(unstable_cutter)
    unstable_cutter.add_click(100, 90)
    assert unstable_cutter.mask[DISK_LEFT_HALF] == 0


def test_only_correction_uses_coarse_crop(monkeypatch):
    patch_counts, extract_features = [], DeepFeatures.__call__

    def record_patch_count(self, image, box=None, patch_count=None):
        patch_counts.extend([patch_count] if box else [])
        return extract_features(self, image, box, patch_count)

    monkeypatch.setattr(DeepFeatures, "__call__", record_patch_count)
    rgb = np.full((480, 580, 3), (70, 140, 70), np.uint8)
    rgb[60:120, 50:110], rgb[60:120, 340:400] = (210, 60, 50), (230, 210, 40)
    cutter = Cutter(rgb)
    for x in (80, 370):
        cutter.add_click(x, 90)
        assert cutter.mask[90, x] == 1
    cutter.erase([(5, 5)])
    assert cutter.mask[70, 350] == 1
    initial, correction, from_scratch = patch_counts
    assert correction < initial == from_scratch
