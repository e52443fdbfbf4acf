"""The workloads that are killed. Each takes the input directory and the work directory."""

import itertools
import sys
import threading
from contextlib import contextmanager
from unittest import mock

import psutil

import coseg
from coseg.editor.server import serve_project
from tests.conftest import ColorMethod

_FILE_OPERATIONS = {
    ("c_call", "BufferedWriter.write"),
    ("c_call", "replace"),
    ("c_return", "replace"),
    ("c_return", "unlink"),
    ("c_return", "rmdir"),
}
"""Profile events at which a file is open but empty, complete but not renamed, just renamed, or deleted."""


@contextmanager
def patch_method(channels=(0, 1, 2)):
    """Replace the default method with `ColorMethod`, and make a run commit after every few images."""
    with (
        mock.patch("coseg.discovery.registry.create_method", lambda *_: ColorMethod(channels=channels)),
        mock.patch("coseg.pipeline.method_runner._COMMIT_INTERVAL_SECONDS", 0.03),
    ):
        yield


def run_new_project(input_directory, work_directory):
    with patch_method():
        coseg.run(input_directory / "photos", work_directory / "new")


def rerun_project(input_directory, work_directory):
    """Run on added, removed and moved images, with a method that no longer finds blue."""
    with patch_method(channels=(1, 0)):
        coseg.run(input_directory / "changed", work_directory / "out", classes=2)


def apply_corrections(_, work_directory):
    with patch_method():
        project = coseg.Project(work_directory / "out")
        project.apply()
        project.write_report()


def export_project(_, work_directory):
    coseg.export(work_directory / "out", work_directory / "dataset", "voc")
    coseg.export(work_directory / "out", work_directory / "objects.csv", "csv")


def save_texture_model(input_directory, work_directory):
    image_path, boxes = input_directory / "photos" / "0" / "0.png", [(0, 0, 32, 32), (40, 0, 32, 32)]
    coseg.texture(
        image_path,
        work_directory / "mask.png",
        boxes=boxes,
        method="texton",
        save_model=work_directory / "saved.npz",
    )


def parse_scenes(input_directory, work_directory):
    coseg.scene.parse(
        input_directory / "scene.npz", input_directory / "photos" / "0", work_directory / "parsed", clusters=8
    )


def execute_workload(pipe, workload, input_directory, work_directory, kill_index):
    """Run `workload`, and kill this process at file operation number `kill_index`, counted from 1.

    With 0 the operations are only counted, and with `None` they are not monitored.
    """

    def count_operation(_, event, function):
        if (
            event.startswith("c_")
            and (event, function.__qualname__) in _FILE_OPERATIONS
            and next(operation_indices) == kill_index
        ):
            psutil.Process().kill()

    operation_indices = itertools.count(1)
    pipe.send("ready")
    if kill_index is not None:
        threading.setprofile(count_operation)
        sys.setprofile(count_operation)
    workload(input_directory, work_directory)
    pipe.send(next(operation_indices) - 1)


def serve_editor(pipe, output_directory):
    with serve_project(coseg.Project(output_directory)) as address:
        pipe.send(address)
        pipe.recv()
