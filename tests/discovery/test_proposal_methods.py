"""Tests of `MultiSearch` and `Miml` on synthetic groups. No network is loaded."""

import cv2
import numpy as np
import pytest

from coseg.core.errors import OptionError
from coseg.discovery.atoms import AtomizedImage
from coseg.discovery.miml import Miml
from coseg.discovery.miml.learners import LEARNERS
from coseg.discovery.multisearch import MultiSearch
from coseg.discovery.multisearch.graph import solve_graph
from coseg.discovery.multisearch.search import compute_adaptive_threshold
from coseg.features.deep import PatchFeatures, l2_normalize
from coseg.io.images import Photo
from coseg.regions.proposals.classical import ClassicalSource
from coseg.regions.proposals.deep import DeepSource
from coseg.regions.proposals.source import Proposals

COLORS = {
    "r": (220, 30, 30),
    "b": (30, 50, 220),
    "y": (240, 220, 20),
    "m": (230, 40, 230),
    "c": (20, 230, 230),
}
BACKGROUND = (110, 125, 105)


def create_scene(disks, seed, striped=False):
    """Return an image with a disk for each color code in `disks`, and the code of each pixel."""
    rng = np.random.default_rng(seed)
    color_codes = np.zeros((90, 160), np.uint8)
    for column, color_code in zip(rng.permutation(3), disks, strict=False):
        center = (35 + 45 * int(column), int(rng.integers(32, 58)))
        cv2.circle(color_codes, center, int(rng.integers(13, 18)), ord(color_code), -1)
    rgb = np.full((90, 160, 3), BACKGROUND, float)
    for color_code in disks:
        rgb[color_codes == ord(color_code)] = COLORS[color_code]
    if striped:
        rgb[(color_codes > 0) & (np.arange(160) % 3 == 0)] *= 0.75
    return Photo((rgb + rng.normal(0, 4, rgb.shape)).clip(0, 255).astype(np.uint8)), color_codes


class ColorFeatures:
    """A stub of `DeepFeatures` with one axis per color. Everything but the background is salient."""

    cache_key = "colors"

    def __call__(self, image, patch_count=None):
        distances = np.linalg.norm(
            image.pixels((32, 18))[:, :, None] - [BACKGROUND, *COLORS.values()], axis=-1
        )
        features = l2_normalize(np.exp(-distances / 40))
        positions = np.argwhere(np.ones((18, 32))) / 2
        queries, keys = np.c_[positions, np.ones(576)], np.c_[positions, -np.square(positions).sum(1) / 2]
        local_attention_qk = np.stack([queries, keys], 1)[:, :, None]
        return PatchFeatures(features, (1 - features[..., 0]).clip(0, 1), features[0, 0], local_attention_qk)


def segment_group(method, group, striped=False):
    scenes = [create_scene(disks, seed, striped) for seed, disks in enumerate(group)]
    descriptions = [method.describe(image) for image, _ in scenes]
    model = method.learn(descriptions)
    results = [
        model.segment(image, description)
        for (image, _), description in zip(scenes, descriptions, strict=True)
    ]
    return model, results, [color_codes for _, color_codes in scenes]


def assert_segmented(results, ground_truths, color_code, class_id=1):
    for result, color_codes in zip(results, ground_truths, strict=True):
        predicted, expected = result.mask == class_id, color_codes == ord(color_code)
        assert (predicted & expected).sum() >= 0.85 * (predicted | expected).sum()
        count = cv2.connectedComponents(expected.astype(np.uint8))[0] - 1
        assert sum(instance.class_id == class_id for instance in result.instances) == count


METHODS = {
    "classical": lambda **options: MultiSearch(ClassicalSource(), **options),
    "deep": lambda **options: MultiSearch(DeepSource(), ColorFeatures(), **options),
    "miml": lambda **options: Miml(DeepSource(), ColorFeatures(), **options),
}
parametrize_methods = pytest.mark.parametrize("create_method", METHODS.values(), ids=METHODS)
MULTI_TARGET_GROUP = ["r", "rr", "rrr", "rb", "rry", "r", "rr", "rm"]


