"""A real scheduler and two worker processes, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

import coseg
from coseg.api.demo_images import compose_images
from coseg.core.progress import DESCRIBING, SEGMENTING

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    def start_process(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        discard_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            [*command, "--dashboard-address", "127.0.0.1:0"], cwd=tmp_path, env=environment, **discard_output
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    scheduler_file = tmp_path / "scheduler.json"
    with ExitStack() as stack:
        scheduler = start_process("scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        while not (scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(scheduler_file.read_text())["address"]
        workers = [start_process("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, 120)
        yield address, workers


def test_masks_equal_local_masks_after_worker_is_killed(cluster, tmp_path, read_files, monkeypatch):
    def kill_first_worker(stage, completed_count, _):
        if stage == SEGMENTING and completed_count == 1:
            workers[0].kill()

    address, workers = cluster
    image_directory = tmp_path / "photos"
    image_directory.mkdir()
    for name, image in compose_images():
        image.save(image_directory / f"{name}.jpg")
    (image_directory / "truncated.jpg").write_bytes((image_directory / "cat.jpg").read_bytes()[:3000])
    local_run = coseg.run(image_directory, tmp_path / "local", quality="fast")
    monkeypatch.setattr("coseg.discovery.consensus.Consensus.describe", None)
    remote_run = coseg.run(
        image_directory, tmp_path / "remote", quality="fast", scheduler=address, progress=kill_first_worker
    )
    assert workers[0].wait(10) != 0
    assert local_run.classes
    assert (remote_run.classes, [skipped.name for skipped in remote_run.failed]) == (
        local_run.classes,
        ["truncated.jpg"],
    )
    for directory in ("masks", "instances"):
        assert read_files(tmp_path / "remote" / directory) == read_files(tmp_path / "local" / directory)


def test_run_fails_when_all_workers_are_lost(cluster, image_directory, output_directory, monkeypatch):
    def kill_workers(stage, completed_count, _):
        if stage == DESCRIBING and completed_count:
            for worker in workers:
                worker.kill()
                worker.wait()

    address, workers = cluster
    monkeypatch.setattr("coseg.pipeline.dask_executor._WORKER_TIMEOUT_SECONDS", 1)
    with pytest.raises(coseg.CosegError, match="no workers left"):
        coseg.run(image_directory, output_directory, quality="fast", scheduler=address, progress=kill_workers)
    with pytest.raises(coseg.InputError, match="dask worker"):
        coseg.run(image_directory, output_directory, quality="fast", scheduler=address)


@pytest.mark.parametrize("scheme", ["tcp", "tls", "http"])
def test_port_without_scheduler_is_rejected(
    image_directory, output_directory, create_method, monkeypatch, scheme
):
    monkeypatch.setattr("coseg.pipeline.dask_executor._CONNECT_TIMEOUT_SECONDS", 0.3)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(coseg.InputError, match="No Dask scheduler"),
    ):
        coseg.run(
            image_directory,
            output_directory,
            method=create_method(),
            scheduler=f"{scheme}://127.0.0.1:{listener.getsockname()[1]}",
        )
    assert not output_directory.exists()
