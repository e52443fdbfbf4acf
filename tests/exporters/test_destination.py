"""An earlier export survives failures, manual edits and concurrent exports."""

import errno
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import coseg
from coseg.core.atomic import create_partial_path, list_partial_files
from coseg.core.errors import BusyError
from coseg.exporters import destination as destination_module
from coseg.exporters import staging

IMAGES = {f"{index}.png": "rg" for index in range(6)}
SINGLE_FILES = [("csv", "objects.csv"), ("coco", "objects.json")]


def read_tree(directory):
    """Map each path to its bytes, or to `None` for a directory."""
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def append_newline(path):
    path.write_bytes(path.read_bytes() + b"\n")


@pytest.mark.parametrize("format", ["coco", "yolo", "labelme", "voc", "colmap", "nerfstudio", "cutout"])
@pytest.mark.parametrize("fault", ["missing", "changed", "unreadable"])
def test_failed_images_leave_earlier_export_unchanged(create_project, write_squares, tmp_path, format, fault):
    output_directory, destination = create_project(IMAGES), tmp_path / "dataset"
    coseg.export(output_directory, destination, format)
    expected = read_tree(destination)
    for name in list(IMAGES)[1:]:
        (tmp_path / "photos" / name).unlink()
        if fault == "changed":
            write_squares(name, "b")
        elif fault == "unreadable":
            (tmp_path / "photos" / name).mkdir()

    with pytest.raises(coseg.InputError, match=r"(?s)5 images failed.*new destination.*1\.png"):
        coseg.export(output_directory, destination, format)
    assert read_tree(destination) == expected
    result = coseg.export(output_directory, tmp_path / "new", format)
    assert (result.photos, len(result.failed)) == (("0.png",), 5)


def test_run_without_missing_image_unblocks_export(create_project, create_method, tmp_path):
    output_directory = create_project(IMAGES)
    coseg.export(output_directory, tmp_path / "dataset", "voc")
    (tmp_path / "photos/0.png").unlink()
    coseg.run(tmp_path / "photos", output_directory, method=create_method())
    assert len(coseg.export(output_directory, tmp_path / "dataset", "voc").photos) == 5


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("failing_call", [1, 4, 7, 12])
def test_error_during_commit_restores_earlier_export(
    create_project, tmp_path, monkeypatch, error, failing_call
):
    def replace_then_fail(source, target):
        source.replace(target)
        targets.append(target)
        if len(targets) == failing_call:
            raise error

    output_directory, destination, targets = create_project(IMAGES), tmp_path / "dataset", []
    coseg.export(output_directory, destination, "nerfstudio")
    expected = read_tree(destination)
    monkeypatch.setattr(destination_module, "replace_file", replace_then_fail)
    with pytest.raises(type(error)):
        coseg.export(output_directory, destination, "voc")
    assert read_tree(destination) == expected


@pytest.mark.parametrize(("format", "name"), SINGLE_FILES)
def test_edited_single_file_is_not_replaced(create_project, tmp_path, format, name):
    output_directory, path = create_project(IMAGES), tmp_path / "tables" / name
    coseg.export(output_directory, path, format)
    append_newline(path)
    expected = read_tree(path.parent)
    with pytest.raises(coseg.InputError, match="has changed since it was exported"):
        coseg.export(output_directory, path, format)
    assert read_tree(path.parent) == expected

    path.unlink()
    assert coseg.export(output_directory, path, format).notes == ()
    assert coseg.export(output_directory, path, format, classes=1).notes == ()
    assert read_tree(path.parent).keys() == expected.keys()


@pytest.mark.parametrize(("format", "name"), SINGLE_FILES)
def test_single_file_without_manifest_is_backed_up_if_it_differs(create_project, tmp_path, format, name):
    output_directory = create_project(IMAGES)
    exported = coseg.export(output_directory, tmp_path / name, format).dest
    for directory in ("identical", "edited"):
        (tmp_path / directory).mkdir()
        shutil.copy(exported, tmp_path / directory)
    assert coseg.export(output_directory, tmp_path / "identical" / name, format).notes == ()

    path = tmp_path / "edited" / name
    append_newline(path)
    path.with_name(f"{name}.1.bak").write_text("older backup")
    (note,) = coseg.export(output_directory, path, format).notes
    assert f"{name}.2.bak" in note
    assert path.read_bytes() == exported.read_bytes()
    assert path.with_name(f"{name}.1.bak").read_text() == "older backup"
    assert path.with_name(f"{name}.2.bak").read_bytes() == exported.read_bytes() + b"\n"


@pytest.mark.parametrize(("name", "edited_name"), [("a.csv", "a.csv"), ("dataset", "dataset/instances.csv")])
def test_edit_saved_during_export_is_not_replaced(create_project, tmp_path, name, edited_name):
    output_directory, path = create_project(IMAGES), tmp_path / edited_name
    coseg.export(output_directory, tmp_path / name, "csv")
    with pytest.raises(coseg.InputError, match="has changed since it was exported"):
        coseg.export(output_directory, tmp_path / name, "csv", progress=lambda *_: path.write_text("edited"))
    assert path.read_text() == "edited"


@pytest.mark.parametrize(("format", "name"), [("voc", "dataset"), *SINGLE_FILES])
def test_second_export_is_refused_while_first_runs(create_project, tmp_path, format, name):
    def start_second_export(stage, completed, total):
        if completed == 3:
            with pytest.raises(BusyError, match="Another export"):
                coseg.export(output_directory, destination, format)
            coseg.export(output_directory, destination.with_name("other.csv"), "csv")

    output_directory, destination = create_project(IMAGES), tmp_path / "exports" / name
    coseg.export(output_directory, destination, format, progress=start_second_export)
    actual = read_tree(destination.parent)
    shutil.rmtree(destination.parent)
    coseg.export(output_directory, destination, format)
    coseg.export(output_directory, destination.with_name("other.csv"), "csv")
    assert actual == read_tree(destination.parent)


def test_simultaneous_exports_leave_one_complete_export(create_project, tmp_path):
    def export_after_barrier(_):
        barrier.wait()
        try:
            return coseg.export(output_directory, destination, "voc", workers=1)
        except BusyError:
            return None

    output_directory, destination, barrier = (
        create_project(IMAGES),
        tmp_path / "dataset",
        threading.Barrier(2),
    )
    coseg.export(output_directory, destination, "voc")
    expected = read_tree(destination)
    with ThreadPoolExecutor(2) as executor:
        for _ in range(5):
            assert any(list(executor.map(export_after_barrier, range(2))))
            assert read_tree(destination) == expected


def test_staging_directory_deleted_by_concurrent_export_raises_busy_error(tmp_path, monkeypatch):
    def finish_concurrent_export(*_):
        for directory in list_partial_files(anchor):
            shutil.rmtree(directory)
        return False

    anchor = tmp_path / "export"
    create_partial_path(anchor).mkdir()
    monkeypatch.setattr(staging, "_is_locked", finish_concurrent_export)
    with pytest.raises(BusyError), staging.create_staging_directory(anchor, tmp_path):
        pass
