import numpy as np
import pytest

from coseg import InputError
from coseg.core.atomic import write_atomically
from coseg.io.pairing import ImageNameIndex, pair_masks_by_name, pair_masks_by_position


def create_files(directory, names):
    for name in names.split():
        write_atomically(directory / name, b"")
    return directory


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("1.jpg", ["1.jpg"]),
        ("C:\\data\\a\\1.jpg", ["a/1.jpg"]),
        ("a/1.png", ["a/1.jpg"]),
        ("2.jpg", ["a/2.jpg", "b/2.jpg"]),
        ("c/2.jpg", []),
        ("e\u0301.JPG", ["é.jpg"]),
        ("3.png", ["3.png"]),
        ("3.png.png", ["3.png"]),
        ("3.tif.png", []),
    ],
)
def test_path_matches_closest_image_names(path, expected):
    index = ImageNameIndex(["1.jpg", "a/1.jpg", "a/2.jpg", "b/2.jpg", "é.jpg", "3.jpg", "3.png"])
    assert index.find(path) == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a/1.bmp", ["a/1.png"]),
        ("a/1.jpg.png", ["a/1.png"]),
        ("1.png", []),
        ("A/1.png", []),
        ("2.png", ["2.jpg.png", "2.tif.png"]),
        ("2.tif.bmp", ["2.tif.png"]),
    ],
)
def test_mask_names_match_across_suffixes_but_not_directories(path, expected):
    assert ImageNameIndex(["a/1.png", "2.jpg.png", "2.tif.png"], are_masks=True).find(path) == expected


def test_pair_by_name_reports_unmatched_masks(tmp_path):
    create_files(tmp_path, "1.png b/2.jpg.png 9.png")
    images = dict.fromkeys(["a/1.jpg", "b/2.jpg", "3.jpg"])
    pairing = pair_masks_by_name(tmp_path, images)
    assert pairing.mask_paths == {"a/1.jpg": tmp_path / "1.png", "b/2.jpg": tmp_path / "b/2.jpg.png"}
    assert pairing.unmatched_masks == [tmp_path / "9.png"]
    assert pair_masks_by_name(tmp_path / "1.png", images) == ({"a/1.jpg": tmp_path / "1.png"}, [])


@pytest.mark.parametrize(
    ("mask_names", "message"),
    [
        ("", "does not exist"),
        ("notes.txt", "There are no masks"),
        ("1.png", "matches both a/1.jpg and b/1.jpg"),
        ("a/1.png a/1.jpg.png", "a/1.jpg has two masks"),
        ("2.png", "among the images"),
    ],
)
def test_pair_by_name_rejects_invalid_directory(tmp_path, mask_names, message):
    directory = create_files(tmp_path / "masks", mask_names)
    with pytest.raises(InputError, match=message):
        pair_masks_by_name(directory, {"a/1.jpg": None, "b/1.jpg": None, "2.png": directory / "2.png"})


def test_pair_by_position_needs_equal_counts():
    assert pair_masks_by_position(["a"], "a.png") == [("a", "a.png")]
    assert pair_masks_by_position(["a", "b"], ["2.png", "1.png"]) == [("a", "2.png"), ("b", "1.png")]
    with pytest.raises(InputError, match=r"2 images and 1 mask\."):
        pair_masks_by_position(["a", "b"], np.zeros((2, 2)))
