import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import coseg
from coseg.networks.dinov2 import DEFAULT_MODEL
from coseg.networks.runtime import Network
from coseg.networks.weights import Weights

LABELS = np.repeat(np.array([[1, 2]], np.uint8), 40, axis=1).repeat(40, axis=0)


def read_in_subprocess(model, **variables):
    code = f"from coseg.networks.weights import Weights; print(len(Weights({str(model)!r}).read()[1]))"
    command = [sys.executable, "-c", code]
    return int(subprocess.check_output(command, env=os.environ | variables))


def test_cold_download_accepts_huge_timeouts_and_sends_no_telemetry(hub, tensors):
    timeouts = dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), "1500000000")
    assert read_in_subprocess(DEFAULT_MODEL, **timeouts) == len(tensors)
    assert [(request.method, request.path.rpartition("/")[2]) for request in hub.requests] == [
        (method, name) for name in ("config.json", "model.safetensors") for method in ("HEAD", "GET")
    ]
    for request in hub.requests:
        fields = {field.partition("/")[0] for field in request.headers["User-Agent"].split("; ")}
        assert fields == {"unknown", "hf_hub", "python"}


@pytest.mark.parametrize("source", ["environment", "login"])
def test_private_model_gets_the_token(hub, tensors, tmp_path, monkeypatch, source):
    hub.is_private = True
    with pytest.raises(coseg.ModelError, match="HF_TOKEN"):
        Weights("user/private").read()
    assert len(hub.requests) == 1
    if source == "environment":
        monkeypatch.setenv("HF_TOKEN", "valid")
    else:
        (tmp_path / "huggingface" / "token").write_text("valid")
    assert Weights("user/private").read()[1].keys() == tensors.keys()


@pytest.mark.parametrize("model", [DEFAULT_MODEL, "user/public"])
def test_public_model_gets_no_token(hub, tensors, monkeypatch, model):
    monkeypatch.setenv("HF_TOKEN", "expired")
    assert Weights(model).read()[1].keys() == tensors.keys()
    assert not any("Authorization" in request.headers for request in hub.requests)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_half_precision_weights_are_read_as_float32(save_model, dtype):
    directory = save_model({"weight": np.array([1.5, -0.25, 384], dtype)})
    assert read_in_subprocess(directory) == 1  # That process has not imported ml_dtypes beforehand.
    weight = Weights(str(directory)).read()[1]["weight"]
    np.testing.assert_array_equal(weight, np.array([1.5, -0.25, 384], np.float32), strict=True)


@pytest.mark.parametrize("is_private", [False, True])
@pytest.mark.parametrize("filename", ["model.safetensors", "config.json"])
def test_corrupt_download_is_replaced(hub, tensors, tmp_path, monkeypatch, filename, is_private):
    hub.is_private = is_private
    monkeypatch.setenv("HF_TOKEN", "valid")
    Weights("user/model").read()
    (path,) = (tmp_path / "huggingface").glob(f"hub/*/snapshots/*/{filename}")
    if not path.is_symlink():
        pytest.skip("the hub's cache records checksums only in symbolic links")
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    hub.missing_models = ["user/model"]
    with pytest.raises(coseg.ModelError, match="is corrupt"):
        Weights("user/model").read()
    hub.missing_models = []
    np.testing.assert_equal(Weights("user/model").read()[1], tensors)


COMMANDS = {
    "consensus": lambda images: coseg.run(images, workers=4),
    "multisearch": lambda images: coseg.run(images, method="multisearch", workers=4),
    "miml": lambda images: coseg.run(images, method="miml", workers=4),
    "texture": lambda images: coseg.texture(images, samples=[images / "0.png", images / "1.png"], workers=4),
    "scene": lambda images: coseg.scene.train(images, [LABELS] * 6, classes=["a", "b"], workers=4),
    "cut": lambda images: coseg.cut(images / "0.png", box=(2, 8, 20, 24), model="user/model"),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_failed_download_is_attempted_once_per_call(hub, images, command):
    hub.missing_models = ["/"]
    for expected_count in (1, 2):
        with pytest.raises(coseg.ModelError, match="could not be downloaded"):
            COMMANDS[command](images)
        assert len(hub.requests) == expected_count


@pytest.mark.parametrize("options", [{"quality": "best"}, {"method": "multisearch", "proposals": "sam"}])
def test_sam_is_downloaded_before_any_image_is_described(hub, images, monkeypatch, options):
    hub.missing_models = ["sam2"]
    monkeypatch.setattr("coseg.features.deep.DeepFeatures.__call__", None)
    with pytest.raises(coseg.ModelError, match="sam2"):
        coseg.run(images, workers=4, **options)
    assert sum("sam2" in request.path for request in hub.requests) == 1


def test_scene_parse_attempts_a_failed_download_once(hub, images, tmp_path):
    model = coseg.scene.train(images, [LABELS] * 6, classes=["a", "b"]).model
    for name in ("graphs", "huggingface"):
        shutil.rmtree(tmp_path / name)
    hub.missing_models, hub.requests = ["/"], []
    with pytest.raises(coseg.ModelError):
        coseg.scene.parse(model, images, workers=4)
    assert len(hub.requests) == 1


def test_run_succeeds_after_a_failure_and_then_needs_no_model(hub, images, tmp_path):
    hub.missing_models = ["/"]
    with pytest.raises(coseg.ModelError):
        coseg.run(images, tmp_path / "out", each=True)
    hub.missing_models = []
    assert len(coseg.run(images, tmp_path / "out", each=True).photos) == 6
    for name in ("graphs", "huggingface"):
        shutil.rmtree(tmp_path / name)
    hub.requests = []
    assert len(coseg.run(images, tmp_path / "out", each=True).photos) == 6
    assert hub.requests == []


def test_waiting_threads_share_one_failure():
    class RendezvousLock:
        """Admits the first thread only when all four have arrived."""

        def __enter__(self):
            barrier.wait(60)
            lock.acquire()

        def __exit__(self, *_):
            lock.release()

    def read():
        attempts.append(threading.get_ident())
        raise coseg.ModelError("offline")

    barrier, lock, attempts = threading.Barrier(4), threading.Lock(), []
    network = Network("test", SimpleNamespace(name="test", fingerprint="0", read=read), None)
    network._lock = RendezvousLock()
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(network) for _ in range(4)]
    assert [str(future.exception()) for future in futures] == ["offline"] * 4
    assert len(attempts) == 1


def test_dask_worker_attempts_a_failed_download_once(hub, images):
    distributed = pytest.importorskip("distributed")
    hub.missing_models = ["/"]
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=3, **options) as cluster:
        for expected_count in (1, 2):
            with pytest.raises(coseg.ModelError, match="could not be downloaded"):
                coseg.run(images, scheduler=cluster.scheduler_address)
            assert len(hub.requests) == expected_count
