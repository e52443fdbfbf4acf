"""Segmenting one image with the consensus method, with a backbone whose features are colors."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from coseg.core.box import Box
from coseg.discovery.consensus import Consensus
from coseg.discovery.consensus.classifier import CropPrediction
from coseg.discovery.consensus.confidence import compute_image_confidence, compute_instance_confidences
from coseg.discovery.consensus.crop_features import deserialize_crops, serialize_crops
from coseg.discovery.consensus.instances import CropInstances
from coseg.discovery.consensus.static_background import BackgroundModel
from coseg.features.deep import PatchFeatures, compute_grid_size, l2_normalize
from coseg.io.images import Photo
from coseg.refinement.graph_cut import GraphCutRefiner
from coseg.regions.region_set import RegionSet
from tests.discovery.consensus_synthetic import SLOTS, make_crops

RED, GREEN = (220, 0, 0), (0, 160, 0)
LARGE_BOX, SMALL_BOX = Box(60, 40, 240, 200), Box(100, 100, 60, 60)
DENSE_BOXES = [Box(20 + 78 * column, 25 + 72 * row, 30, 30) for row, column in np.ndindex(4, 5)]


class ColorBackbone:
    """Each patch's feature is its mean color, red is salient, and `calls` records the arguments."""

    def __init__(self, model, patch_count, device):
        self.patch_count, self.calls = patch_count, []

    def __call__(self, image, box, patch_count=None):
        self.calls.append((box, patch_count))
        size = compute_grid_size(box.size, patch_count or self.patch_count)
        colors = cv2.resize(image.pixels(box=box), size, interpolation=cv2.INTER_AREA) / np.float32(255)
        features = l2_normalize(colors + np.random.default_rng(0).normal(0, 0.01, colors.shape))
        attention_qk = np.zeros((size[0] * size[1], 2, 1, 1), np.float32)
        return PatchFeatures(features, colors[..., 0], l2_normalize([1, 0, 0]), attention_qk)


class FixedMaskSam:
    """Proposes the left half of each prompt mask, and records the boxes of the crops."""

    def __init__(self):
        self.boxes = []

    def propose_in_box(self, image, box, rgb, features, weights, masks):
        self.boxes.append(box)
        masks = np.stack([mask & (np.arange(mask.shape[1]) < np.nonzero(mask)[1].mean()) for mask in masks])
        return RegionSet(masks, np.ones(len(masks), np.float32))


def draw_boxes(*boxes, size=(400, 300), color=RED):
    rgb = np.full((size[1], size[0], 3), GREEN, np.uint8)
    for box in boxes:
        rgb[box.slices] = color
    return Photo(rgb)


@pytest.fixture
def method(monkeypatch):
    monkeypatch.setattr("coseg.discovery.consensus.method.DeepFeatures", ColorBackbone)
    return Consensus(quality="fast")


@pytest.fixture
def segmenter(method):
    return method.learn(
        [method.describe(draw_boxes(LARGE_BOX.translate(20 * index, 0))) for index in range(3)]
    )


def segment_image(method, segmenter, image):
    """Segment `image` without anomaly crops, leaving only that step's calls in `backbone.calls`."""
    full_image = deserialize_crops(method.describe(image))[0]
    segmenter.backbone.calls.clear()
    return segmenter.segment(image, serialize_crops([full_image]))


@pytest.mark.parametrize(("scale", "crop_count"), [(4, 1), (1, 0)])
def test_describe_crops_anomalous_patches_of_large_image_only(method, scale, crop_count):
    box = Box(*(scale * value for value in (200, 150, 18, 18)))
    _, *crops = deserialize_crops(method.describe(draw_boxes(box, size=(400 * scale, 300 * scale))))
    assert [crop.box.contains(box) for crop in crops] == [True] * crop_count


@pytest.mark.parametrize(("box", "crop_count"), [(SMALL_BOX, 1), (LARGE_BOX, 0)])
def test_only_small_object_gets_detail_crop(method, segmenter, box, crop_count):
    segmentation = segment_image(method, segmenter, draw_boxes(box))
    assert [crop_box.contains(box) for crop_box, _ in segmenter.backbone.calls] == [True] * crop_count
    assert len(segmentation.instances) == 1
    assert segmentation.mask.sum() == pytest.approx(box.area, rel=0.05)


def test_detail_crop_scores_get_positive_offset(method, segmenter, monkeypatch):
    scores, refine = [], GraphCutRefiner.refine
    monkeypatch.setattr(GraphCutRefiner, "refine", lambda *args: scores.append(args[1]) or refine(*args))
    segment_image(method, segmenter, draw_boxes(SMALL_BOX))
    coarse, detail = (np.median(score_map[score_map < 0]) for score_map in scores)
    assert detail - coarse == pytest.approx(0.1, abs=0.03)


