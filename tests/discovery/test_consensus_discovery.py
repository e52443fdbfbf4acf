"""Unsupervised discovery by the consensus method, on synthetic features."""

from dataclasses import replace

import numpy as np
import pytest

from coseg.core.box import Box
from coseg.discovery.consensus.candidates import find_candidate_regions
from coseg.discovery.consensus.classifier import PatchClassifier
from coseg.discovery.consensus.color_subclasses import find_color_subclasses
from coseg.discovery.consensus.cooccurrence import split_cooccurring_classes
from coseg.discovery.consensus.instances import CropInstances
from coseg.discovery.consensus.prototypes import refine_by_prototype
from coseg.discovery.consensus.region_clusters import add_object_parts, cluster_regions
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

A, B = make_feature(a=1), make_feature(b=1)
PRESENT = np.ones(1, np.float32)


def test_discover_handles_any_instance_count_and_class_in_3_of_30_images():
    crops = make_crops(*["a"] * 21, "a a a", "a b", "c a", "b", "b", "b", "d", "e", "")
    model, _ = discover(crops)
    assert predict_slots(model, crops) == ["100"] * 21 + ["111", "120", "010"] + ["200"] * 3 + ["000"] * 3


def test_discover_returns_no_model_if_nothing_recurs():
    assert discover(make_crops(*"abcdefghij")) == (None, [])


@pytest.mark.parametrize("class_count", [1, 2, 3, 4])
def test_discover_returns_requested_class_count(class_count):
    crops = make_crops(*["a"] * 8, *["b"] * 5, *["c"] * 3)
    model, _ = discover(crops, class_count)
    assert model.class_count == class_count
    if class_count <= 3:
        assert predict_slots(model, crops[:8]) == ["100"] * 8


# Candidate regions


def test_prototype_matching_finds_object_that_is_not_salient():
    crops = make_crops("a", "a", "a", "a", "a", "b A", "A c")
    model, (cluster,) = discover(crops)
    assert sorted(region.image_index for region in cluster) == list(range(7))
    assert predict_slots(model, crops[-2:]) == ["010", "100"]


def test_prototype_match_expands_to_similar_salient_part():
    crop = render_crop(9, [Shape(SLOTS[0], make_feature(a=0.65, b=0.76)), Shape(SLOTS[1], B)])
    crops = [crop, *make_crops(*["a"] * 8)]
    match = refine_by_prototype(crops, [make_region(crop, SLOTS[0]).patch_clusters for crop in crops])[0]
    assert np.array_equal(match, make_region(crop, *SLOTS[:2]).patch_clusters)


def test_second_salient_object_can_form_class():
    crops = make_crops(*["a b"] * 4, *["a"] * 6)
    assert predict_slots(discover(crops)[0], crops[3:5]) == ["120", "100"]


def test_object_found_twice_is_searched_for_in_other_images():
    crops = make_crops(*["a"] * 6, "b", "b", "a B")
    assert predict_slots(discover(crops)[0], crops[-3:]) == ["200", "200", "120"]


@pytest.mark.parametrize(
    ("crop_box", "replaces_full_image"), [(Box(0, 20, 60, 80), True), (Box(120, 20, 60, 80), False)]
)
def test_detail_crop_replaces_full_image_if_it_contains_salient_object(crop_box, replaces_full_image):
    full_image, detail_crop = make_crops("a", "b")
    detail_crop = replace(detail_crop, box=crop_box)
    regions = find_candidate_regions([[full_image, detail_crop]])
    expected = [(detail_crop, True)] if replaces_full_image else [(full_image, True), (detail_crop, False)]
    assert [(region.crop, region.is_dominant) for region in regions] == expected


def test_cluster_regions_completes_partial_region():
    crops = make_crops("a", "a", "a", "a a")
    regions = [make_region(crop, SLOTS[0], image_index=index) for index, crop in enumerate(crops)]
    (cluster,) = cluster_regions(regions, len(crops), None)
    assert [measure_coverage(region, SLOTS[1]) for region in cluster if region.crop is crops[3]] == [1]


# Attachments

PEDESTAL = Box(1, 9, 4, 1)


