"""Migrating a version 1 scene project.

project-1-scene.zip was written by coseg 0.1.0, with plain.model of scene-1.zip and `clusters=8`.
"""

import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import coseg

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def extract_project(tmp_path):
    shutil.unpack_archive(FIXTURE_DIRECTORY / "project-1-scene.zip", tmp_path)


@pytest.fixture
def parse_images(tmp_path, output_directory):
    with zipfile.ZipFile(FIXTURE_DIRECTORY / "scene-1.zip") as archive:
        model_path = archive.extract("plain.model", tmp_path)
    return lambda **options: coseg.scene.parse(
        model_path, tmp_path / "photos", output_directory, clusters=8, **options
    )


@pytest.fixture
def read_artifacts(output_directory, read_files):
    return lambda: {
        name: data
        for name, data in read_files(output_directory).items()
        if name.startswith(("graphs", "depth"))
    }


def test_depth_cues_become_attachments(output_directory):
    """plain.model predicts no depth cue, so one is inserted into the version 1 table."""
    sql = "INSERT INTO depth_cues SELECT automatic, ? FROM photos WHERE name = 'sub/b.png'"
    with closing(sqlite3.connect(output_directory / "coseg.sqlite")) as connection, connection:
        connection.execute(sql, [b"\0cue"])
    expected = {"a.png": {}, "sub/b.png": {"depth_cue": b"\0cue"}}
    assert {image.name: image.attachments for image in coseg.Project(output_directory).photos()} == expected


def test_rerun_segments_nothing_and_keeps_artifacts(output_directory, parse_images, read_artifacts):
    expected, stages = read_artifacts(), set()
    parse_images(progress=lambda stage, completed_count, _: completed_count and stages.add(stage))
    assert "Cutting out" not in stages
    assert len(expected) == 4 and read_artifacts() == expected
    assert not (output_directory / "altered").exists()


def test_edit_replaces_artifacts_without_backup(output_directory, read_artifacts):
    before, project = read_artifacts(), coseg.Project(output_directory)
    project.rename_class(1, "partition")
    project.write_report()
    assert read_artifacts().keys() == before.keys()
    assert b"partition" in read_artifacts()["graphs/a.json"]
    assert not (output_directory / "altered").exists()


def test_artifacts_of_removed_image_are_deleted_without_backup(
    tmp_path, output_directory, parse_images, read_artifacts
):
    shutil.rmtree(tmp_path / "photos" / "sub")
    parse_images()
    assert read_artifacts().keys() == {"graphs/a.json", "depth/a.png"}
    assert not (output_directory / "graphs" / "sub").exists() and not (output_directory / "altered").exists()


def test_run_with_other_method_deletes_artifacts(tmp_path, output_directory, create_method, read_artifacts):
    (output_directory / "graphs" / "notes.txt").write_text("user data")
    coseg.run(tmp_path / "photos", output_directory, method=create_method())
    assert read_artifacts() == {"graphs/notes.txt": b"user data"}
    assert not (output_directory / "altered").exists()