@parametrize_methods
@pytest.mark.parametrize("size", [2, 4, 8])
def test_all_targets_and_no_distractors_are_segmented(create_method, size):
    _, results, ground_truths = segment_group(create_method(classes=1), MULTI_TARGET_GROUP[:size])
    assert_segmented(results, ground_truths, "r")
    assert all(0.5 < instance.confidence <= 1 for result in results for instance in result.instances)


@parametrize_methods
def test_images_without_target_have_empty_masks(create_method):
    model, results, ground_truths = segment_group(create_method(), [*MULTI_TARGET_GROUP, "", "c"])
    assert model.class_count == 1
    assert_segmented(results, ground_truths, "r")
    assert results[-1].confidence > 0.5


@parametrize_methods
@pytest.mark.parametrize("classes", [None, 2])
def test_class_ids_are_consistent_when_classes_share_images(create_method, classes):
    model, results, ground_truths = segment_group(
        create_method(classes=classes), ["r", "rb", "b", "rr", "bb", "r", "rbr", "r"]
    )
    assert model.class_count == 2
    assert_segmented(results, ground_truths, "r", 1)
    assert_segmented(results, ground_truths, "b", 2)


@pytest.mark.parametrize("name", ["deep", "miml"])
def test_class_in_three_of_thirty_images_is_discovered(name):
    _, results, ground_truths = segment_group(METHODS[name](), ["r"] * 27 + ["b"] * 3)
    assert_segmented(results, ground_truths, "r", 1)
    assert_segmented(results, ground_truths, "b", 2)


@parametrize_methods
def test_group_without_recurring_object_has_no_class(create_method):
    model, results, _ = segment_group(create_method(), ["r", "b", "y", "c"])
    assert model.class_count == 0
    assert not any(result.mask.any() for result in results)
    assert sum(model.feature_weights.values()) == pytest.approx(1)


@parametrize_methods
@pytest.mark.parametrize("classes", [None, 1, 3])
def test_uniform_and_tiny_images_are_accepted(create_method, classes):
    method = create_method(classes=classes)
    shapes = [(1, 1), (2, 700), (40, 30), (5, 3)]
    images = [Photo(np.full((*shape, 3), BACKGROUND, np.uint8)) for shape in shapes]
    descriptions = [method.describe(image) for image in images]
    model = method.learn(descriptions)
    assert [model.segment(*pair).mask.shape for pair in zip(images, descriptions, strict=True)] == shapes


@parametrize_methods
def test_image_outside_sample_is_segmented(create_method):
    method = create_method()
    model, _, _ = segment_group(method, MULTI_TARGET_GROUP)
    image, color_codes = create_scene("rcr", 99)
    assert_segmented([model.segment(image, method.describe(image))], [color_codes], "r")


@pytest.mark.parametrize("search", ["single", "path"])
def test_single_search_selects_one_target(search):
    _, results, ground_truths = segment_group(
        METHODS["classical"](classes=1, search=search), MULTI_TARGET_GROUP
    )
    for result, color_codes in zip(results, ground_truths, strict=True):
        assert len(result.instances) == 1
        assert np.mean(color_codes[result.mask > 0] == ord("r")) > 0.9


def test_threshold_stops_published_search():
    def count_instances(threshold):
        method = METHODS["classical"](classes=1, search="published", threshold=threshold, unary=0)
        return sum(len(result.instances) for result in segment_group(method, ["rb", "rb", "rby"])[1])

    assert count_instances(0) < count_instances(1)


def test_weights_favor_feature_shared_by_targets():
    model, _, _ = segment_group(METHODS["classical"](classes=1), MULTI_TARGET_GROUP)
    assert model.feature_weights["colour"] > 0.5
    model, _, _ = segment_group(METHODS["classical"](classes=1), list(COLORS), striped=True)
    assert model.feature_weights["colour"] < 0.5


def test_alpha_fixes_first_of_three_weights():
    method = METHODS["deep"](classes=1, features=("deep", "colour", "words"), alpha=0.6)
    model, results, ground_truths = segment_group(method, MULTI_TARGET_GROUP)
    assert model.feature_weights == pytest.approx({"deep": 0.6, "colour": 0.2, "words": 0.2})
    assert_segmented(results, ground_truths, "r")