def make_pedestal_crops(instance_id, count=5):
    shapes = [Shape(SLOTS[0], A), Shape(PEDESTAL, B, instance_id=instance_id)]
    return [render_crop(seed, shapes) for seed in range(count)]


def test_discover_attaches_dissimilar_part_that_object_attends_to():
    _, (cluster,) = discover(make_pedestal_crops(instance_id=1))
    assert [measure_coverage(region, PEDESTAL) for region in cluster] == [1] * 5


@pytest.mark.parametrize(("has_static_background", "expected"), [(False, 1), (True, 0)])
def test_recurrence_alone_attaches_part_unless_background_is_static(has_static_background, expected):
    crops = make_pedestal_crops(instance_id=2)
    if has_static_background:
        crops = [replace(crop, is_static=~crop.is_salient) for crop in crops]
    cluster = add_object_parts([make_region(crop, SLOTS[0]) for crop in crops])
    assert [measure_coverage(region, PEDESTAL) for region in cluster] == [expected] * 5


# Co-occurring classes


def embed_by_color(image, patch_count):
    """A backbone for which a red and a blue object have nothing in common."""
    rgb = image.pixels((4, 4)).astype(np.float32)
    return PatchFeatures(l2_normalize(rgb), np.ones((4, 4), np.float32), None)


def make_two_part_cluster(heights=(2, 6, 3, 5, 2, 6), lower_color=COLORS["b"], bottom=10, diversity=0.0):
    """Return regions with a red upper part of these heights, and a less salient lower part."""
    cluster = []
    for seed, height in enumerate(heights):
        upper, lower = Box(4, 2, 9, height), Box.from_corners(4, 2 + height, 13, bottom)
        lower_feature = make_feature(a=0.7, c=0.7, **{"defghi"[seed]: diversity})
        shapes = [
            Shape(upper, make_feature(a=0.7, b=0.7), color=COLORS["r"]),
            Shape(lower, lower_feature, 0.8, lower_color),
        ]
        cluster.append(make_region(render_crop(seed, shapes), upper, lower, image_index=seed))
    return cluster


def test_discover_splits_cooccurring_classes_without_reattaching_them():
    crops = [region.crop for region in make_two_part_cluster()]
    model, clusters = discover(crops, backbone=embed_by_color)
    assert model.class_count == 2
    assert [{bool(region.patch_mask[2, 8]) for region in cluster} for cluster in clusters] == [
        {True},
        {False},
    ]


@pytest.mark.parametrize("class_count", [1, None])
def test_discover_does_not_split_beyond_class_limit(class_count, monkeypatch):
    monkeypatch.setattr("coseg.discovery.consensus.unsupervised.MAX_CLASSES", 1)
    crops = [region.crop for region in make_two_part_cluster()]
    model, _ = discover(crops, class_count, embed_by_color)
    assert model.class_count == 1
    assert model.predict(crops[0]).foreground[2:10, 4:13].all()


def test_parts_that_are_similar_in_isolation_are_not_split():
    cluster = make_two_part_cluster(lower_color=COLORS["r"])
    assert split_cooccurring_classes(cluster, embed_by_color) == [cluster]


def test_parts_of_constant_proportions_are_split_only_with_allow_rigid():
    cluster = make_two_part_cluster(heights=[4] * 6)
    assert split_cooccurring_classes(cluster, embed_by_color) == [cluster]
    assert len(split_cooccurring_classes(cluster, embed_by_color, allow_rigid=True)) == 2


def test_parts_of_diverse_class_are_not_split():
    cluster = make_two_part_cluster(diversity=1.3)
    assert split_cooccurring_classes(cluster, embed_by_color) == [cluster]


def test_part_that_touches_image_border_is_dropped():
    cluster = make_two_part_cluster(bottom=12)
    (upper_half,) = split_cooccurring_classes(cluster, embed_by_color)
    assert [region.patch_mask[[2, 11], 8].tolist() for region in upper_half] == [[True, False]] * 6


# The classifier


def fit_classifier(*crop_lists):
    return PatchClassifier.fit([[make_region(crop, SLOTS[0]) for crop in crops] for crops in crop_lists])


