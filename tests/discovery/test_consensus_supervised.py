"""Fitting the consensus method to a user's examples, on synthetic features."""

import numpy as np
import pytest

from coseg.core.box import Box
from coseg.core.constants import UNLABELED
from coseg.discovery.consensus import supervised
from coseg.discovery.consensus.annotation import CropAnnotation
from coseg.discovery.consensus.classifier import PatchClassifier
from coseg.discovery.consensus.salient_object import SalientObjectModel
from coseg.discovery.consensus.training_sets import build_training_sets
from tests.discovery.consensus_synthetic import (
    COLORS,
    SLOTS,
    TEAMS,
    Shape,
    annotate_slots,
    discover,
    make_crops,
    make_feature,
    predict_slots,
    render_crop,
)

A = make_feature(a=1)


def fit_example(crops, annotation, others_from=None):
    return supervised.fit_to_annotations(crops, [annotation], *discover(crops), others_from)


def collect_patch_labels(annotation, box):
    return set(annotation.patch_cluster_labels[annotation.crop.patch_cluster_map[box.slices]].ravel())


def test_thin_stroke_survives_downsampling():
    (crop,) = make_crops("a")
    strokes = np.full((1200, 1800), UNLABELED, np.uint8)
    strokes[600, 150:450] = 4
    assert 4 in CropAnnotation.from_label_map(crop, strokes).patch_cluster_labels


def test_patches_adjacent_to_mask_are_not_background_examples():
    adjacent, distant = Box(5, 3, 1, 6), Box(12, 3, 1, 6)
    shapes = [Shape(SLOTS[0], A), Shape(adjacent, make_feature(b=1)), Shape(distant, make_feature(c=1))]
    annotation = annotate_slots(render_crop(0, shapes), 1)
    assert [collect_patch_labels(annotation, shape.box) for shape in shapes] == [{1}, {UNLABELED}, {0}]


def test_label_that_resembles_background_is_ignored():
    assert set(annotate_slots(make_crops("a")[0], 1, 0, 2).patch_cluster_labels) - {UNLABELED} == {0, 1}


def test_label_on_minority_of_patch_cluster_is_not_reliable():
    (crop,) = make_crops("a")
    label_map = np.zeros((120, 180), np.uint8)
    label_map[30:90, 10:50] = np.arange(40) % 10 < 4
    annotation = CropAnnotation.from_label_map(crop, label_map)
    assert 1 in annotation.patch_cluster_labels
    assert 1 not in annotation.reliable_labels


@pytest.mark.parametrize(("spec", "expected"), [("ar ab", [[1, 2]]), ("ar bb", [[1], [2]])])
def test_classes_that_differ_only_in_color_share_training_set(spec, expected):
    training_sets = build_training_sets([annotate_slots(make_crops(spec)[0], 1, 2)])
    assert [training_set.annotated_ids for training_set in training_sets] == expected


@pytest.mark.parametrize(
    ("example_index", "label", "others_from", "expected"),
    [(6, 7, None, ["000", "700"]), (6, 7, 8, ["800", "700"]), (0, 0, None, ["000", "100"])],
)
def test_example_selects_labels_or_rejects_cluster(example_index, label, others_from, expected):
    crops = make_crops(*["a"] * 6, *["b"] * 4)
    model = fit_example(crops, annotate_slots(crops[example_index], label), others_from)
    assert predict_slots(model, [crops[1], crops[-1]]) == expected


@pytest.mark.parametrize("background", [0, UNLABELED])
def test_mask_or_stroke_adds_class_that_is_never_salient(background):
    crops = make_crops("a B", "a", "a", "B a", "a", "a")
    model = fit_example(crops, annotate_slots(crops[0], 0, 3, background=background))
    assert predict_slots(model, crops[2:4]) == ["000", "300"]


@pytest.fixture
def training_crops(monkeypatch):
    """For each fit of the classifier, the set of crops that contain its first cluster."""
    calls, fit = [], PatchClassifier.fit

    def record_fit(clusters):
        calls.append({region.crop for region in clusters[0]})
        return fit(clusters)

    monkeypatch.setattr(PatchClassifier, "fit", record_fit)
    return calls


