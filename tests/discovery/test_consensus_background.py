"""The consensus method on groups with a static background, on synthetic features."""

from dataclasses import replace

import numpy as np
import pytest

from coseg.core.box import Box
from coseg.discovery.consensus.class_model import ClassModel
from coseg.discovery.consensus.crop_features import serialize_crops
from coseg.discovery.consensus.salient_object import SalientObjectModel
from coseg.discovery.consensus.static_background import BackgroundModel, matches_location_prior
from coseg.features.deep import PatchFeatures, l2_normalize
from tests.discovery.consensus_synthetic import (
    COLORS,
    SLOTS,
    TEAMS,
    Shape,
    discover,
    make_crops,
    make_feature,
    make_region,
    measure_coverage,
    predict_slots,
    render_crop,
)

A, B, WHITE = make_feature(a=1), make_feature(b=1), COLORS["w"]


def freeze_pixels(crops, box):
    """Give `box`, in patches, the same pixels in every crop."""
    slices = Box(*(10 * value for value in box)).slices
    for crop in crops:
        crop.rgb[slices] = crops[0].rgb[slices]
    return crops


def make_moving_object_crops(*static_shapes, color=COLORS["r"]):
    boxes = [Box(1 + 4 * (seed % 3), 1 + 5 * (seed % 2), 3, 4) for seed in range(6)]
    return [
        render_crop(seed, [Shape(box, A, 0.5, color), *static_shapes], WHITE)
        for seed, box in enumerate(boxes)
    ]


@pytest.fixture(scope="module")
def turntable():
    crops = make_crops(*["ar"] * 12, "cy", "dy", "bb", "bb", "bb", "", background_color=WHITE)
    return crops, *discover(crops)


def test_salient_object_that_never_changes_is_background():
    crops = freeze_pixels(make_moving_object_crops(Shape(SLOTS[2], B, instance_id=2)), SLOTS[2])
    model, _ = discover(crops)
    assert model.class_count == 1
    foreground = model.predict(crops[0]).foreground
    assert foreground[1:5, 1:4].all()
    assert not foreground[SLOTS[2].slices].any()


def test_unchanging_part_of_moving_object_is_not_static():
    crops = freeze_pixels(make_moving_object_crops(Shape(SLOTS[2], A)), SLOTS[2])
    crop = BackgroundModel.fit(crops).suppress_static_saliency(crops[0])
    is_static = crop.is_static[crop.patch_cluster_map]
    assert is_static[-1].all()
    assert not is_static[SLOTS[2].slices].any()


def test_identical_images_have_no_static_background():
    assert BackgroundModel.fit(make_crops("ar") * 5) is None


def test_background_model_compensates_for_exposure():
    crops = make_moving_object_crops()
    darker = replace(crops[0], rgb=(crops[0].rgb * 0.85).astype(np.uint8))
    assert BackgroundModel.fit(crops).matches_image(darker)


def test_background_subtraction_skips_image_of_other_scene(turntable):
    crops, model, _ = turntable
    (other_scene,) = make_crops("ar")
    assert model.compute_foreground_logits(crops[0], crops[0]) is not None
    assert model.compute_foreground_logits(other_scene, other_scene) is None


def test_background_subtraction_skips_pixels_that_object_usually_occludes(turntable):
    crops, model, _ = turntable
    logits = model.compute_foreground_logits(crops[0], crops[0])
    assert (logits[35:85, 15:45] == 0).all()
    assert (logits[:, 70:] < -3).all()


def test_unusual_viewpoints_join_first_cluster_but_object_of_other_color_does_not(turntable):
    crops, model, clusters = turntable
    assert [sorted(region.image_index for region in cluster) for cluster in clusters] == [
        list(range(14)),
        [14, 15, 16],
    ]
    assert predict_slots(model, crops[11:]) == ["100"] * 3 + ["200"] * 3 + ["000"]


def test_recurring_viewpoint_of_same_color_is_not_second_class():
    model, _ = discover(make_crops(*["ar"] * 12, *["br"] * 4, background_color=WHITE))
    assert model.class_count == 1


def test_viewpoint_outside_sample_is_segmented_at_location_prior(turntable):
    _, model, _ = turntable
    at_prior, elsewhere = (render_crop(3, [Shape(box, make_feature(k=1))], WHITE) for box in SLOTS[::2])
    assert predict_slots(model, [at_prior, elsewhere]) == ["100", "000"]


def test_empty_location_does_not_match_prior(turntable):
    crops, model, _ = turntable
    empty = render_crop(3, [Shape(SLOTS[0], B, color=WHITE)], WHITE, background_feature=B)
    assert matches_location_prior(make_region(crops[0], SLOTS[0]), model.location_prior)
    assert not matches_location_prior(make_region(empty, SLOTS[0]), model.location_prior)


def test_products_of_different_colors_have_no_location_prior():
    model, _ = discover(make_crops(*["ar", "ab", "ay"] * 3, background_color=WHITE))
    assert model.background is not None
    assert model.location_prior is None


@pytest.mark.parametrize(("is_static", "expected_coverage"), [(True, 0), (False, 1)])
def test_lower_half_is_removed_only_if_it_is_static_turntable(is_static, expected_coverage):
    def embed_by_color(image, patch_count):
        return PatchFeatures(l2_normalize(image.pixels((4, 4))), np.ones((4, 4), np.float32), None)

    upper, lower = Box(4, 2, 8, 4), Box(4, 6, 8, 4)
    shapes = [
        Shape(upper, make_feature(a=1, b=0.8), color=(255, 0, 0)),
        Shape(lower, make_feature(a=1, c=0.8), color=(0, 0, 255)),
    ]
    crops = [render_crop(seed, shapes, WHITE) for seed in range(8)]
    _, (cluster,) = discover(freeze_pixels(crops, lower) if is_static else crops, backbone=embed_by_color)
    assert np.median([measure_coverage(region, upper) for region in cluster]) == 1
    assert np.median([measure_coverage(region, lower) for region in cluster]) == expected_coverage


def test_serialized_keys_match_stored_projects(turntable):
    crops, model, _ = turntable
    subclasses = discover(make_crops(*TEAMS))[0].color_subclasses
    assert set(replace(model, color_subclasses=subclasses).to_arrays()) == {
        *("class_ids", "kinds_with_kits", "plate", "clear", "place"),
        *(f"classifier.{key}" for key in ("slopes", "offsets", "centres", "anchors", "pulls")),
        *(f"kits0.{key}" for key in ("colours", "features", "bars", "class_ids", "colour_weight")),
    }
    assert set(SalientObjectModel.fit([]).to_arrays()) == {"looks", "wanted", "overturned"}
    assert set(serialize_crops(crops[:1])) == {
        *("place0", "rgb0", "features0", "saliency0", "summary0", "binding0"),
        *("part_of0", "part_features0", "part_bonds0", "still0"),
    }


def test_deserialized_model_keeps_background_and_color_subclasses(turntable):
    crops, model, _ = turntable
    restored = ClassModel.from_arrays(model.to_arrays())
    assert np.array_equal(restored.location_prior, model.location_prior)
    assert np.array_equal(*(item.compute_foreground_logits(crops[0], crops[0]) for item in (restored, model)))
    teams = make_crops(*TEAMS)
    assert predict_slots(ClassModel.from_arrays(discover(teams)[0].to_arrays()), teams[3:5]) == ["112", "100"]
