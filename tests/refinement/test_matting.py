import cv2
import numpy as np
import pytest

from coseg.refinement.matting import create_cutout

RED, GREEN = np.array([200, 30, 40]), np.array([20, 220, 60])


def create_disk(side, sigma):
    y, x = np.mgrid[:side, :side] - side / 2
    return cv2.GaussianBlur((np.hypot(x, y) < side / 3).astype(float), (0, 0), sigma)


def blend_colors(alpha, foreground, background):
    return np.rint(alpha[..., None] * foreground + (1 - alpha[..., None]) * background).astype(np.uint8)


@pytest.mark.parametrize(("side", "sigma"), [(120, 0.8), (1800, 1.3)])
@pytest.mark.parametrize("mask_threshold", [0.5, 0.15], ids=["exact mask", "oversized mask"])
def test_cutout_recovers_alpha_without_background_color(side, sigma, mask_threshold):
    alpha = create_disk(side, sigma)
    mask = alpha > mask_threshold
    rgba = create_cutout(blend_colors(alpha, RED, GREEN), mask)
    edge = (alpha > 0.02) & (alpha < 0.98)
    assert np.abs(rgba[..., 3] / 255 - alpha)[edge].mean() < 0.07 < np.abs(mask - alpha)[edge].mean()
    assert np.abs(rgba[rgba[..., 3] > 0][:, :3] - RED).max() < 25


def test_cutout_keeps_interior_and_clears_exterior():
    rgb = np.random.default_rng(0).integers(0, 256, (120, 120, 3), np.uint8)
    mask = create_disk(120, 1) > 0.5
    rgba = create_cutout(rgb, mask)
    inside, dilated = (
        operation(mask.view(np.uint8), np.ones((5, 5))) > 0 for operation in (cv2.erode, cv2.dilate)
    )
    assert np.array_equal(rgba[inside], np.dstack([rgb, np.full((120, 120), 255)])[inside])
    assert not rgba[~dilated].any()
    assert not rgba[rgba[..., 3] == 0].any()


def test_cutout_blurs_mask_on_uniform_color():
    mask = create_disk(120, 1) > 0.5
    alpha = create_cutout(np.full((120, 120, 3), 90, np.uint8), mask)[..., 3]
    assert ((alpha > 127) != mask).sum() <= 4
    assert ((alpha > 0) & (alpha < 255)).sum() > 200


def test_cutout_keeps_one_pixel_line():
    mask = np.zeros((40, 40), bool)
    mask[20] = True
    rgba = create_cutout(blend_colors(mask.astype(float), RED, GREEN), mask)
    assert np.array_equal(rgba[..., 3], 255 * mask)
    assert (rgba[mask][:, :3] == RED).all()


@pytest.mark.parametrize("is_foreground", [False, True])
def test_cutout_accepts_empty_and_full_masks(is_foreground):
    rgba = create_cutout(np.full((1, 3, 3), 9, np.uint8), np.full((1, 3), is_foreground))
    assert (rgba == np.multiply([9, 9, 9, 255], is_foreground)).all()