def test_reference_graph_is_bounded_for_thousand_images():
    method = METHODS["classical"](classes=1)
    group = MULTI_TARGET_GROUP * 8
    descriptions = [method.describe(create_scene(disks, seed)[0]) for seed, disks in enumerate(group)]
    model = method.learn((descriptions * 16)[:1000])
    assert 0 < model.searches[0].threshold < 48
    counts = [
        len(model.select_objects(AtomizedImage(description, model.vocabulary)))
        for description in descriptions
    ]
    assert counts == [disks.count("r") for disks in group]


def test_adaptive_threshold_follows_equations_9_and_10():
    similarities = np.array([0.2, 0.5, 0.8])
    sigma = np.sqrt(2 * (0.5**2 + 0 + 0.5**2) / 3**2)
    assert compute_adaptive_threshold(similarities, 3) == pytest.approx(1 - np.exp(0.003) * np.exp(-sigma))
    assert compute_adaptive_threshold(np.array([0.5]), 2) == 0


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_single_learner_segments_group(learner):
    _, results, ground_truths = segment_group(
        METHODS["miml"](learners=[learner]), ["r", "rb", "b", "rr", "rb", "r"]
    )
    assert_segmented(results, ground_truths, "r", 1)
    assert_segmented(results, ground_truths, "b", 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1.5}, "alpha must be from 0 to 1"),
        ({"alpha": "0.5"}, "alpha must be float"),
        ({"alpha": 0.5, "features": ["colour"]}, "alpha has no effect"),
        ({"threshold": float("nan")}, "threshold must be from 0 to 1"),
        ({"threshold": 0.2, "search": "single"}, "threshold has no effect with search='single'"),
        ({"features": ["colour", "colour"]}, "features .* once each"),
        ({"features": ["shape"]}, "features must name"),
        ({"features": []}, "features must name"),
        ({"features": "colour"}, "features must be a list"),
        ({"features": ["deep"]}, "deep is required"),
        ({"source": DeepSource()}, "deep is required"),
        ({"source": "classical"}, "source must be Source"),
        ({"deep": "dinov2"}, "deep must be DeepFeatures"),
        ({"search": "wide"}, "search must be one of"),
        ({"unary": -1}, "unary must be from 0 to 100"),
        ({"proposal_count": 0}, "proposal_count must be from 1 to 50"),
        ({"proposal_count": 51}, "proposal_count must be from 1 to 50"),
        ({"classes": 0}, "classes must be at least 1"),
    ],
)
def test_multisearch_error_names_invalid_option(options, message):
    with pytest.raises(OptionError, match=f"^{message}"):
        MultiSearch(**{"source": ClassicalSource()} | options)


@pytest.mark.parametrize(
    ("parameter", "value"), [("deep", None), ("learners", []), ("learners", ["logistic"]), ("clustering", 3)]
)
def test_miml_error_names_invalid_option(parameter, value):
    with pytest.raises(OptionError, match=f"^{parameter} must"):
        Miml(**{"source": DeepSource(), "deep": ColorFeatures(), parameter: value})


def test_none_selects_default_and_unknown_option_is_rejected():
    assert MultiSearch(ClassicalSource(), unary=None).config.unary == 0.18
    with pytest.raises(TypeError, match="aplha"):
        MultiSearch(ClassicalSource(), aplha=None)


def test_custom_source_provides_proposals():
    class RedSource:
        cache_key = "red"
        needs_patches = False

        def propose(self, image, rgb, patches):
            return Proposals((rgb[..., 0] > 180)[None], np.ones(1, np.float32))

    _, results, ground_truths = segment_group(MultiSearch(RedSource(), classes=1), ["r", "rb", "r"])
    assert_segmented(results, ground_truths, "r")


@pytest.mark.parametrize(("image_count", "is_exact"), [(5, True), (6, False)])
def test_graph_is_solved_exactly_up_to_five_images_of_ten_proposals(image_count, is_exact):
    assignment = solve_graph(
        np.zeros((image_count, 10)), np.zeros((image_count, image_count, 10, 10), np.float32)
    )
    assert (assignment.messages is None) == is_exact
