"""Real processes, killed 100 times: after a random delay, or just before or after a random file operation."""

import gzip
import http.client
import io
import itertools
import json
import multiprocessing
import shutil
import threading
import time
from contextlib import contextmanager, suppress
from random import Random

import numpy as np
import pytest
from PIL import Image

import coseg
from coseg.core.atomic import PARTIAL_SUFFIX
from coseg.io.archives import unpack_arrays
from coseg.io.masks import read_id_map
from tests.conftest import write_square_image
from tests.crash_recovery import workloads
from tests.editor.test_server import DOT, Client
from tests.fixtures.compatibility import read_current_fixture

KILL_COUNTS = {
    workloads.run_new_project: 18,
    workloads.rerun_project: 18,
    workloads.apply_corrections: 12,
    workloads.export_project: 14,
    workloads.save_texture_model: 8,
    workloads.parse_scenes: 10,
}
EDITOR_KILL_COUNT = 20
_PARSERS = {
    ".png": lambda content: Image.open(io.BytesIO(content)).load(),
    ".npz": unpack_arrays,
    ".json": json.loads,
    ".gz": gzip.decompress,
    ".html": lambda content: content.index(b"</html>"),
}


@contextmanager
def start_process(target, *arguments):
    """Yield the process, the parent's end of a pipe to it, and its first message."""
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    context.set_forkserver_preload(["tests.crash_recovery.preload"])
    pipe, child_pipe = context.Pipe()
    process = context.Process(target=target, args=[child_pipe, *arguments])
    process.start()
    child_pipe.close()
    try:
        with pipe:
            yield process, pipe, pipe.recv()
    finally:
        process.kill()
        process.join()
    assert process.exitcode != 1, "The child process raised an exception."


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Create the inputs, and `before`: a work directory with a corrected project and its export."""
    root = tmp_path_factory.mktemp("kills")
    for index in range(14):
        colors = ["rg", "gb r", "rrb"][index % 3]
        if index < 12:
            write_square_image(root / "photos" / f"{index % 4}/{index}.png", colors, 100 + index)
        if index != 3:
            write_square_image(root / "changed" / f"{index % 3}/{index}.png", colors, 100 + index)
    (root / "scene.npz").write_bytes(read_current_fixture("scene", "plain.model"))
    with workloads.patch_method():
        project = coseg.Project.start(root / "photos", root / "work" / "out")
    edited, *_, accepted = project.each()
    project.save(
        edited.id, edited.instance_map, dict.fromkeys(edited.segmentation.classes, 1), edited.revision
    )
    project.accept(accepted.id, accepted.revision)
    coseg.export(project.out, root / "work" / "dataset", "voc", classes=1, keep_uncertain=True)
    shutil.copytree(root / "work", root / "before")
    return root


def reset_work_directory(input_directory):
    shutil.rmtree(input_directory / "work")
    return shutil.copytree(input_directory / "before", input_directory / "work")


def read_tree(directory):
    """Return each file's bytes, or `None` for a directory. Omit the database, which depends on history."""
    paths = (path for path in directory.rglob("*") if not path.name.startswith("coseg.sqlite"))
    return {path.relative_to(directory): path.read_bytes() if path.is_file() else None for path in paths}


def read_corrections(output_directory):
    images = (image for image in coseg.Project(output_directory).each() if image.state != "automatic")
    return {image.content_hash: (image.state, image.revision) for image in images}


def assert_files_intact(work_directory, *snapshots):
    """Each file must equal that of one of `snapshots`, or else parse, as a mask with provisional ids does."""
    for path, content in read_tree(work_directory).items():
        if (
            content is not None
            and all(content != snapshot.get(path, ...) for snapshot in snapshots)
            and PARTIAL_SUFFIX not in str(path)
        ):
            _PARSERS[path.suffix](content)


@pytest.mark.parametrize("workload", KILL_COUNTS, ids=lambda workload: workload.__name__)
def test_killed_workload_loses_no_data_and_rerun_completes_it(input_directory, workload, case_multiplier):
    def run_workload(kill_index=None, timeout_seconds=None):
        """Return the number of file operations, or `None` if the process was killed."""
        with (
            start_process(
                workloads.execute_workload,
                workload,
                input_directory,
                reset_work_directory(input_directory),
                kill_index,
            ) as (_, pipe, _),
            suppress(EOFError, OSError),
        ):
            return pipe.recv() if pipe.poll(timeout_seconds) else None

    work_directory, random = reset_work_directory(input_directory), Random(workload.__name__)
    before, expected_corrections = read_tree(work_directory), read_corrections(work_directory / "out")
    operation_count = run_workload(kill_index=0)
    after, start_time = read_tree(work_directory), time.monotonic()
    assert run_workload() == 0 and read_tree(work_directory) == after != before
    max_delay, kill_count = time.monotonic() - start_time, 0
    while kill_count < KILL_COUNTS[workload] * case_multiplier:
        trigger = (
            {"timeout_seconds": random.uniform(0, max_delay)}
            if kill_count % 3 == 2
            else {"kill_index": random.randint(1, operation_count)}
        )
        if run_workload(**trigger) is not None:
            max_delay *= 0.9
            continue
        kill_count += 1
        print("Killed at", trigger)
        assert_files_intact(work_directory, before, after)
        workload(input_directory, work_directory)
        assert read_tree(work_directory) == after
        assert read_corrections(work_directory / "out") == expected_corrections


def test_killed_editor_keeps_every_acknowledged_edit(input_directory, case_multiplier):
    random, output_directory, saved_pixels = Random(0), reset_work_directory(input_directory) / "out", []
    names = ["1/1.png", "2/2.png", "3/3.png"]
    pixels = itertools.cycle(itertools.product([*range(9), *range(31, 40)], range(80), names))
    before = read_tree(output_directory)
    for _ in range(EDITOR_KILL_COUNT * case_multiplier):
        with (
            start_process(workloads.serve_editor, output_directory) as (process, _, address),
            suppress(OSError, http.client.HTTPException),
        ):
            kill_timer = threading.Timer(random.uniform(0, 0.1), process.kill)
            for edit_index, (y, x, name) in enumerate(pixels):
                Client(address).edit(name, **DOT | {"points": [[x, y]]})
                saved_pixels.append((y, x, name))
                if not edit_index:
                    kill_timer.start()
        kill_timer.join()
        assert_files_intact(output_directory, before)
        stored_masks = {
            image.name: image.segmentation.mask for image in coseg.Project(output_directory).each()
        }
        assert all(stored_masks[name][y, x] == 1 for y, x, name in saved_pixels)
        assert all(
            np.array_equal(read_id_map(output_directory / "masks" / name), mask)
            for name, mask in stored_masks.items()
        )
    with workloads.patch_method():
        coseg.run(input_directory / "photos", output_directory)
    assert [
        path for path in read_tree(output_directory) if PARTIAL_SUFFIX in path.name or "altered" in path.parts
    ] == []
