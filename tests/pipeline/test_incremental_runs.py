"""Incremental and resumed runs on more images than fit in one sample."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

import coseg
from coseg.core.progress import SEGMENTING
from coseg.io.images import Photo
from coseg.storage import mask_files

CRASHING_RUN_SCRIPT = """
import os, runpy, sys
import coseg
from coseg.pipeline import method_runner
from coseg.discovery import registry

registry.create_method = lambda *_: runpy.run_path(sys.argv[3])["ColorMethod"](sample_size=8)
method_runner._COMMIT_INTERVAL_SECONDS = -1
coseg.run(*sys.argv[1:3], progress=lambda *call: call[:2] == ("Cutting out", 20) and os._exit(9))
"""


@pytest.fixture
def image_directory(tmp_path, write_squares, mock_method):
    """Green is the more frequent class, so the method's class ids differ from the project's."""
    mock_method.sample_size = 8
    for index in range(30):
        write_squares(f"{index:02}.png", "gr" if index % 3 else "g")
    return tmp_path / "photos"


@pytest.fixture
def read_masks(read_files):
    return lambda output_directory: (
        read_files(output_directory / "masks"),
        read_files(output_directory / "instances"),
    )


def read_mtimes(output_directory):
    return {path: path.stat().st_mtime_ns for path in output_directory.rglob("*") if path.is_file()}


def test_unchanged_rerun_reads_no_image_and_writes_no_file(image_directory, output_directory, monkeypatch):
    first_run, before = coseg.run(image_directory, output_directory), read_mtimes(output_directory)
    monkeypatch.setattr(Photo, "__init__", None)
    monkeypatch.setattr("coseg.discovery.registry.create_method", None)
    assert coseg.run(image_directory, output_directory).as_dict() == first_run.as_dict()
    assert read_mtimes(output_directory) == before


def test_unchanged_rerun_imports_no_heavy_module(image_directory, output_directory):
    coseg.run(image_directory, output_directory)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "coseg",
        "run",
        image_directory,
        "-o",
        output_directory,
    ]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "sqlite3" in imported_modules
    assert not imported_modules & {"cv2", "numba", "onnxruntime", "jinja2"}


@pytest.mark.parametrize("can_save_models", [True, False])
def test_only_added_and_changed_images_are_processed(
    image_directory, write_squares, output_directory, mock_method, read_square_ids, request, can_save_models
):
    if not can_save_models:
        request.getfixturevalue("unsupervised_mock_method")
    coseg.run(image_directory, output_directory)
    write_squares("new.png", "rr")
    mock_method.described_sizes.clear()
    mock_method.segmented_sizes.clear()
    (image_directory / "01.png").rename(image_directory / "renamed.png")
    coseg.run(image_directory, output_directory)
    assert (len(mock_method.described_sizes), len(mock_method.segmented_sizes)) == (1, 1)
    assert (
        read_square_ids(output_directory, "new.png"),
        read_square_ids(output_directory, "renamed.png"),
    ) == ([2, 2, 0, 0], [1, 2, 0, 0])
    assert not (output_directory / "masks" / "01.png").exists()

    previous_stat = (image_directory / "02.png").stat()
    os.utime(write_squares("02.png", "rg"), ns=(previous_stat.st_atime_ns, previous_stat.st_mtime_ns))
    coseg.run(image_directory, output_directory)
    assert read_square_ids(output_directory, "02.png") == [2, 1, 0, 0]


def test_missing_and_corrupt_outputs_are_restored(image_directory, output_directory, mock_method, read_masks):
    coseg.run(image_directory, output_directory)
    before = read_masks(output_directory)
    (output_directory / "masks" / "03.png").unlink()
    (output_directory / "instances" / "04.png").write_bytes(b"")
    (output_directory / "report.html").unlink()
    mock_method.segmented_sizes.clear()
    coseg.run(image_directory, output_directory)
    assert (
        read_masks(output_directory),
        mock_method.segmented_sizes,
        (output_directory / "report.html").exists(),
    ) == (before, [], True)


def test_class_in_one_percent_of_images_is_discovered(
    write_squares, output_directory, mock_method, read_square_ids
):
    mock_method.sample_size = 12
    paths = [
        write_squares(f"{index:03}.png", " b" if index % 100 == 7 else "r" if index % 100 else "")
        for index in range(300)
    ]
    run = coseg.run(paths, output_directory)
    assert [(object_class.id, object_class.photo_count) for object_class in run.classes] == [(1, 294), (2, 3)]
    assert (len(mock_method.described_sizes), len(mock_method.segmented_sizes) < 320) == (300, True)
    coseg.run([*paths, write_squares("later.png", "b")], output_directory)
    assert read_square_ids(output_directory, "later.png") == [2, 0, 0, 0]
    assert len(coseg.run(paths, classes=1).classes) == 1


def test_added_images_can_form_new_class(image_directory, write_squares, output_directory, read_square_ids):
    coseg.run(image_directory, output_directory, names="green,red")
    for index in range(3):
        write_squares(f"new{index}.png", "b")
    assert [object_class.name for object_class in coseg.run(image_directory, output_directory).classes] == [
        "green",
        "red",
        "class 3",
    ]
    assert read_square_ids(output_directory, "new0.png") == [3, 0, 0, 0]


@pytest.mark.parametrize("failure", ["interrupt", "kill", "full disk"])
def test_resumed_run_equals_uninterrupted_run(
    image_directory, output_directory, tmp_path, mock_method, read_masks, monkeypatch, failure
):
    coseg.run(image_directory, tmp_path / "uninterrupted")

    def interrupt_run(stage, completed_count, _):
        if stage == SEGMENTING and completed_count == 20:
            raise KeyboardInterrupt

    def fill_disk(stage, completed_count, _):
        if stage == SEGMENTING and completed_count == 20:
            patch.setattr(mask_files, "write_atomically", raise_disk_full)

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if failure == "kill":
        conftest = Path(__file__).parents[1] / "conftest.py"
        assert (
            subprocess.run(
                [sys.executable, "-c", CRASHING_RUN_SCRIPT, image_directory, output_directory, conftest]
            ).returncode
            == 9
        )
    else:
        with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, OSError)):
            patch.setattr(
                "coseg.pipeline.method_runner._COMMIT_INTERVAL_SECONDS", -1 if failure == "full disk" else 99
            )
            coseg.run(
                image_directory,
                output_directory,
                progress=interrupt_run if failure == "interrupt" else fill_disk,
            )
    mock_method.segmented_sizes.clear()
    coseg.run(image_directory, output_directory)
    assert (read_masks(output_directory), len(mock_method.segmented_sizes)) == (
        read_masks(tmp_path / "uninterrupted"),
        10,
    )
    assert not (output_directory / "altered").exists()


def test_interrupted_run_with_other_options_keeps_masks(
    image_directory, output_directory, mock_method, read_masks
):
    def interrupt_run(stage, completed_count, total):
        if stage == SEGMENTING and completed_count == total:
            raise KeyboardInterrupt

    coseg.run(image_directory, output_directory)
    before = read_masks(output_directory)
    mock_method.channels = (0,)
    with pytest.raises(KeyboardInterrupt):
        coseg.run(image_directory, output_directory, quality="fast", progress=interrupt_run)
    assert read_masks(output_directory) == before


def test_concurrent_run_raises_busy_error(image_directory, output_directory):
    results = []

    def start_concurrent_runs(stage, completed_count, _):
        if stage == SEGMENTING and completed_count == 1:
            with pytest.raises(coseg.BusyError):
                coseg.run(image_directory, output_directory)
            command = [sys.executable, "-m", "coseg", "run", image_directory, "-o", output_directory]
            results.append(subprocess.run(command, capture_output=True, text=True))

    assert len(coseg.run(image_directory, output_directory, progress=start_concurrent_runs).photos) == 30
    assert [(result.returncode, "is busy" in result.stderr) for result in results] == [(2, True)]


def test_cache_respects_limit_and_prunes_unused_entries(
    image_directory, output_directory, tmp_path, mock_method, read_masks, read_files
):
    def get_cache_size():
        return sum(map(len, read_files(output_directory / "cache").values()))

    coseg.run(image_directory, tmp_path / "unlimited")
    coseg.run(image_directory, output_directory, cache_limit=100e-6)
    assert 80_000 < get_cache_size() <= 100_000
    assert read_masks(output_directory) == read_masks(tmp_path / "unlimited")
    previous_entries = read_files(output_directory / "cache").keys()
    mock_method.cache_key = "other"
    coseg.run(image_directory, output_directory, quality="fast", cache_limit=100e-6)
    assert get_cache_size() <= 100_000
    assert len(read_files(output_directory / "cache").keys() - previous_entries) > 3
    coseg.run(image_directory, output_directory, quality="fast", cache_limit=30e-6)
    assert get_cache_size() <= 30_000
    coseg.run(image_directory / "00.png", output_directory)
    assert len(read_files(output_directory / "cache")) == 2
