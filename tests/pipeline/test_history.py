"""Undoing applies, merges and deletes."""

import pytest

import coseg
from coseg.storage.repositories.steps import MAX_STEP_COUNT
from tests.pipeline.helpers import find_image, read_snapshot, save_edit


@pytest.fixture
def project(image_directory, output_directory, mock_method):
    return coseg.Project.start(image_directory, output_directory, names="red,green")


def test_each_step_is_undone_in_reverse_order(project, output_directory, read_files):
    blue = project.add_class("blue")
    save_edit(project, "a.png", [blue.id, blue.id, 2])
    snapshots = []
    for step in project.apply, lambda: project.merge_classes(blue.id, 2), lambda: project.delete_class(2):
        snapshots.append(
            (
                read_snapshot(project),
                read_files(output_directory / "masks"),
                read_files(output_directory / "instances"),
            )
        )
        step()
    assert [step.description for step in project.history] == [
        "apply",
        'merge "blue" into "green"',
        'delete "green"',
    ]
    for expected in reversed(snapshots):
        assert coseg.Project(output_directory).undo()
        assert (
            read_snapshot(project),
            read_files(output_directory / "masks"),
            read_files(output_directory / "instances"),
        ) == expected
    with pytest.raises(coseg.InputError, match="nothing to undo"):
        project.undo()


def test_apply_without_changes_keeps_previous_undo_step(project):
    save_edit(project, "a.png", [2, 2])
    before, changed = read_snapshot(project), project.apply()
    assert changed and project.apply() == []
    assert project.undo_apply() == changed
    assert read_snapshot(project) == before


def test_two_applies_are_undone_separately(project, output_directory, read_square_ids):
    for class_ids in [2, 2], [0, 0]:
        save_edit(project, "a.png", class_ids)
        project.apply()
    for expected in [2, 2, 0, 0], [1, 2, 0, 0]:
        project.undo_apply()
        assert read_square_ids(output_directory, "b.png") == expected


def test_undo_apply_keeps_a_later_merge(project, output_directory, read_square_ids):
    blue = project.add_class("blue")
    save_edit(project, "a.png", [0, 0])
    project.apply()
    project.merge_classes(2, blue.id)
    assert project.can_undo_apply and read_square_ids(output_directory, "b.png") == [0, 3, 0, 0]
    project.undo_apply()
    assert (read_square_ids(output_directory, "b.png"), [step.kind for step in project.history]) == (
        [1, 3, 0, 0],
        ["merge"],
    )
    project.undo()
    assert read_square_ids(output_directory, "b.png") == [1, 2, 0, 0]


def test_undoing_a_merge_keeps_later_edits_and_accepts(project, output_directory, read_square_ids):
    save_edit(project, "a.png", [2, 1, 2])
    project.merge_classes(2, 1)
    save_edit(project, "a.png", [1, 1, 0, 1])
    accepted = find_image(project, "b.png")
    project.accept(accepted.id, accepted.revision)
    project.undo()
    assert (read_square_ids(output_directory, "a.png"), read_square_ids(output_directory, "b.png")) == (
        [2, 1, 0, 1],
        [1, 2, 0, 0],
    )
    assert find_image(project, "b.png").state == "accepted"


def test_undoing_a_delete_restores_instances_on_background_only(project, output_directory, read_square_ids):
    save_edit(project, "a.png", [2, 2, 1])
    project.delete_class(2)
    save_edit(project, "a.png", [1, 0, 0, 1])
    project.undo()
    assert read_square_ids(output_directory, "a.png") == [1, 2, 0, 1]


def test_restored_class_keeps_id_and_gets_unused_name(project):
    project.delete_class(2)
    project.add_class("green")
    project.undo()
    assert [(object_class.id, object_class.name) for object_class in project.classes()] == [
        (1, "red"),
        (2, "green (2)"),
        (3, "green"),
    ]


def test_history_survives_a_run_that_adds_and_removes_images(
    project, image_directory, write_squares, output_directory, tmp_path, read_square_ids
):
    project.delete_class(2)
    write_squares("new.png", "gr")
    (image_directory / "b.png").rename(tmp_path / "b.png")
    coseg.run(image_directory, output_directory)
    assert read_square_ids(output_directory, "new.png") == [0, 1, 0, 0]
    project.undo()
    (tmp_path / "b.png").rename(image_directory / "b.png")
    coseg.run(image_directory, output_directory)
    assert (read_square_ids(output_directory, "new.png"), read_square_ids(output_directory, "b.png")) == (
        [2, 1, 0, 0],
        [1, 2, 0, 0],
    )


def test_undoing_a_merge_restores_examples(image_directory, output_directory, tmp_path, mock_method, project):
    (examples := tmp_path / "examples").mkdir()
    (examples / "b.png").write_bytes((output_directory / "masks" / "b.png").read_bytes())
    coseg.run(image_directory, output_directory, examples=examples)
    save_edit(project, "stray.png", [0])
    before = read_snapshot(project)
    project.merge_classes(2, 1)
    project.undo()
    assert read_snapshot(project) == before
    assert project.apply() == []


def test_undo_rejects_step_that_is_not_last(project):
    project.merge_classes(2, 1)
    (merge,) = project.history
    project.delete_class(1)
    with pytest.raises(coseg.ConflictError):
        project.undo(merge.id)
    assert len(project.history) == 2


def test_history_keeps_the_latest_steps(project):
    for index in range(MAX_STEP_COUNT + 1):
        project.delete_class(project.add_class(str(index)).id)
    assert [step.description for step in project.history] == [
        f'delete "{index}"' for index in range(1, MAX_STEP_COUNT + 1)
    ]
