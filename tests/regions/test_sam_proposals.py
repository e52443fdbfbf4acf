import numpy as np
import pytest

from coseg.core.errors import OptionError
from coseg.features.deep import PatchFeatures
from coseg.io.images import Photo
from coseg.regions.nms import rank_proposals
from coseg.regions.proposals.sam import SamSource


@pytest.fixture(scope="module")
def source():
    return SamSource(side=256)


def create_patches(object_ids, saliency):
    features = np.eye(len(saliency), dtype=np.float32)
    return PatchFeatures(features[object_ids], np.array(saliency, np.float32)[object_ids], features[0])


def test_salient_objects_rank_first_and_nonsalient_object_is_proposed(source):
    y, x = np.indices((160, 240))
    object_ids = sum(i * (np.hypot(x - center, y - 80) < 28) for i, center in enumerate((45, 120, 195), 1))
    colors = np.array([(130, 130, 120), (220, 40, 30), (30, 60, 200), (240, 220, 40)])
    rgb = (colors[object_ids] + np.random.default_rng(0).integers(-15, 16, (160, 240, 3))).astype(np.uint8)
    patches = create_patches(object_ids[4::8, 4::8], [0, 1, 0.1, 1])
    proposals = source.propose(Photo(rgb), rgb[::2, ::2], patches)
    expected = object_ids[::2, ::2] == np.arange(1, 4)[:, None, None, None]
    masks = rank_proposals(proposals, 10).masks
    iou = (expected & masks).sum(axis=(2, 3)) / (expected | masks).sum(axis=(2, 3))
    assert iou.max(axis=1).min() > 0.85
    assert sorted(iou.argmax(axis=1)[[0, 2]]) == [0, 1]
    assert 0 <= proposals.objectness.min() < proposals.objectness.max() <= 1
    assert np.triu(proposals.compute_iou(), 1).max() < 0.97


@pytest.mark.parametrize("shape", [(1, 1), (3, 200)])
def test_uniform_image_gives_valid_proposals(source, shape):
    rgb = np.full((*shape, 3), 90, np.uint8)
    proposals = source.propose(Photo(rgb), rgb, create_patches(np.zeros((2, 5), int), [0]))
    assert proposals.masks.shape == (len(proposals.objectness), *shape)
    assert proposals.masks.any(axis=(1, 2)).all()
    assert np.isfinite(proposals.objectness).all()


def test_patch_grid_wider_than_sam_grid_gives_finite_objectness(source):
    rgb = np.full((16, 1600, 3), 90, np.uint8)
    rgb[4:9, 300:340] = 250, 20, 20
    proposals = source.propose(Photo(rgb), rgb, create_patches(np.zeros((2, 300), int), [0]))
    assert len(proposals) > 0
    assert np.isfinite(proposals.objectness).all()


@pytest.mark.parametrize(("parameter", "value"), [("model", 3), ("side", "512"), ("device", "abacus")])
def test_invalid_argument_is_named(parameter, value):
    with pytest.raises(OptionError, match=f"^{parameter} must be"):
        SamSource(**{parameter: value})
