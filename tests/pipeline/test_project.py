"""`coseg.Project`: reading, editing, class changes and apply."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import coseg
from coseg.api.demo_images import compose_images
from coseg.core.progress import SEGMENTING
from coseg.io.masks import read_id_map
from tests.pipeline.helpers import find_image, save_edit


@pytest.fixture
def project(image_directory, output_directory, mock_method):
    return coseg.Project.start(image_directory, output_directory, names="red,green")


def list_names(images):
    return [image.name for image in images]


def test_photos_supports_paging_and_filters(project):
    assert list_names(project.photos(offset=1, limit=2)) == ["b.png", "stray.png"]
    assert list_names(project.photos("confidence"))[-1] == "stray.png"
    assert (
        list_names(project.photos(class_id=2))
        == list_names(project.each(class_id=2))
        == ["b.png", "sub/c é.png"]
    )
    assert list_names(project.photos(empty=True)) == ["stray.png"]
    assert (project.count(), project.count(empty=False), project.count(state="edited")) == (4, 3, 0)
    assert [(object_class.name, object_class.instance_count) for object_class in project.classes()] == [
        ("red", 4),
        ("green", 2),
    ]
    preview = project.preview(find_image(project, "a.png").id)
    assert (preview.size, len(preview.outlines), preview.jpeg[:2]) == ((80, 40), 2, b"\xff\xd8")


def test_save_keeps_instance_ids_and_writes_masks(project, output_directory, read_square_ids):
    version, saved = project.version, save_edit(project, "a.png", [2, 0, 1])
    assert [
        (instance.id, instance.class_id, instance.box, instance.area) for instance in saved.instances
    ] == [
        (10, 2, (2, 10, 16, 20), 320),
        (30, 1, (42, 10, 16, 20), 320),
    ]
    assert (saved.state, saved.confidence, read_square_ids(output_directory, "a.png")) == (
        "edited",
        1,
        [2, 0, 1, 0],
    )
    assert np.array_equal(read_id_map(saved.instances_path), saved.instance_map)
    assert project.version > version


def test_stale_revision_raises_conflict(project, output_directory, read_square_ids):
    stale_snapshot = find_image(project, "a.png")
    save_edit(project, "a.png", [2])
    with pytest.raises(coseg.ConflictError):
        coseg.Project(output_directory).save(
            stale_snapshot.id, stale_snapshot.instance_map, {1: 1, 2: 1}, stale_snapshot.revision
        )
    with pytest.raises(coseg.ConflictError):
        project.accept(stale_snapshot.id, stale_snapshot.revision)
    assert read_square_ids(output_directory, "a.png") == [2, 0, 0, 0]


@pytest.mark.parametrize(
    ("instance_map", "classes", "message"),
    [
        (np.ones((4, 4), int), {1: 1}, "4 x 4 pixels"),
        (np.ones((40, 80), int), {}, "has no class"),
        (np.ones((40, 80), int), {1: 9}, "no class 9"),
        (np.full((40, 80), 70000), {70000: 1}, "65,535"),
        (np.ones((40, 80)), {1: 1}, "integers"),
    ],
)
def test_invalid_edit_is_rejected_and_keeps_previous_edit(project, instance_map, classes, message):
    saved = save_edit(project, "a.png", [2])
    with pytest.raises(coseg.InputError, match=message):
        project.save(saved.id, instance_map, classes, saved.revision)
    assert project.photo(saved.id).revision == saved.revision


def test_accept_reset_and_restore(project):
    automatic = find_image(project, "a.png")
    image_id, revision = automatic.id, automatic.revision
    assert project.accept(image_id, revision).state == "accepted"
    assert project.accept(image_id, revision, False).state == "automatic"
    edited = save_edit(project, "a.png", [2])
    project.accept(image_id, edited.revision)
    assert project.accept(image_id, edited.revision, False).state == "edited"
    assert project.restore(image_id, automatic, edited.revision).state == "automatic"
    assert project.restore(image_id, edited, revision).state == "edited"
    assert project.reset(image_id, edited.revision).revision == revision


def test_edit_survives_exit_before_masks_are_written(project, output_directory, read_square_ids):
    script = (
        "import os, sys, coseg; project = coseg.Project(sys.argv[1]); image = project.photos()[0];"
        "project.save(image.id, image.instance_map, {1: 2, 2: 2}, image.revision, False); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, output_directory]).returncode == 9
    assert read_square_ids(output_directory, "a.png") == [1, 1, 0, 0]
    coseg.Project(output_directory)
    assert read_square_ids(output_directory, "a.png") == [2, 2, 0, 0]


def test_edits_survive_option_change_rename_and_absence(
    project, image_directory, output_directory, mock_method, tmp_path, read_square_ids
):
    blue = project.add_class("blue")
    save_edit(project, "a.png", [blue.id, 2])
    project.rename_class(1, "scarlet")
    shutil.move(image_directory / "a.png", tmp_path / "away.png")
    coseg.run(image_directory, output_directory, names="red,green")
    shutil.move(tmp_path / "away.png", image_directory / "back.png")
    mock_method.channels = (2, 1, 0)
    run = coseg.run(image_directory, output_directory, quality="fast")
    assert (read_square_ids(output_directory, "back.png"), read_square_ids(output_directory, "b.png")) == (
        [3, 2, 0, 0],
        [1, 2, 0, 0],
    )
    assert [object_class.name for object_class in run.classes] == ["scarlet", "green", "blue"]
    assert find_image(project, "back.png").state == "edited"


def test_run_on_unrelated_images_keeps_edit_and_its_class(
    project, image_directory, write_squares, output_directory, read_square_ids
):
    save_edit(project, "a.png", [2, 1])
    unrelated_paths = [write_squares(f"../elsewhere/{index}.png", "b") for index in range(2)]
    assert [object_class.id for object_class in coseg.run(unrelated_paths, output_directory).classes] == [3]
    assert [object_class.name for object_class in coseg.run(image_directory, output_directory).classes][
        :2
    ] == ["red", "green"]
    assert (read_square_ids(output_directory, "a.png"), find_image(project, "a.png").state) == (
        [2, 1, 0, 0],
        "edited",
    )


def test_returning_images_get_class_of_their_edit(
    write_squares, output_directory, mock_method, tmp_path, read_square_ids
):
    red_paths, blue_paths = (
        [write_squares(f"{color}/{index}.png", color) for index in range(3)] for color in "rb"
    )
    save_edit(coseg.Project.start(red_paths, output_directory, names="red"), "0.png", [1, 1])
    coseg.run(blue_paths, output_directory)
    assert [
        (object_class.name, object_class.photo_count)
        for object_class in coseg.run(red_paths, output_directory).classes
    ] == [("red", 3)]


@pytest.fixture
def grouped_project(write_squares, output_directory, mock_method, tmp_path):
    """Class 1 is red in r/, and blue in b/, where one image is edited."""
    for name in ("r/0", "r/1", "r/2", "b/0", "b/1"):
        write_squares(f"{name}.png", name[0])
    project = coseg.Project.start(tmp_path / "photos", output_directory, per_folder=True)
    project.rename_class(1, "red", "r")
    project.rename_class(1, "blue", "b")
    save_edit(project, "b/0.png", [1, 1])
    return project


def test_edit_keeps_class_when_groups_are_merged(
    grouped_project, tmp_path, output_directory, read_square_ids
):
    run = coseg.run(tmp_path / "photos", output_directory)
    assert [(object_class.name, object_class.photo_count) for object_class in run.classes] == [
        ("red", 3),
        ("blue", 2),
    ]
    assert (read_square_ids(output_directory, "b/0.png"), find_image(grouped_project, "b/0.png").state) == (
        [2, 2, 0, 0],
        "edited",
    )


def test_apply_in_one_group_keeps_other_classes_when_groups_are_merged(
    grouped_project, tmp_path, output_directory
):
    save_edit(grouped_project, "r/0.png", [1, 1])
    grouped_project.apply()
    assert [
        object_class.photo_count for object_class in coseg.run(tmp_path / "photos", output_directory).classes
    ] == [
        3,
        2,
    ]


def test_edit_keeps_class_in_another_group(grouped_project, tmp_path, output_directory):
    (tmp_path / "photos/b/0.png").rename(tmp_path / "photos/r/moved.png")
    for _ in range(2):
        coseg.run(tmp_path / "photos", output_directory, per_folder=True)
        assert [
            (object_class.name, object_class.photo_count) for object_class in grouped_project.classes("r")
        ] == [("red", 3), ("blue", 1)]


def test_numpy_integers_are_accepted_as_ids(project, image_directory, output_directory):
    red_id, green_id = np.unique(find_image(project, "b.png").segmentation.mask)[1:]
    assert project.count(class_id=green_id) == 2
    project.rename_class(red_id, "scarlet")
    project.merge_classes(green_id, into=red_id)
    assert [
        (object_class.id, object_class.name, object_class.instance_count)
        for object_class in project.classes()
    ] == [(1, "scarlet", 6)]
    assert project.photo(np.int64(1)).name == "a.png"
    assert coseg.run(image_directory, output_directory, classes=green_id).settings["classes"] == 2


def test_unavailable_device_does_not_disable_can_apply(
    image_directory, output_directory, mock_method, monkeypatch
):
    project = coseg.Project.start(image_directory, output_directory, device="cpu")
    save_edit(project, "a.png", [2])

    def reject_device(method, options, device):
        raise coseg.InputError(f"There is no {device}.")

    monkeypatch.setattr("coseg.discovery.registry.create_method", reject_device)
    assert project.can_apply
    with pytest.raises(coseg.InputError, match="no cpu"):
        project.apply()


def test_merge_and_delete_affect_edits_and_added_images(
    project, image_directory, write_squares, output_directory, read_square_ids
):
    save_edit(project, "a.png", [2, 1])
    project.merge_classes(2, into=1)
    write_squares("new.png", "gr")
    coseg.run(image_directory, output_directory)
    assert [read_square_ids(output_directory, name) for name in ("a.png", "b.png", "new.png")] == [
        [1, 1, 0, 0]
    ] * 3
    project.delete_class(1)
    write_squares("newer.png", "gr")
    assert coseg.run(image_directory, output_directory).classes == project.classes() == ()
    assert [read_id_map(path).any() for path in output_directory.glob("[mi]*/*.png")] == [False] * 10


def test_merge_survives_run_with_other_options(project, image_directory, output_directory, read_square_ids):
    project.merge_classes(1, into=2)
    coseg.run(image_directory, output_directory, quality="fast")
    assert read_square_ids(output_directory, "b.png") == [2, 2, 0, 0]


@pytest.mark.parametrize(
    ("name", "message"), [("green", "Another class"), (" ", "one line"), ("two\nlines", "one line")]
)
def test_rename_class_rejects_invalid_or_duplicate_name(project, name, message):
    with pytest.raises(coseg.InputError, match=message):
        project.rename_class(1, name)
    assert project.classes()[0].name == "red"


def test_apply_propagates_edit_and_can_be_undone(
    project, output_directory, mock_method, read_files, read_square_ids
):
    save_edit(project, "a.png", [0, 0])
    accepted = find_image(project, "stray.png")
    project.accept(accepted.id, accepted.revision)
    before = read_files(output_directory / "masks")
    mock_method.described_sizes.clear()
    changed_ids = project.apply()
    assert (
        list_names(map(project.photo, changed_ids))
        == list_names(project.photos(changed=True))
        == ["b.png", "sub/c é.png"]
    )
    assert read_square_ids(output_directory, "b.png") == [0, 2, 0, 0], (
        "A class that no correction shows must keep its id."
    )
    assert mock_method.described_sizes == []
    assert coseg.Project(output_directory).undo_apply() == changed_ids
    assert (read_files(output_directory / "masks"), project.can_undo_apply) == (before, False)


def test_apply_keeps_accepted_images(project, output_directory, read_square_ids):
    """Unlike b.png, the accepted image keeps a red square that the edit relabels."""
    accepted = find_image(project, "sub/c é.png")
    project.accept(accepted.id, accepted.revision)
    save_edit(project, "a.png", [2, 2])
    assert list_names(map(project.photo, project.apply())) == ["b.png"]
    assert (read_square_ids(output_directory, "b.png"), read_square_ids(output_directory, "sub/c é.png")) == (
        [2, 2, 0, 0],
        [2, 0, 1, 0],
    )


def test_correction_with_highest_class_id_keeps_other_classes(project, output_directory, read_square_ids):
    while project.add_class().id < 254:
        pass
    save_edit(project, "a.png", [254, 254])
    project.apply()
    assert read_square_ids(output_directory, "b.png") == [254, 2, 0, 0]


def test_canceled_apply_changes_nothing_and_concurrent_accept_is_kept(
    project, output_directory, read_files, read_square_ids
):
    save_edit(project, "a.png", [2, 2])
    before = read_files(output_directory / "masks")

    def cancel_apply(stage, completed_count, total):
        if stage == SEGMENTING and completed_count:
            raise KeyboardInterrupt

    def accept_image(*_):
        image = find_image(project, "b.png")
        project.accept(image.id, image.revision)
        with pytest.raises(coseg.BusyError):
            project.delete_class(1)

    with pytest.raises(KeyboardInterrupt):
        project.apply(cancel_apply)
    assert read_files(output_directory / "masks") == before
    assert list_names(map(project.photo, project.apply(accept_image))) == ["sub/c é.png"]
    assert read_square_ids(output_directory, "b.png") == [1, 2, 0, 0]


def test_applied_model_is_used_for_added_images_and_other_options(
    project, image_directory, write_squares, output_directory, read_square_ids
):
    save_edit(project, "a.png", [2, 2])
    project.apply()
    write_squares("new.png", "r")
    for options in ({}, {"quality": "fast"}):
        coseg.run(image_directory, output_directory, **options)
        assert read_square_ids(output_directory, "new.png") == [2, 0, 0, 0]


def test_corrected_project_keeps_class_count(image_directory, output_directory, mock_method, read_square_ids):
    coseg.run(image_directory, output_directory, classes=2)
    assert "classes" not in coseg.run(image_directory, output_directory).settings
    project = coseg.Project.start(image_directory, output_directory, classes=2)
    save_edit(project, "a.png", [2, 2])
    project.apply()
    for options in ({}, {"quality": "fast"}):
        assert coseg.run(image_directory, output_directory, **options).settings["classes"] == 2
        assert read_square_ids(output_directory, "b.png") == [2, 2, 0, 0]
    coseg.run(image_directory, output_directory, classes=3)
    assert len(set(read_square_ids(output_directory, "b.png")[:2])) == 2
    assert "classes" not in coseg.run(image_directory, output_directory, per_folder=True).settings


def test_apply_works_in_each_mode(tmp_path, output_directory):
    images = {name: image for name, image in compose_images() if name in ("table", "lawn", "launch pad")}
    for name, image in images.items():
        image.save(tmp_path / f"{name}.png")
    project = coseg.Project.start(tmp_path, output_directory, each=True, quality="fast")
    coins, cup = find_image(project, "lawn.png"), find_image(project, "launch pad.png")
    assert coins.instance_map[270, 190] and project.can_apply
    rejected = find_image(project, "table.png")
    project.save(rejected.id, 0 * rejected.instance_map, {}, rejected.revision)
    assert project.apply() == [coins.id]
    coseg.run(tmp_path, output_directory, each=True)
    assert not project.photo(coins.id).instance_map[270, 190] and project.photo(cup.id).instance_map[170, 170]


def test_apply_skips_image_whose_file_changed(project, write_squares, output_directory, read_square_ids):
    save_edit(project, "a.png", [2, 2])
    write_squares("b.png", "  gg")
    assert list_names(map(project.photo, project.apply())) == ["sub/c é.png"]
    assert read_square_ids(output_directory, "b.png") == [1, 2, 0, 0]


def test_moved_corrected_image_raises(project, image_directory, output_directory, tmp_path):
    save_edit(project, "a.png", [2, 2])
    save_edit(project, "b.png", [2, 2])
    (image_directory / "b.png").rename(image_directory / "moved.png")
    for fit_to_corrections in (
        project.apply,
        lambda: coseg.run(image_directory, tmp_path / "more", like=output_directory),
    ):
        with pytest.raises(coseg.InputError, match=r"moved or changed: b\.png"):
            fit_to_corrections()
    coseg.run(image_directory, output_directory)
    assert project.apply()


def test_invalid_operations_raise_input_error(project, image_directory):
    with pytest.raises(coseg.InputError, match="nothing to learn"):
        project.apply()
    with pytest.raises(coseg.InputError, match="nothing to undo"):
        project.undo_apply()
    with pytest.raises(coseg.InputError, match="no image 99"):
        project.photo(99)
    with pytest.raises(coseg.InputError, match="not the output directory"):
        coseg.Project(image_directory)


def test_write_report_reflects_renamed_class(project, output_directory):
    project.rename_class(1, "scarlet")
    project.write_report()
    assert "scarlet" in (output_directory / "report.html").read_text("utf-8")
