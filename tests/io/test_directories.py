import pytest

from coseg.core.atomic import write_atomically
from coseg.io.directories import assign_mask_names, list_directory


def test_list_directory_skips_hidden_and_excluded_paths(tmp_path):
    for name in [
        "b.JPG",
        "a b/é.heic",
        ".hidden/c.png",
        "._b.JPG",
        "notes.txt",
        "d.CR2",
        "e.mov",
        "out/f.png",
    ]:
        write_atomically(tmp_path / name, b"")
    listing = list_directory(tmp_path, is_excluded=lambda directory: directory.name == "out")
    assert listing.images == ["a b/é.heic", "b.JPG"]
    assert list(listing.unsupported) == ["d.CR2", "e.mov"]


def test_list_directory_follows_links_without_cycles(tmp_path):
    write_atomically(tmp_path / "external" / "a.jpg", b"")
    (tmp_path / "images").mkdir()
    try:
        (tmp_path / "images" / "link").symlink_to(tmp_path / "external")
    except OSError:
        pytest.skip("needs symbolic links")
    (tmp_path / "external" / "back").symlink_to(tmp_path / "images")
    assert list_directory(tmp_path / "images").images == ["link/a.jpg"]


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("a/1.jpg b/1.jpg v1.2.JPG", "a/1.png b/1.png v1.2.png"),
        ("1.jpg 1.png 2.png", "1.jpg.png 1.png.png 2.png"),
        ("A.jpg a.png", "A.jpg.png a.png.png"),
        ("1.jpg 1.png 1.jpg.png", "1.jpg.png 1.png.png 1.jpg.png.png"),
    ],
)
def test_mask_names_are_unique(images, masks):
    assert assign_mask_names(images.split()) == masks.split()
