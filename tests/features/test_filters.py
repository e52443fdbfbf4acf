import numpy as np
import pytest
from scipy.ndimage import correlate

from coseg.features.filters import build_leung_malik_bank, compute_filter_responses, extract_neighborhoods

GRAY = np.random.default_rng(0).integers(0, 256, (53, 61), np.uint8)


def test_bank_has_44_zero_mean_and_4_unit_sum_filters():
    assert np.allclose(build_leung_malik_bank().sum(axis=(1, 2)), [0] * 44 + [1] * 4, atol=1e-5)


@pytest.mark.parametrize("step", [1, 2])
def test_responses_match_direct_correlation(step):
    responses = compute_filter_responses(GRAY, step)
    for index in (1, 25, 43, 47):
        expected = correlate(GRAY.astype(float), build_leung_malik_bank()[index], mode="reflect")
        assert np.allclose(responses[..., index], expected[::step, ::step], atol=1e-3)


def test_neighborhood_equals_pixel_window():
    assert extract_neighborhoods(GRAY, 3, 2)[2, 3].tolist() == GRAY[3:6, 5:8].ravel().tolist()
