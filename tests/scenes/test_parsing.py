import numpy as np
import pytest

import coseg
from benchmarks.datasets.rendered import ROOM_CLASSES, STILL_LIFE_CLASSES, render_room, render_still_life
from coseg.scenes.crf import TERMS, ConditionalRandomField, fit_weights, get_prior_weights
from coseg.scenes.parsing import ParseState, merge_clusters, split_clusters
from coseg.scenes.superpixels import Segments, Superpixels


def predict_mask(model, rendered, **options):
    return coseg.scene.parse(model, rendered.rgb, **options).photos[0].segmentation.mask


def compute_class_ious(model, rendered, **options):
    predicted = predict_mask(model, rendered, **options)
    pairs = [(predicted == class_id, rendered.mask == class_id) for class_id in np.unique(rendered.mask)]
    return [(first & second).sum() / (first | second).sum() for first, second in pairs]


@pytest.mark.parametrize("start", ["kmeans", "mean-shift", "graph"])
def test_each_start_segments_every_class(room_model, start):
    assert min(compute_class_ious(room_model, render_room(20), start=start)) > 0.6


def test_deep_features_generalize_from_one_image():
    example = render_room(0)
    model = coseg.scene.train(example.rgb, example.mask, classes=ROOM_CLASSES).model
    assert model.term_weights["deep"] > 0.5
    assert np.mean(compute_class_ious(model, render_room(20))) > 0.7


@pytest.fixture(scope="module")
def still_life_model():
    example = render_still_life(0)
    return coseg.scene.train(example.rgb, example.mask, classes=STILL_LIFE_CLASSES, deep=False).model


def test_guidance_and_split_merge_each_increase_iou(still_life_model):
    def compute_mean_iou(*without):
        images = map(render_still_life, (1, 2, 3))
        return np.mean(
            [compute_class_ious(still_life_model, image, clusters=7, without=without) for image in images]
        )

    assert compute_mean_iou() > compute_mean_iou("split-merge") > compute_mean_iou("split-merge", "guidance")


def test_splitting_recovers_classes_that_initial_clusters_miss(still_life_model):
    image = render_still_life(1)
    assert len(np.unique(predict_mask(still_life_model, image, clusters=3, without="split-merge"))) <= 3
    assert len(np.unique(predict_mask(still_life_model, image, clusters=3))) >= 6


@pytest.fixture
def superpixels():
    return Superpixels(np.full((40, 40, 3), 128, np.uint8))


def test_only_small_or_similar_clusters_merge(superpixels):
    assignments = (superpixels.centers[:, 0] * 3).astype(int)
    assignments[0] = 3
    state = ParseState(Segments(superpixels, assignments), np.eye(3)[[0, 0, 1, 2]], np.zeros((4, 3)))
    for _ in range(2):
        segments = Segments(superpixels, merge_clusters(state, np.zeros((superpixels.count, 2), np.float32)))
        beliefs = np.eye(2)[(segments.centers[:, 0] > 0.67).astype(int)]
        state = ParseState(segments, beliefs, np.zeros((segments.count, 2)))
    assert np.array_equal(state.segments.assignments, superpixels.centers[:, 0] * 3 >= 2)


@pytest.mark.parametrize(("pairwise_logits", "expected_count"), [([0, 1], 2), ([0, -3], 1)])
def test_pairwise_logits_can_prevent_split(superpixels, pairwise_logits, expected_count):
    assignments = np.zeros(superpixels.count, int)
    state = ParseState(
        Segments(superpixels, assignments), np.array([[0.7, 0.3]]), np.array([pairwise_logits])
    )
    probabilities = np.eye(2)[(superpixels.centers[:, 0] > 0.7).astype(int)]
    assert len(np.unique(split_clusters(assignments, state, probabilities))) == expected_count


def test_fit_weights_recovers_synthetic_weights():
    rng, expected = np.random.default_rng(0), np.zeros(len(TERMS), np.float32)
    expected[[0, 3, 5]] = 0.5, 1.5, 0.8
    edges = np.roll(np.eye(50, dtype=np.float32), 1, axis=1)[None]
    pairwise = [(edges, rng.standard_normal((1, 4, 4), np.float32)) for _ in range(4)]
    unaries = rng.standard_normal((100, 5, 50, 4), np.float32)
    crfs = [ConditionalRandomField(unary, pairwise, np.zeros(4, np.float32)) for unary in unaries]
    fitted = fit_weights(crfs, [crf.infer_beliefs(expected) for crf in crfs], get_prior_weights(True), 20)
    assert fitted == pytest.approx(expected, abs=0.12)
