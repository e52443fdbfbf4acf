import numpy as np
import pytest

from coseg import InputError, Scissors


@pytest.mark.parametrize("scale", [1, 16])
def test_path_is_connected_and_follows_edge(create_scene, scale):
    anchor, point = (40 * scale, 21 * scale), (64 * scale, 45 * scale)
    path = Scissors(create_scene(scale)[0]).path(anchor, point)
    assert (tuple(path[0]), tuple(path[-1])) == (anchor, point)
    assert np.abs(np.diff(path, axis=0)).max(axis=1).tolist() == [1] * (len(path) - 1)
    assert np.abs(np.hypot(*(path - (40 * scale, 45 * scale)).T) - 24 * scale).max() < 3


def test_enclose_fills_disk_from_three_points(create_scene):
    rgb, ground_truth = create_scene(3)
    mask = Scissors(rgb).enclose([(120, 63), (182, 171), (58, 171)])
    assert (mask & (ground_truth == 1)).sum() / (mask | (ground_truth == 1)).sum() > 0.97


def test_path_is_straight_on_uniform_image():
    scissors = Scissors(np.zeros((20, 30), np.uint8))
    assert scissors.path((2, 5), (20, 5)).tolist() == [[x, 5] for x in range(2, 21)]
    assert scissors.path((2, 5), (2, 5)).tolist() == [[2, 5]]


def test_invalid_arguments_raise_input_error():
    scissors = Scissors(np.zeros((20, 30), np.uint8))
    with pytest.raises(InputError, match=r"^photo must be"):
        Scissors(7)
    with pytest.raises(InputError, match=r"^anchor must be"):
        scissors.path("2,5", (3, 5))
    with pytest.raises(InputError, match="at least 3 points"):
        scissors.enclose([(1, 1), (5, 5)])
    with pytest.raises(InputError, match="30,5 is outside"):
        scissors.path((2, 5), (30, 5))
