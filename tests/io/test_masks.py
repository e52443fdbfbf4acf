import numpy as np
import pytest
from PIL import Image, ImageFilter

from coseg.core.atomic import write_atomically
from coseg.core.errors import InputError, UnreadableError
from coseg.io.masks import PALETTE, encode_mask, read_id_map, read_mask

DISC = (np.hypot(*np.mgrid[-32:32, -40:40]) < 22).astype(np.uint8)
WHITE_DISC = Image.fromarray(DISC * 255)
SOFT_DISC = WHITE_DISC.filter(ImageFilter.GaussianBlur(0.6))
NOISE = np.random.default_rng(0).integers(0, 256, (*DISC.shape, 3), np.uint8)


def create_palette_image(indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    return image


@pytest.mark.parametrize(("max_id", "mode"), [(0, "P"), (254, "P"), (255, "I;16"), (300, "I;16")])
def test_encoded_ids_round_trip(tmp_path, max_id, mode):
    ids = (np.arange(400).reshape(20, 20) % (max_id + 1)).astype(np.uint16)
    write_atomically(tmp_path / "a" / "b.png", encode_mask(ids))
    assert np.array_equal(read_id_map(tmp_path / "a" / "b.png"), ids)
    assert np.array_equal(read_mask(tmp_path / "a" / "b.png"), ids)
    with Image.open(tmp_path / "a" / "b.png") as image:
        assert image.mode == mode


def test_palette_colors_are_distinct():
    assert len(np.unique(PALETTE, axis=0)) == 256


BINARY_ENCODINGS = {
    "0 and 1.png": Image.fromarray(DISC),
    "0 and 255.png": WHITE_DISC,
    "one bit.png": WHITE_DISC.convert("1"),
    "16 bits.png": Image.fromarray(DISC.astype(np.uint16) * 65535),
    "rgb.png": WHITE_DISC.convert("RGB"),
    "rgba.png": WHITE_DISC.convert("RGBA"),
    "palette.png": create_palette_image(DISC, [0, 0, 0, 128, 0, 0]),
    "white first.png": create_palette_image(1 - DISC, [255, 255, 255, 0, 0, 0]),
    "red first.png": create_palette_image(1 - DISC, [255, 0, 0, 0, 0, 0]),
    "lossy.jpg": WHITE_DISC.convert("RGB"),
    "lossy.webp": WHITE_DISC,
    "soft.png": SOFT_DISC,
    "soft.gif": SOFT_DISC,
    "soft 16 bits.png": Image.fromarray(np.asarray(SOFT_DISC).astype(np.uint16) * 257),
    "soft to 254.png": SOFT_DISC.point(lambda level: round(level * 254 / 255)),
    "soft to 200.png": SOFT_DISC.point(lambda level: round(level * 200 / 255)).convert("RGB"),
    "soft to 100.png": SOFT_DISC.point(lambda level: round(level * 100 / 255)),
    "soft to 65000.png": Image.fromarray(np.asarray(SOFT_DISC).astype(np.uint16) * 255),
    "lossy to 150.jpg": Image.fromarray(DISC * 150),
    "faint stencil.png": Image.fromarray(np.dstack([0 * NOISE, DISC * 100])),
    "cutout.png": Image.fromarray(np.dstack([NOISE, DISC * 255])),
    "stencil.png": Image.fromarray(np.dstack([0 * NOISE, DISC * 255])),
}


@pytest.mark.parametrize("name", BINARY_ENCODINGS)
def test_binary_mask_encodings_yield_class_1(tmp_path, name):
    BINARY_ENCODINGS[name].save(tmp_path / name)
    assert np.mean(read_mask(tmp_path / name) != DISC) < 0.001


def test_ids_and_unlabeled_are_preserved():
    ids = np.array([[0, 3, 7, 255]], np.uint8)
    for source in (ids, ids.astype(int), Image.fromarray(ids), Image.fromarray(ids).convert("RGB")):
        assert np.array_equal(read_mask(source), ids)


@pytest.mark.parametrize("side", [2, 5])
def test_many_ids_are_not_detected_as_soft_edge(side):
    ids = np.arange(196, dtype=np.uint8).reshape(14, 14).repeat(side, 0).repeat(side, 1)
    ids[-2 * side :] = 200
    assert np.array_equal(read_mask(ids), ids)


def test_color_has_same_id_in_every_mask():
    red, green, black, border = (128, 0, 0), (0, 128, 0), (0, 0, 0), (224, 224, 192)
    all_colors = read_mask(np.array([[black, red, green, border]], np.uint8))[0]
    red_only = read_mask(np.array([[red, black]], np.uint8))[0]
    assert (all_colors[0], all_colors[3]) == (0, 255)
    assert red_only[0] == all_colors[1] != all_colors[2]


@pytest.mark.parametrize("name", ["optimized.png", "optimized.gif"])
def test_optimized_palette_is_read_by_color(tmp_path, name):
    image = create_palette_image(
        np.where(DISC, 2 * np.tri(*DISC.shape, dtype=np.uint8), 1), [255, 0, 0, 0, 0, 0, 0, 0, 255]
    )
    image.save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name), read_mask(image.convert("RGB")))
    assert np.array_equal(read_mask(tmp_path / name) > 0, DISC)


def test_antialiased_colors_are_rejected():
    with pytest.raises(UnreadableError, match="smoothed"):
        read_mask(np.asarray(SOFT_DISC)[..., None] * np.array([1, 0, 0], np.uint8))
    stripes = np.kron(NOISE[:1, :40], np.ones((2, 2, 1), np.uint8))
    assert len(np.unique(read_mask(stripes))) == 40


def test_photograph_is_rejected(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    with pytest.raises(UnreadableError, match="not a mask"):
        read_mask(tmp_path / "a.png")


@pytest.mark.parametrize("array", [np.zeros((0, 4), np.uint8), np.array([["a"]]), np.zeros(4)])
def test_invalid_array_is_rejected(array):
    with pytest.raises(InputError, match="must be numeric"):
        read_mask(array)
