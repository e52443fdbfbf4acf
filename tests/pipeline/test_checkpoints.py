"""A mistaken run, followed by the correct one, loses none of the user's changes."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import coseg
from tests.pipeline.helpers import read_snapshot, save_edit


@pytest.fixture
def image_directory(write_squares, tmp_path, mock_method):
    for index in range(4):
        write_squares(f"red/{index}.png", "r")
        write_squares(f"green/{index}.png", " g")
    for index in range(12):
        write_squares(f"../other/{index}.png", "b")
    return tmp_path / "photos"


def name_classes(project):
    for group in project.groups():
        for object_class in project.classes(group):
            project.rename_class(object_class.id, f"{group} name {object_class.id}", group)


def edit_and_apply(project):
    name_classes(project)
    group = project.groups()[0]
    added = project.add_class(None, group).id
    save_edit(project, "green/0.png", [0, added, 1])
    project.apply()
    project.merge_classes(1, added, group)


def run_unrelated_directory(image_directory, output_directory, method, **options):
    coseg.run(image_directory.parent / "other", output_directory, **options)


def run_parent_directory(image_directory, output_directory, method, per_folder):
    if not per_folder:  # In one group with the other images, only their class is found.
        method.channels = (2,)
    coseg.run(image_directory.parent, output_directory, per_folder=per_folder)


def run_one_subdirectory(image_directory, output_directory, method, **options):
    coseg.run(image_directory / "red", output_directory, **options)


def run_without_subdirectory(image_directory, output_directory, method, **options):
    hidden = (image_directory / "green").rename(image_directory / ".green")
    coseg.run(image_directory, output_directory, **options)
    hidden.rename(image_directory / "green")


def run_other_options(image_directory, output_directory, method, **options):
    method.channels = (0,)
    coseg.run(
        image_directory,
        output_directory,
        each=True,
        names=f"subject {coseg.Project(output_directory).version}",
    )


def run_other_class_count(image_directory, output_directory, method, **options):
    method.channels = (0,)
    coseg.run(image_directory, output_directory, classes=1, **options)


def run_other_grouping(image_directory, output_directory, method, per_folder):
    coseg.run(image_directory, output_directory, per_folder=not per_folder)


MISTAKES = [
    run_unrelated_directory,
    run_parent_directory,
    run_one_subdirectory,
    run_without_subdirectory,
    run_other_options,
    run_other_class_count,
    run_other_grouping,
]


@pytest.mark.parametrize("per_folder", [False, True])
@pytest.mark.parametrize("modify_project", [name_classes, edit_and_apply])
@pytest.mark.parametrize(
    "mistakes",
    [*([mistake] for mistake in MISTAKES), MISTAKES * 2],
    ids=lambda mistakes: "all" if len(mistakes) > 1 else mistakes[0].__name__,
)
def test_correct_run_restores_project(
    image_directory, output_directory, mock_method, mistakes, modify_project, per_folder
):
    project = coseg.Project.start(image_directory, output_directory, per_folder=per_folder)
    modify_project(project)
    expected = read_snapshot(project)
    for mistake in mistakes:
        mistake(image_directory, output_directory, mock_method, per_folder=per_folder)
    mock_method.channels = (0, 1, 2)
    mock_method.segmented_sizes.clear()
    coseg.run(image_directory, output_directory, per_folder=per_folder)
    assert (read_snapshot(project), mock_method.segmented_sizes) == (expected, [])
    assert not (output_directory / "altered").exists()


@pytest.mark.parametrize("per_folder", [False, True])
@pytest.mark.parametrize("modify_project", [name_classes, edit_and_apply])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistaken_run_with_new_images_has_no_lasting_effect(
    image_directory,
    output_directory,
    tmp_path,
    write_squares,
    mock_method,
    mistake,
    modify_project,
    per_folder,
):
    project, control = (
        coseg.Project.start(image_directory, path, per_folder=per_folder)
        for path in (output_directory, tmp_path / ".control")
    )
    modify_project(project)
    modify_project(control)
    for index in range(3):
        write_squares(f"red/new{index}.png", "r")
    coseg.run(image_directory, control.out, per_folder=per_folder)
    mistake(image_directory, output_directory, mock_method, per_folder=per_folder)
    mock_method.channels = (0, 1, 2)
    coseg.run(image_directory, output_directory, per_folder=per_folder)
    assert read_snapshot(project) == read_snapshot(control)


def count_images_by_class_name(project):
    return {object_class.name: object_class.photo_count for object_class in project.classes()}


def test_rename_during_absence_of_subdirectory_is_kept(image_directory, output_directory, write_squares):
    project = coseg.Project.start(image_directory, output_directory, names="green,red")
    (image_directory / "green").rename(image_directory / ".green")
    coseg.run(image_directory, output_directory)
    project.rename_class(2, "scarlet")
    (image_directory / ".green").rename(image_directory / "green")
    for index in range(8):
        write_squares(f"red/new{index}.png", "r")
    coseg.run(image_directory, output_directory)
    assert count_images_by_class_name(project) == {"green": 4, "scarlet": 12}


def test_name_is_restored_after_refit_without_its_images(image_directory, output_directory, write_squares):
    project = coseg.Project.start(image_directory, output_directory, names="green,red")
    (image_directory / "green").rename(image_directory / ".green")
    for index in range(8):
        write_squares(f"red/new{index}.png", "r")
    coseg.run(image_directory, output_directory)
    project.rename_class(2, "scarlet")
    assert count_images_by_class_name(project) == {"scarlet": 12}
    (image_directory / ".green").rename(image_directory / "green")
    coseg.run(image_directory, output_directory)
    assert count_images_by_class_name(project) == {"green": 4, "scarlet": 12}


def test_newer_change_takes_precedence_over_checkpoint(image_directory, output_directory):
    project = coseg.Project.start(image_directory, output_directory, names="green,red")
    coseg.run(image_directory, output_directory, quality="fast")
    project.rename_class(2, "scarlet")
    coseg.run(image_directory, output_directory)
    assert count_images_by_class_name(project) == {"green": 4, "scarlet": 4}
    coseg.run(image_directory, output_directory, quality="fast")
    coseg.run(image_directory, output_directory, quality="fast", names="one,two")
    coseg.run(image_directory, output_directory)
    assert count_images_by_class_name(project) == {"one": 4, "two": 4}


def test_discarded_edit_is_not_restored_from_checkpoint(image_directory, output_directory):
    project = coseg.Project.start(image_directory, output_directory)
    edited = save_edit(project, "red/0.png", [1, 1])
    coseg.run(image_directory, output_directory, quality="fast")
    project.reset(edited.id, edited.revision)
    coseg.run(image_directory, output_directory)
    assert project.count(state="automatic") == 8


def test_copies_in_two_groups_have_separate_edits(image_directory, output_directory, read_square_ids):
    shutil.copy(image_directory / "red/0.png", image_directory / "green/copy.png")
    project = coseg.Project.start(image_directory, output_directory, per_folder=True)
    save_edit(project, "red/0.png", [1, project.add_class("extra", "red").id])
    coseg.run(image_directory, output_directory, per_folder=True)
    assert (
        read_square_ids(output_directory, "red/0.png"),
        read_square_ids(output_directory, "green/copy.png"),
    ) == ([1, 2, 0, 0], [0, 0, 0, 0])


def test_repeated_refits_keep_bounded_checkpoint_count(image_directory, output_directory, create_method):
    for _ in range(15):
        coseg.run(image_directory, output_directory, method=create_method(), names="green,red")
    with closing(sqlite3.connect(output_directory / "coseg.sqlite")) as connection:
        assert 4 <= connection.execute("SELECT count(*) FROM checkpoints").fetchone()[0] <= 8
        assert connection.execute("SELECT count(*) FROM drawings").fetchone()[0] <= 9 * 8


def test_refit_matches_class_to_edit_of_returning_image(
    image_directory, output_directory, write_squares, read_square_ids
):
    """The predecessor has the edit of red/0.png but no automatic result for it."""
    project = coseg.Project.start(image_directory, output_directory)
    save_edit(project, "red/0.png", [2, 2])
    (image_directory / "red").rename(image_directory / ".red")
    for index in range(8):
        write_squares(f"green/new{index}.png", " g")
    coseg.run(image_directory, output_directory)
    project.rename_class(1, "green")
    (image_directory / ".red").rename(image_directory / "red")
    coseg.run(image_directory, output_directory, quality="fast")
    assert (
        read_square_ids(output_directory, "red/0.png"),
        read_square_ids(output_directory, "red/1.png"),
    ) == ([2, 2, 0, 0], [2, 0, 0, 0])
