"""The default method with its networks, on synthetic images of the demo's cup."""

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw, ImageOps

import coseg
from coseg.api import demo_images
from coseg.core.errors import OptionError
from coseg.discovery.consensus import Consensus
from coseg.discovery.consensus.crop_features import deserialize_crops, serialize_crops
from coseg.discovery.method import Example
from coseg.io.images import Photo


def paste_cup(background, width, center, angle):
    """Return the image, and the cup's ground truth mask."""
    cup = demo_images._extract_cup().rotate(angle, Image.Resampling.BICUBIC, expand=True)
    cup = ImageOps.contain(cup, (width, width))
    corner = center[0] - cup.width // 2, center[1] - cup.height // 2
    image, alpha = background.convert("RGB"), Image.new("L", background.size)
    image.paste(cup, corner, cup)
    alpha.paste(cup.getchannel("A"), corner)
    return image, np.asarray(alpha) > 127


def compute_min_iou(samples, **options):
    run = coseg.run([image for image, _ in samples], **options)
    assert len(run.classes) == 1
    masks = [result.segmentation.mask == 1 for result in run.photos]
    return min(
        (mask & expected).sum() / (mask | expected).sum()
        for mask, (_, expected) in zip(masks, samples, strict=True)
    )


def describe_samples(method, samples):
    return [method.describe(Photo(image)) for image, _ in samples]


@pytest.fixture(scope="module")
def cups():
    backgrounds = [skimage.data.grass(), skimage.data.brick(), skimage.data.rocket()]
    return [
        paste_cup(Image.fromarray(background).resize((400, 300)), 240, (170 + 30 * index, 150), 9 * index)
        for index, background in enumerate(backgrounds)
    ]


@pytest.fixture(scope="module")
def tiny_cups():
    backgrounds = [skimage.data.grass(), skimage.data.brick(), skimage.data.gravel(), skimage.data.moon()]
    return [
        paste_cup(
            Image.fromarray(background).resize((2000, 1500)),
            100,
            (400 + 370 * index, 1100 - 210 * index),
            15 * index,
        )
        for index, background in enumerate(backgrounds)
    ]


@pytest.mark.parametrize("options", [{"quality": "fast"}, {"quality": "best"}, {"each": True}])
def test_run_segments_large_object(cups, options):
    assert compute_min_iou(cups, **options) > 0.9


def test_run_ignores_salient_static_background():
    cat = Image.fromarray(skimage.data.chelsea())
    centers = [(70, 70), (380, 230), (380, 70), (70, 230), (230, 240), (120, 160)]
    assert (
        compute_min_iou([paste_cup(cat, 130, center, 20 * index) for index, center in enumerate(centers)])
        > 0.9
    )


def test_run_finds_objects_of_one_twentieth_of_image_width(tiny_cups):
    assert compute_min_iou(tiny_cups) > 0.85


def test_run_finds_every_instance_of_dense_scene():
    images = []
    for index, background_color in enumerate(["#dde", "#9b8", "#cba"]):
        image = Image.new("RGB", (1200, 900), background_color)
        for row, column in np.ndindex(6, 8):
            center = 75 + 150 * column + 9 * (row % 3), 75 + 150 * row
            image, _ = paste_cup(image, 80, center, 11 * (index + row - column))
        images.append(image)
    run = coseg.run(images)
    assert len(run.classes) == 1
    assert [len(result.instances) for result in run.photos] == [48] * 3


def test_run_separates_riders_from_bicycles(data_directory):
    assert len(coseg.run(data_directory / "mixed/images/riders").classes) == 2


def test_segment_finds_tiny_object_that_full_image_misses(tiny_cups):
    method = Consensus()
    segmenter = method.learn(describe_samples(method, tiny_cups))
    image, expected = paste_cup(
        Image.fromarray(skimage.data.rocket()).resize((2000, 1500)), 70, (500, 600), 0
    )
    full_image, *_ = deserialize_crops(method.describe(Photo(image)))
    assert segmenter.model.predict(full_image).is_empty
    assert segmenter.segment(Photo(image), serialize_crops([full_image])).mask[expected].mean() > 0.8


@pytest.mark.parametrize("each", [False, True])
def test_restored_segmenter_gives_same_instances(cups, each):
    method, image = Consensus(quality="fast", each=each), Photo(cups[0][0])
    sample = describe_samples(method, cups)
    segmenter = method.learn(sample)
    expected = segmenter.segment(image, sample[0])
    restored = method.restore(method.save(segmenter)).segment(image, sample[0])
    assert len(expected.instances) == 1
    assert restored.instances == expected.instances
    assert np.array_equal(restored.instance_map, expected.instance_map)
    assert np.array_equal(expected.instance_map > 0, expected.mask > 0)


def test_learn_from_ignores_label_on_uniform_background():
    def draw_shapes(image, step, circle_color, square_color):
        ImageDraw.Draw(image).circle((40 + 3 * step, 40 + 8 * step), 26, circle_color)
        ImageDraw.Draw(image).rectangle((100, 60 - 9 * step, 145, 105 - 9 * step), square_color)
        return image

    images = [
        Photo(draw_shapes(Image.new("RGB", (160, 120), color), step, "red", "navy"))
        for step, color in enumerate(["ivory", "silver", "tan", "lavender", "khaki", "pink"])
    ]
    labels = draw_shapes(Image.new("L", (160, 120)), 0, 1, 2)
    ImageDraw.Draw(labels).rectangle((2, 2, 29, 8), 3)
    method = Consensus(quality="fast")
    sample = [method.describe(image) for image in images]
    segmenter = method.learn_from(sample, [Example(sample[0], np.asarray(labels))])
    assert np.unique(segmenter.segment(images[2], sample[2]).mask).tolist() == [0, 1, 2]


def test_learn_from_keeps_location_prior_of_turntable():
    cat = Image.fromarray(skimage.data.chelsea())
    samples = [paste_cup(cat, 150, (230, 170), 50 * index) for index in range(6)]
    method = Consensus(quality="fast")
    sample = describe_samples(method, samples)
    segmenter = method.learn_from(sample, [Example(sample[0], samples[0][1].astype(np.uint8))])
    assert segmenter.model.location_prior.any()


def test_learn_from_keeps_requested_class_count(cups):
    method = Consensus(quality="fast", classes=2)
    sample = describe_samples(method, cups)
    unlabeled = Example(sample[0], np.full((30, 40), 255, np.uint8))
    assert method.learn_from(sample, [unlabeled], others_from=1).class_count == 2


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("quality", "good"), ("classes", "2"), ("each", 1), ("model", 3), ("device", "tpu")],
)
def test_constructor_error_names_invalid_parameter(parameter, value):
    with pytest.raises(OptionError, match=f"^{parameter} must be"):
        Consensus(**{parameter: value})


def test_constructor_passes_device_to_both_networks(monkeypatch):
    devices = []
    for name in ("DeepFeatures", "SamSource"):
        monkeypatch.setattr(
            f"coseg.discovery.consensus.method.{name}", lambda *_, device: devices.append(device)
        )
    Consensus(quality="best", device="cuda")
    assert devices == ["cuda", "cuda"]
