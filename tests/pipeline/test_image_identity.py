"""Results and edits follow an image's pixels, through metadata changes, swaps and moves."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import coseg
from coseg.core.errors import UnreadableError
from coseg.core.progress import DESCRIBING, SEGMENTING
from coseg.io.images import Photo
from coseg.io.verification import VerifiedPhoto
from tests.pipeline.helpers import read_states, save_edit

XMP_RATING = b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta><xmp:Rating>5</xmp:Rating></x:xmpmeta>"


def add_rating(path):
    content = path.read_bytes()
    path.write_bytes(content[:2] + b"\xff\xe1" + (len(XMP_RATING) + 2).to_bytes(2) + XMP_RATING + content[2:])


def convert_image(path, suffix, **options):
    with Image.open(path) as image:
        image.save(path.with_suffix(suffix), **options)
    path.unlink()
    return path.with_suffix(suffix)


@pytest.fixture
def project(image_directory, output_directory, mock_method):
    for path in list(image_directory.rglob("*.png")):
        convert_image(path, ".jpg", quality=95, subsampling=0)
    project = coseg.Project.start(image_directory, output_directory, names="red,green")
    save_edit(project, "a.jpg", [2, 0, 1])
    return project


def test_rating_every_image_changes_no_result(project, image_directory, output_directory, mock_method):
    before = read_states(project)
    for path in image_directory.rglob("*.jpg"):
        add_rating(path)
    mock_method.segmented_sizes.clear()
    assert coseg.run(image_directory, output_directory).notes == ()
    assert (read_states(project), mock_method.segmented_sizes) == (before, [])
    assert [object_class.name for object_class in project.classes()] == ["red", "green"]


def test_rated_images_export_and_apply_without_a_run(project, image_directory, tmp_path):
    for path in image_directory.rglob("*.jpg"):
        add_rating(path)
    assert coseg.export(project.out, tmp_path / "dataset", "voc").failed == ()
    assert len(project.apply()) == 2


def test_like_finds_the_edit_of_a_rated_image(
    project, image_directory, output_directory, tmp_path, read_square_ids
):
    add_rating(image_directory / "a.jpg")
    coseg.run(image_directory, tmp_path / "other", like=output_directory)
    assert read_square_ids(tmp_path / "other", "a.png") == [2, 0, 1, 0]


@pytest.mark.parametrize(("suffix", "options"), [(".png", {}), (".tif", {}), (".webp", {"lossless": True})])
def test_edit_follows_lossless_conversion_and_renaming(
    project, image_directory, output_directory, suffix, options
):
    before = read_states(project)["a.jpg"]
    convert_image(image_directory / "a.jpg", suffix, **options).rename(image_directory / f"renamed{suffix}")
    coseg.run(image_directory, output_directory)
    assert read_states(project)[f"renamed{suffix}"] == before


def test_edit_stays_on_both_copies_when_one_is_rated(project, image_directory, output_directory):
    shutil.copy(image_directory / "a.jpg", image_directory / "copy.jpg")
    coseg.run(image_directory, output_directory)
    add_rating(image_directory / "a.jpg")
    coseg.run(image_directory, output_directory)
    states = read_states(project)
    assert states["a.jpg"] == states["copy.jpg"] and states["a.jpg"][0] == "edited"


def test_edit_moves_to_a_rated_copy_when_the_original_is_deleted(project, image_directory, output_directory):
    before = read_states(project)["a.jpg"]
    add_rating(shutil.copy(image_directory / "a.jpg", image_directory / "copy.jpg"))
    coseg.run(image_directory, output_directory)
    (image_directory / "a.jpg").unlink()
    for _ in range(2):
        assert not any("Kept" in note for note in coseg.run(image_directory, output_directory).notes)
        assert read_states(project)["copy.jpg"] == before


def test_edits_of_changed_and_missing_images_are_named_and_restored(
    project, image_directory, output_directory, tmp_path
):
    save_edit(project, "b.jpg", [1])
    before, backup = read_states(project), shutil.copytree(image_directory, tmp_path / "backup")
    with Image.open(image_directory / "a.jpg") as image:
        ImageOps.mirror(image).save(image_directory / "a.jpg")
    (image_directory / "b.jpg").unlink()
    changed_note, missing_note, *_ = coseg.run(image_directory, output_directory).notes
    assert "1 image that changed: a.jpg" in changed_note
    assert "1 image not in this run: b.jpg" in missing_note
    assert read_states(project)["a.jpg"][0] == "automatic"
    shutil.copytree(backup, image_directory, dirs_exist_ok=True)
    add_rating(image_directory / "a.jpg")
    assert coseg.run(image_directory, output_directory).notes == ()
    assert read_states(project) == before


@pytest.mark.parametrize("size", [(30, 20), (2001, 1003)])
def test_pixel_hash_depends_only_on_oriented_pixels(tmp_path, size):
    pixels = np.random.default_rng(0).integers(0, 128, (*size[::-1], 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "rotated.png", exif=exif, compress_level=0)
    expected = Photo(pixels).compute_pixel_hash()
    assert Photo(tmp_path / "rotated.png").compute_pixel_hash() == expected
    pixels[5, 5] += 100
    assert Photo(pixels).compute_pixel_hash() != expected


def swap_names(first_path, second_path):
    temporary = first_path.rename(first_path.with_name("temporary"))
    second_path.rename(first_path)
    temporary.rename(second_path)


def swap_contents(first_path, second_path):
    swapped = {first_path: second_path.read_bytes(), second_path: first_path.read_bytes()}
    for path, content in swapped.items():
        status = path.stat()
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("swap", [swap_names, swap_contents])
@pytest.mark.parametrize("stage", [DESCRIBING, SEGMENTING])
def test_files_swapped_during_a_run_get_their_own_masks_later(
    write_squares, output_directory, mock_method, read_square_ids, swap, stage
):
    paths = [write_squares(f"{index}.bmp", colors) for index, colors in enumerate(["r", "  rr", "rr", "rrr"])]

    def swap_at_stage(current_stage, completed_count, _):
        if (current_stage, completed_count) == (stage, 0):
            swap(*paths[:2])

    run = coseg.run(paths, output_directory, progress=swap_at_stage)
    assert [(skipped.name, "changed" in skipped.cause) for skipped in run.failed] == [
        ("0.bmp", True),
        ("1.bmp", True),
    ]
    assert coseg.run(paths, output_directory).failed == ()
    assert [read_square_ids(output_directory, name) for name in ("0.png", "1.png")] == [
        [0, 0, 1, 1],
        [1, 0, 0, 0],
    ]


def test_pinned_image_rejects_replaced_file(write_squares):
    first_path, second_path = write_squares("0.bmp", "r"), write_squares("1.bmp", "g")
    image = VerifiedPhoto(first_path)
    swap_names(first_path, second_path)
    with pytest.raises(UnreadableError, match="changed while"):
        image.pixels()


@pytest.mark.parametrize("relative_directory", ["photos", "data/2026/photos", "results/out/photos", "."])
@pytest.mark.parametrize("is_old_path_reused", [False, True])
def test_project_works_after_moving_with_its_images(
    image_directory, write_squares, tmp_path, mock_method, relative_directory, is_old_path_reused
):
    old_root, new_root = tmp_path / "old", tmp_path / "archive" / "new"
    coseg.run(image_directory, old_root / "results/out")
    shutil.copytree(image_directory, old_root / relative_directory, dirs_exist_ok=True)
    save_edit(coseg.Project.start(old_root / relative_directory, old_root / "results/out"), "a.png", [2, 2])
    shutil.rmtree(image_directory)
    new_root.parent.mkdir()
    old_root.rename(new_root)
    if is_old_path_reused:
        write_squares(f"../old/{relative_directory}/a.png", "bbb")
    project = coseg.Project(new_root / "results/out")
    assert project.photos()[0].path == new_root / relative_directory / "a.png"
    assert coseg.export(project.out, tmp_path / "dataset", "voc").failed == ()
    assert coseg.run(write_squares("later.png", "r"), like=project.out).classes[0].id == 2
    assert len(project.apply()) == 2


def test_model_directory_is_found_after_moving_with_the_project(image_directory, tmp_path, mock_method):
    (model := tmp_path / "old" / "model").mkdir(parents=True)
    for name in ("config.json", "model.safetensors"):
        (model / name).touch()
    coseg.run(image_directory, tmp_path / "old" / "out", model=model)
    (tmp_path / "old").rename(tmp_path / "new")
    project = coseg.Project(tmp_path / "new" / "out")
    assert project.settings["model"] == str(tmp_path / "new" / "model")
    assert project.photos()[0].path == image_directory / "a.png"