def test_undiscovered_class_gets_pseudo_labels_by_prototype_matching(training_crops):
    crops = make_crops("B", "B", "a B", "a")
    supervised.fit_to_annotations(crops, [annotate_slots(crops[0], 1)], None, [], None)
    assert training_crops[0] == set(crops[:3])


def test_self_training_adds_matches_that_prototype_matching_missed(training_crops, monkeypatch):
    monkeypatch.setattr(supervised, "find_matching_regions", lambda *_: [])
    crops = make_crops("a", "a", "a", "b")
    supervised.fit_to_annotations(crops, [annotate_slots(crops[0], 1)], None, [], None)
    assert training_crops == [{crops[0]}, set(crops[:3])]


def test_rejected_part_of_cluster_becomes_background_cluster():
    features = make_feature(a=1, b=0.9), make_feature(a=1, c=0.9)
    crops = [render_crop(seed, [Shape(SLOTS[0], features[seed % 2])]) for seed in range(8)]
    annotations = [annotate_slots(crops[0], 1), annotate_slots(crops[1], 0)]
    model = supervised.fit_to_annotations(crops, annotations, *discover(crops, class_count=1), None)
    assert model.class_ids.tolist() == [1, 0]
    assert predict_slots(model, crops[2:4]) == ["100", "000"]


def test_kernel_correction_moves_response_to_label():
    crops = make_crops("a b", *["a B"] * 19)
    training_sets = build_training_sets([annotate_slots(crop, 1, 0) for crop in crops[1:]])
    classifier = supervised._fit_classifier(training_sets, [annotate_slots(crops[0], 1, 1)])
    assert classifier.compute_responses(crops[0].features[SLOTS[1].slices]).min() > 0.7


def test_part_that_graph_cut_loses_gets_higher_response(monkeypatch):
    crops = make_crops("a", "a", "a", "a")
    annotation, features = annotate_slots(crops[0], 1), crops[0].features[SLOTS[0].slices]
    baseline = fit_example(crops, annotation).classifier.compute_responses(features)
    monkeypatch.setattr(supervised, "refine_labels", lambda rgb, _: np.zeros(rgb.shape[:2], np.uint8))
    assert (fit_example(crops, annotation).classifier.compute_responses(features) > baseline + 0.5).all()


@pytest.mark.parametrize(("labels", "expected"), [([0, 1], "001"), ([5, 2], "552")])
def test_example_assigns_class_ids_to_color_subclasses(labels, expected):
    crops = make_crops(*TEAMS)
    assert predict_slots(fit_example(crops, annotate_slots(crops[0], *labels)), [crops[3]]) == [expected]


def test_hard_negative_is_rejected_by_color_not_by_features():
    crops = make_crops("ar ab", "ab", "ar", "ay")
    model = fit_example(crops, annotate_slots(crops[0], 1, 0, background=UNLABELED))
    assert model.predict(crops[0]).scores[0][SLOTS[1].slices].min() > 0.5
    assert predict_slots(model, crops) == ["100", "000", "100", "100"]


@pytest.mark.parametrize(("example_index", "has_prior"), [(0, True), (-1, False)])
def test_location_prior_is_kept_only_for_its_own_cluster(example_index, has_prior):
    crops = make_crops(*["ar"] * 9, *["bb"] * 3, background_color=COLORS["w"])
    model = fit_example(crops, annotate_slots(crops[example_index], 1))
    assert model.background is not None
    assert (model.location_prior is not None) == has_prior


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ((1, 1, 0), ["110", "110", "100", "100"]),
        ((1, 0, 0), ["100", "010", None, "100"]),
        ((1, 1, 1), ["111", "110", "100", "110"]),
    ],
)
def test_salient_object_correction_transfers_to_similar_patches(labels, expected):
    crops = make_crops("a p O", "p b", "p", "c O")
    arrays = SalientObjectModel.fit([annotate_slots(crops[0], *labels)]).to_arrays()
    models = [SalientObjectModel.from_arrays(arrays).fit_image(crop) for crop in crops]
    assert [
        model and predict_slots(model, [crop])[0] for model, crop in zip(models, crops, strict=True)
    ] == expected
