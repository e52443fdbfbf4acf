"""coseg deletes and overwrites only what it wrote."""

import shutil

import pytest

import coseg
from tests.fixtures.compatibility import read_current_fixture
from tests.pipeline.helpers import save_edit


@pytest.mark.parametrize("cache_limit", [None, 0])
def test_linked_cache_directory_keeps_other_files(
    image_directory, output_directory, tmp_path, mock_method, read_files, cache_limit
):
    shared_directory = tmp_path / "shared"
    names = [
        "notes.txt",
        "thesis/draft.txt",
        "previews/holiday.jpg",
        f"previews/{'a' * 64}.jpg",
        f"{'b' * 16}/{'c' * 64}.npz",
    ]
    for name in names:
        (shared_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (shared_directory / name).write_text("user data")
    coseg.run(image_directory, output_directory)
    shutil.copytree(output_directory / "cache", shared_directory, dirs_exist_ok=True)
    shutil.rmtree(output_directory / "cache")
    (output_directory / "cache").symlink_to(shared_directory, target_is_directory=True)
    (image_directory / "stray.png").unlink()
    coseg.run(image_directory, output_directory, cache_limit=cache_limit)
    remaining = read_files(shared_directory)
    assert [remaining.pop(name) for name in names] == [b"user data"] * len(names)
    assert len(remaining) == (0 if cache_limit == 0 else 6)


@pytest.mark.parametrize("source", ["new image", "renamed image", "undecodable image"])
def test_user_file_at_new_mask_path_is_backed_up(
    image_directory, write_squares, output_directory, mock_method, read_files, source
):
    coseg.run(image_directory, output_directory)
    for directory in ("masks", "instances"):
        (output_directory / directory / "new.png").write_text(directory)
    if source == "renamed image":
        (image_directory / "a.png").rename(image_directory / "new.png")
    elif (path := write_squares("new.bmp", "r")) and source == "undecodable image":
        path.write_bytes(path.read_bytes()[:2000])
    assert "Moved 2 files" in coseg.run(image_directory, output_directory).notes[-1]
    assert read_files(output_directory / "altered") == {
        "masks/new.png": b"masks",
        "instances/new.png": b"instances",
    }


def test_user_graph_and_depth_files_are_backed_up(
    image_directory, write_squares, output_directory, tmp_path, read_files
):
    (model_path := tmp_path / "scene.npz").write_bytes(read_current_fixture("scene", "plain.model"))
    coseg.scene.parse(model_path, image_directory, output_directory, clusters=8)
    expected = {"graphs/new.json": b"added", "depth/a.png": b"modified"}
    for name, content in expected.items():
        (output_directory / name).write_bytes(content)
    write_squares("new.png", "r")
    for name in ("a.png", "b.png"):
        (image_directory / name).unlink()
    coseg.scene.parse(model_path, image_directory, output_directory, clusters=8)
    assert read_files(output_directory / "altered") == expected


def test_empty_database_beside_masks_is_rejected(image_directory, output_directory, mock_method, read_files):
    save_edit(coseg.Project.start(image_directory, output_directory), "a.png", [2])
    (output_directory / "coseg.sqlite").write_bytes(b"")
    before = read_files(output_directory)
    for action in (
        lambda: coseg.run(image_directory, output_directory),
        lambda: coseg.Project(output_directory),
        lambda: coseg.demo(output_directory),
    ):
        with pytest.raises(coseg.InputError, match="is empty, but its directory holds other files"):
            action()
    assert read_files(output_directory) == before


def test_empty_database_alone_is_new_project(image_directory, output_directory, mock_method):
    output_directory.mkdir()
    (output_directory / "coseg.sqlite").touch()
    assert len(coseg.run(image_directory, output_directory).photos) == 4
