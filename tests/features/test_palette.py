import numpy as np
import pytest

from coseg.features.palette import Palette, convert_to_weighted_lab


@pytest.fixture
def rgb():
    """Gray noise with a red square that covers under 1% of the pixels."""
    rgb = np.random.default_rng(0).integers(90, 160, (70, 90, 3), np.uint8)
    rgb[:6, :6] = 255, 0, 0
    return rgb


def test_palette_keeps_rare_color(rgb):
    palette = Palette.from_image(rgb)
    assert palette.colors[palette.indices[0, 0]] == pytest.approx(convert_to_weighted_lab(rgb)[0, 0])


def test_palette_indices_select_nearest_color(rgb):
    palette = Palette.from_image(rgb)
    distances = np.square(convert_to_weighted_lab(rgb)[:, :, None] - palette.colors).sum(-1)
    actual = np.take_along_axis(distances, palette.indices[..., None], -1)[..., 0]
    np.testing.assert_allclose(actual, distances.min(-1), atol=1e-3)