def test_rare_cluster_responds_as_strongly_as_frequent_one():
    crops = make_crops(*["a"] * 39, "b")
    classifier = fit_classifier(crops[:-1], crops[-1:])
    frequent, rare = (
        classifier.compute_responses(crop.features[SLOTS[0].slices]).mean(axis=(0, 1)) for crop in crops[-2:]
    )
    assert rare[1] == pytest.approx(frequent[0], abs=0.08)


def test_patches_in_two_clusters_train_only_more_similar_one():
    crops = make_crops("a b", "a b", "b", "b")
    overlapping = [make_region(crop, *SLOTS[:2]) for crop in crops[:2]]
    exact = [make_region(crop, SLOTS[1]) for crop in crops[:2]] + [
        make_region(crop, SLOTS[0]) for crop in crops[2:]
    ]
    first, second = PatchClassifier.fit([overlapping, exact]).compute_responses(B)
    assert first < 0.15 < 0.7 < second


def test_weak_match_is_absent_and_scores_minus_one():
    classifier = fit_classifier(make_crops("a", "a", "a"))
    prediction = classifier.predict(render_crop(5, [Shape(SLOTS[0], make_feature(a=0.3, c=0.95))]))
    assert prediction.is_empty
    assert (prediction.scores == -1).all()


def test_weak_response_of_present_cluster_is_normalized_by_its_peak():
    classifier = fit_classifier(make_crops("a", "a", "a"))
    crop = render_crop(5, [Shape(SLOTS[0], make_feature(a=0.4, c=0.9))])
    assert classifier.compute_responses(crop.features).max() < 0.5
    assert classifier.predict(crop, PRESENT).foreground[SLOTS[0].slices].all()


@pytest.mark.parametrize(("shared_weight", "expected"), [(1.0, True), (0.0, False)])
def test_response_of_absent_cluster_is_transferred_only_to_similar_one(shared_weight, expected):
    cow, sheep = make_feature(a=1, c=shared_weight), make_feature(b=1, c=shared_weight)
    classifier = fit_classifier(
        *([render_crop(seed, [Shape(SLOTS[0], feature)]) for seed in range(4)] for feature in (cow, sheep))
    )
    crop = render_crop(5, [Shape(SLOTS[0], cow), Shape(SLOTS[2], 0.3 * cow + 0.7 * sheep)])
    foreground = classifier.predict(crop, np.array([1, -1], np.float32)).foreground
    assert set(foreground[SLOTS[2].slices].ravel()) == {expected}


@pytest.mark.parametrize(("hole_feature", "is_filled"), [(B, True), (make_feature(t=1), False)])
def test_hole_is_filled_unless_it_resembles_background(hole_feature, is_filled):
    hole = Box(7, 5, 3, 2)
    shapes = [Shape(Box(4, 2, 9, 8), A), Shape(hole, hole_feature)]
    crop = render_crop(5, shapes, background_feature=make_feature(t=1))
    foreground = fit_classifier(make_crops("a", "a", "a")).predict(crop).foreground
    assert set(foreground[hole.slices].ravel()) == {is_filled}


# Color subclasses


def test_color_in_every_image_is_class_1_and_other_recurring_color_is_class_2():
    crops = make_crops(*TEAMS)
    assert predict_slots(discover(crops)[0], crops) == [
        "120",
        "210",
        "100",
        "112",
        "100",
        "210",
        "100",
        "120",
    ]


def test_colors_that_do_not_recur_form_no_subclass():
    crops = make_crops("ar", "ab ay", "ay", "ab", "ar ab", "ay ar", "ay", "ab", "ar")
    model, _ = discover(crops)
    assert not model.color_subclasses
    assert model.class_count == 1


@pytest.mark.parametrize(("strip_height", "has_subclasses"), [(30, True), (6, False)])
def test_color_subclasses_need_few_instances_per_image(strip_height, has_subclasses):
    images = []
    for crop in make_crops(*["ar ab"] * 5):
        strip_ids = np.arange(60)[:, None] // strip_height
        instance_map = np.zeros((120, 180), np.uint16)
        instance_map[30:90, 10:50], instance_map[30:90, 70:110] = 2 * strip_ids + 1, 2 * strip_ids + 2
        images.append(CropInstances(crop, instance_map, np.ones(instance_map.max(), int)))
    assert (find_color_subclasses(images, label=1, secondary_id=2) is not None) == has_subclasses
