"""`coseg.run`: inputs, outputs, class ids and the cache."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import coseg
from coseg.io.masks import read_id_map


def query_database(output_directory, sql):
    with closing(sqlite3.connect(output_directory / "coseg.sqlite")) as connection, connection:
        return connection.execute(sql).fetchall()


def test_files_database_and_result_agree(
    image_directory, output_directory, create_method, read_files, read_square_ids
):
    before = read_files(image_directory)
    run = coseg.run(image_directory, output_directory, method=create_method(), names="red, green")
    assert read_files(image_directory) == before
    assert [
        (object_class.id, object_class.name, object_class.photo_count, object_class.instance_count)
        for object_class in run.classes
    ] == [
        (1, "red", 3, 4),
        (2, "green", 2, 2),
    ]
    assert read_square_ids(output_directory, "sub/c é.png") == [2, 0, 1, 0]
    assert read_square_ids(output_directory, "stray.png") == [0, 0, 0, 0]
    for image in run.photos:
        assert np.array_equal(image.segmentation.mask, read_id_map(image.mask_path))
        assert np.array_equal(image.segmentation.mask > 0, read_id_map(image.instances_path) > 0)
    assert query_database(output_directory, "SELECT id, name FROM classes") == [(1, "red"), (2, "green")]
    assert query_database(
        output_directory,
        "SELECT class_id, x, y, i.width, i.height, area FROM instances i JOIN results USING (drawing)"
        " WHERE name = 'b.png'",
    ) == [(1, 2, 10, 16, 20, 320), (2, 22, 10, 16, 20, 320)]
    assert query_database(output_directory, "PRAGMA user_version") == [(2,)]
    serialized = json.loads(json.dumps(run.as_dict()))
    assert serialized["groups"][0]["photos"][1]["instances"][1]["box"] == [22, 10, 16, 20]


def test_paths_images_and_arrays_give_same_masks_without_writing(image_directory, tmp_path, create_method):
    directory_run = coseg.run(image_directory, method=create_method())
    a_path, b_path, negative_path, c_path = (image.path for image in directory_run.photos)
    with Image.open(b_path) as pil_image, Image.open(negative_path) as negative_image:
        list_run = coseg.run(
            [str(a_path), pil_image, np.asarray(negative_image), c_path], method=create_method()
        )
    assert [image.name for image in list_run.photos] == ["a.png", "0001", "0002", "sub/c é.png"]
    for expected, actual in zip(directory_run.photos, list_run.photos, strict=True):
        assert np.array_equal(expected.segmentation.mask, actual.segmentation.mask)
    assert list(tmp_path.iterdir()) == [image_directory]


def test_classes_are_numbered_by_image_count_then_area(
    write_squares, output_directory, create_method, read_square_ids
):
    paths = [write_squares(f"{index}.png", colors) for index, colors in enumerate(["rggb", "rggb", "b"])]
    coseg.run(paths, output_directory, method=create_method())
    assert read_square_ids(output_directory, "0.png") == [3, 2, 2, 1]


def test_ids_and_names_survive_added_and_renamed_images(
    image_directory, write_squares, output_directory, create_method, read_square_ids
):
    coseg.run(image_directory, output_directory, method=create_method(), names=["red", "green"])
    for index in range(5):
        write_squares(f"new{index}.png", "gbb")
    (image_directory / "b.png").rename(image_directory / "renamed.png")
    run = coseg.run(image_directory, output_directory, method=create_method(channels=(2, 1, 0)))
    assert [(object_class.id, object_class.name) for object_class in run.classes] == [
        (1, "red"),
        (2, "green"),
        (3, "class 3"),
    ]
    assert read_square_ids(output_directory, "renamed.png") == [1, 2, 0, 0]


def test_new_class_does_not_reuse_retired_id(image_directory, write_squares, output_directory, create_method):
    coseg.run(image_directory, output_directory, method=create_method())
    write_squares("more.png", "b")
    assert [
        object_class.id
        for object_class in coseg.run(
            image_directory, output_directory, method=create_method(channels=(1, 2))
        ).classes
    ] == [2, 3]


def test_cache_saves_work_and_never_changes_masks(
    image_directory, output_directory, create_method, read_files
):
    coseg.run(image_directory, output_directory, method=create_method())
    expected_masks = read_files(output_directory / "masks")
    cached_method = create_method()
    coseg.run(image_directory, output_directory, method=cached_method, workers=1)
    assert (cached_method.described_sizes, read_files(output_directory / "masks")) == ([], expected_masks)

    empty_path, truncated_path, corrupt_path, _ = (output_directory / "cache").rglob("*.npz")
    empty_path.write_bytes(b"")
    truncated_path.write_bytes(truncated_path.read_bytes()[:200])
    content = bytearray(corrupt_path.read_bytes())
    content[content.index(b"PK\1\2") - 1] ^= 1
    corrupt_path.write_bytes(content)
    recovering_method = create_method()
    coseg.run(image_directory, output_directory, method=recovering_method, workers=3)
    assert (len(recovering_method.described_sizes), read_files(output_directory / "masks")) == (
        3,
        expected_masks,
    )

    other_method = create_method()
    other_method.cache_key = "other"
    coseg.run(image_directory, output_directory, method=other_method)
    assert len(other_method.described_sizes) == 4


def test_sample_is_bounded_and_each_image_is_described_once(write_squares, output_directory, create_method):
    paths = [write_squares(f"{index}.png", "r") for index in range(20)]
    method, calls = create_method(sample_size=5), []
    run = coseg.run(paths, output_directory, method=method, progress=lambda *call: calls.append(call))
    assert (len(method.sample), len(method.described_sizes), run.classes[0].photo_count) == (5, 20, 20)
    assert {stage: (completed_count, total) for stage, completed_count, total in calls} == {
        "Opening": (20, 20),
        "Describing": (5, 5),
        "Cutting out": (20, 20),
    }


def test_duplicate_images_do_not_form_class(image_directory, create_method):
    shutil.copy(image_directory / "stray.png", image_directory / "stray copy.png")
    run = coseg.run(image_directory, method=create_method())
    assert (len(run.photos), len(run.classes)) == (5, 2)


def test_stale_masks_are_deleted_and_foreign_files_are_kept(
    image_directory, output_directory, create_method, read_files
):
    coseg.run(image_directory, output_directory, method=create_method())
    (output_directory / "masks" / "user.png").write_text("user data")
    (output_directory / "masks" / ".0.coseg-partial").write_text("half")
    shutil.rmtree(image_directory / "sub")
    assert (
        "Removed 1 earlier mask"
        in coseg.run(image_directory, output_directory, method=create_method()).notes[0]
    )
    assert sorted(path.name for path in (output_directory / "masks").iterdir()) == [
        "a.png",
        "b.png",
        "stray.png",
        "user.png",
    ]
    assert sorted(read_files(output_directory / "instances")) == ["a.png", "b.png", "stray.png"]


def test_next_run_deletes_stale_masks_of_interrupted_run(
    image_directory, output_directory, create_method, read_files
):
    def interrupt_run(stage, completed_count, total):
        if stage == "Cutting out" and completed_count == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        coseg.run(image_directory, output_directory, method=create_method(), progress=interrupt_run)
    assert (output_directory / "masks" / "stray.png").exists()
    (image_directory / "stray.png").unlink()
    coseg.run(image_directory, output_directory, method=create_method())
    assert sorted(read_files(output_directory / "masks")) == ["a.png", "b.png", "sub/c é.png"]


def test_unreadable_files_are_reported_and_skipped(
    image_directory, write_squares, output_directory, create_method, read_files
):
    (image_directory / "text.jpg").write_text("text")
    (image_directory / "clip.MOV").write_text("video")
    truncated_path = write_squares("truncated.bmp", "r")
    truncated_path.write_bytes(truncated_path.read_bytes()[:2000])
    run = coseg.run(image_directory, output_directory, method=create_method())
    assert {skipped.name: skipped.failed for skipped in run.skipped} == {
        "text.jpg": True,
        "truncated.bmp": True,
        "clip.MOV": False,
    }
    assert len(run.photos) == len(read_files(output_directory / "masks")) == 4


def test_output_directories_are_excluded_from_inputs(image_directory, create_method):
    for name in ("out", "out", "another"):
        assert len(coseg.run(image_directory, image_directory / name, method=create_method()).photos) == 4


def test_project_masks_are_excluded_from_inputs(image_directory, output_directory, create_method):
    coseg.run(image_directory, output_directory, method=create_method())
    shutil.move(image_directory, output_directory)
    assert len(coseg.run(output_directory, method=create_method()).photos) == 4


def test_per_folder_segments_each_subdirectory_separately(
    write_squares, tmp_path, output_directory, create_method, read_square_ids
):
    for name, colors in {
        "x/1": "rb",
        "x/2": "r",
        "y/1": "gb",
        "y/2": "g",
        "z/1": "r",
        "z/2": "g",
        "w/1": "b",
    }.items():
        write_squares(f"{name}.png", colors)
    run = coseg.run(tmp_path / "photos", output_directory, method=create_method(), per_folder=True)
    assert {group.name: len(group.classes) for group in run.groups} == {"w": 1, "x": 1, "y": 1, "z": 0}
    assert (
        read_square_ids(output_directory, "x/1.png")
        == read_square_ids(output_directory, "y/1.png")
        == [1, 0, 0, 0]
    )
    single_image_note, no_class_note = run.notes
    assert single_image_note.startswith("w: One image")
    assert no_class_note.startswith("z: These images have no object in common")
    assert "--each" in no_class_note


def test_foreign_output_directory_is_rejected_unchanged(
    image_directory, output_directory, create_method, read_files
):
    output_directory.mkdir()
    (output_directory / "thesis.txt").write_text("user data")
    with pytest.raises(coseg.InputError, match="not empty"):
        coseg.run(image_directory, output_directory, method=create_method())
    query_database(output_directory, "CREATE TABLE other (x)")
    before = read_files(output_directory)
    with pytest.raises(coseg.InputError, match="did not make"):
        coseg.run(image_directory, output_directory, method=create_method())
    assert read_files(output_directory) == before
    (output_directory / "coseg.sqlite").write_text("not a database" * 20)
    with pytest.raises(coseg.InputError, match="damaged"):
        coseg.run(image_directory, output_directory, method=create_method())


def test_newer_format_and_overlapping_inputs_are_rejected(image_directory, output_directory, create_method):
    coseg.run(image_directory, output_directory, method=create_method())
    for inputs, message in [
        (output_directory / "masks", "would write"),
        (output_directory, "cannot be the directory of images"),
    ]:
        with pytest.raises(coseg.InputError, match=message):
            coseg.run(inputs, output_directory, method=create_method())
    query_database(output_directory, "PRAGMA user_version = 99")
    with pytest.raises(coseg.InputError, match="newer"):
        coseg.run(image_directory, output_directory, method=create_method())


def test_database_paths_outside_output_directory_are_rejected(
    image_directory, output_directory, create_method
):
    coseg.run(image_directory, output_directory, method=create_method())
    query_database(output_directory, "INSERT INTO files (mask) VALUES ('../../photos/a.png')")
    with pytest.raises(coseg.InputError, match="outside"):
        coseg.run(image_directory, output_directory, method=create_method())
    assert (image_directory / "a.png").exists()


def test_missing_inputs_create_no_output_directory(tmp_path, output_directory, create_method):
    for inputs, message in [
        (tmp_path, "no images"),
        ([], "no images"),
        (tmp_path / "typo", "does not exist"),
    ]:
        with pytest.raises(coseg.InputError, match=message):
            coseg.run(inputs, output_directory, method=create_method())
    (tmp_path / "a.jpg").touch()
    with pytest.raises(coseg.InputError, match=r"a\.jpg: the file is empty"):
        coseg.run(tmp_path, output_directory, method=create_method())
    assert not output_directory.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_non_unicode_file_name_is_supported(
    image_directory, write_squares, output_directory, create_method, read_square_ids
):
    path = write_squares(os.fsdecode(b"caf\xe9.png"), "r")
    coseg.run(image_directory, output_directory, method=create_method())
    assert read_square_ids(output_directory, path.name) == [1, 0, 0, 0]
    path.unlink()
    coseg.run(image_directory, output_directory, method=create_method())
    assert not (output_directory / "masks" / path.name).exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"proposals": "sam"}, "proposals does not apply to method='consensus'"),
        ({"alpha": 0.0}, "alpha does not apply"),
        ({"method": "multisearch", "quality": "fast"}, "quality does not apply"),
        ({"method": "miml", "each": True}, "each does not apply"),
        ({"method": "miml", "search": "single"}, "search does not apply"),
        ({"method": "multisearch", "proposals": "classical", "model": "x"}, "model does nothing"),
        ({"sam_model": "x"}, "sam_model does nothing"),
        ({"each": True, "classes": 2}, "classes does not apply"),
        ({"each": True, "per_folder": True}, "per_folder does nothing"),
        ({"method": "magic"}, "must be one of"),
        ({"quality": "ultra"}, "must be one of"),
        ({"classes": "2"}, "classes must be int"),
        ({"classes": 0}, "from 1 to 254"),
        ({"classes": 1, "names": "a,b"}, "2 names"),
        ({"names": "a,a"}, "different name"),
        ({"workers": 0}, "at least 1"),
    ],
)
def test_invalid_option_combinations_are_rejected(image_directory, options, message):
    with pytest.raises(coseg.InputError, match=message):
        coseg.run(image_directory, **options)