def test_large_empty_image_gets_crop_at_highest_response(method, segmenter):
    box = Box(810, 610, 36, 36)
    image = draw_boxes(box, size=(1600, 1200))
    assert segmenter.model.predict(deserialize_crops(method.describe(image))[0]).is_empty
    assert segment_image(method, segmenter, image).mask[box.slices].mean() > 0.9


def test_dense_scene_is_described_again_with_more_patches(method, segmenter):
    segment_image(method, segmenter, draw_boxes(*DENSE_BOXES))
    assert (Box(0, 0, 400, 300), 900) in segmenter.backbone.calls


def test_sam_vote_changes_contour(method, segmenter):
    mask = segment_image(method, replace(segmenter, sam=FixedMaskSam()), draw_boxes(LARGE_BOX)).mask
    baseline = segment_image(method, segmenter, draw_boxes(LARGE_BOX)).mask
    assert mask[60:220, 80:160].all()
    assert mask.sum() < baseline.sum()


@pytest.mark.parametrize("boxes", [[SMALL_BOX], DENSE_BOXES], ids=["cropped", "dense"])
def test_sam_skips_full_image_that_is_cropped_or_dense(method, segmenter, boxes):
    sam = FixedMaskSam()
    segment_image(method, replace(segmenter, sam=sam), draw_boxes(*boxes))
    assert Box(0, 0, 400, 300) not in sam.boxes
    assert len(sam.boxes) == len([call for call in segmenter.backbone.calls if call[0].area < 400 * 300])


def test_background_subtraction_reaches_graph_cut(method, segmenter, monkeypatch):
    logits, refine = [], GraphCutRefiner.refine
    monkeypatch.setattr(GraphCutRefiner, "refine", lambda *args: logits.append(args[2]) or refine(*args))
    background = BackgroundModel(np.full((192, 256, 3), GREEN, np.uint8), np.ones((192, 256), bool))
    segmenter = replace(segmenter, model=replace(segmenter.model, background=background))
    segment_image(method, segmenter, draw_boxes(LARGE_BOX))
    assert logits[0][0, 0] < 0 < logits[0][100, 130]


def test_label_smaller_than_fifth_of_patch_is_no_instance():
    label_map = np.zeros((120, 180), np.uint8)
    label_map[10:12, 10:12], label_map[50:60, 50:60] = 1, 2
    assert CropInstances.split_label_map(make_crops("a")[0], label_map).labels.tolist() == [2]


def test_segment_reports_lower_confidences_for_weaker_match(method, segmenter):
    strong, weak = (
        segment_image(method, segmenter, draw_boxes(LARGE_BOX, color=color)) for color in (RED, (200, 130, 0))
    )
    assert weak.confidence < strong.confidence - 0.02
    assert weak.instances[0].confidence < strong.instances[0].confidence - 0.02


def make_prediction(*slot_scores, presence_logit=4.0, spec="a"):
    scores = np.full((1, 12, 18), -1, np.float32)
    for box, score in zip(SLOTS, slot_scores, strict=False):
        scores[0][box.slices] = score
    return CropPrediction(make_crops(spec)[0], scores, np.array([presence_logit], np.float32))


def make_instance_map(count):
    instance_map = np.zeros((120, 180), np.uint16)
    for index in range(count):
        instance_map[30:90, 10 + 60 * index : 50 + 60 * index] = index + 1
    return instance_map


def rate_mask(prediction, instance_count=1):
    return compute_image_confidence(
        prediction, prediction.presence_logits.max(), make_instance_map(instance_count)
    )


def test_instance_confidence_rises_with_score_and_presence():
    def rate_instances(presence_logit):
        prediction = make_prediction(1, 0.2, presence_logit=presence_logit)
        return compute_instance_confidences(
            CropInstances(prediction.crop, make_instance_map(2), np.ones(2, int)), prediction
        )

    high, low = rate_instances(4)
    assert 0.4 < low < 0.6 < 0.8 < high < 1
    assert rate_instances(0) == pytest.approx(rate_instances(20) / 2)


@pytest.mark.parametrize(
    ("slot_scores", "options"),
    [([0.7], {}), ([1, 1], {}), ([1], {"spec": "a b c"}), ([1], {"presence_logit": 0.5})],
    ids=["low_score", "missed_score", "missed_saliency", "uncertain_presence"],
)
def test_image_confidence_falls_with_each_defect(slot_scores, options):
    baseline = rate_mask(make_prediction(1))
    assert baseline > 0.95
    assert rate_mask(make_prediction(*slot_scores, **options)) < baseline - 0.003


def test_image_confidence_falls_with_ambiguous_patches():
    # Both masks cover the same mean score, but only the first has scores near 0.
    assert rate_mask(make_prediction(0, 0), 2) < rate_mask(make_prediction(1, -1), 2) - 0.1


def test_confidence_of_empty_mask_is_probability_of_absence():
    confidences = [rate_mask(make_prediction(presence_logit=logit), 0) for logit in (-3, 0, 3)]
    assert confidences == pytest.approx([0.953, 0.5, 0.047], abs=0.001)
