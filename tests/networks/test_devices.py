import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import coseg
from coseg.core.errors import OptionError
from coseg.features.deep import DeepFeatures
from coseg.networks import devices
from coseg.networks.dinov2 import Dinov2, Dinov2Blocks
from coseg.networks.runtime import Network
from coseg.networks.sam2 import Sam


@pytest.fixture
def set_providers(monkeypatch):
    """Sets the execution providers that ONNX Runtime reports."""
    clear_cache = devices.is_device_available.cache_clear
    clear_cache()
    yield lambda *names: monkeypatch.setattr("onnxruntime.get_available_providers", lambda: list(names))
    clear_cache()


@pytest.mark.parametrize("device", ["cuda", "coreml"])
def test_run_rejects_unavailable_device_before_writing(set_providers, write_squares, tmp_path, device):
    set_providers("CPUExecutionProvider")
    with pytest.raises(OptionError, match=f"^device {device} is not available"):
        coseg.run(write_squares("a.png", "r"), tmp_path / "out", device=device)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("device", ["cuda", "tpu", 0])
@pytest.mark.parametrize("constructor", [Dinov2, partial(Dinov2Blocks, [1]), Sam, DeepFeatures])
def test_constructor_rejects_unavailable_or_unknown_device(set_providers, constructor, device):
    set_providers("CPUExecutionProvider")
    with pytest.raises(OptionError, match=r"^device "):
        constructor(device=device)


def test_provider_that_falls_back_to_cpu_is_unavailable(set_providers, monkeypatch):
    from onnxruntime import InferenceSession

    set_providers("CUDAExecutionProvider", "CPUExecutionProvider")
    monkeypatch.setattr(
        "onnxruntime.InferenceSession",
        lambda graph, options, **_: InferenceSession(graph, options, ["CPUExecutionProvider"]),
    )
    with pytest.raises(OptionError, match="not available"):
        devices.resolve_device("cuda")
    assert devices.resolve_device("auto") == "cpu"


def test_accelerator_uses_float32_graphs_and_survives_pickling(set_providers, monkeypatch):
    set_providers("CPUExecutionProvider")
    with monkeypatch.context() as patch:
        patch.setattr(devices, "is_device_available", lambda _: True)
        dinov2, sam = Dinov2(device="auto"), Sam(device="auto")
        assert "float32" in DeepFeatures(device="auto").cache_key
        assert "int8" in DeepFeatures().cache_key
    assert (dinov2.network.key, sam.key) == (Dinov2(exact=True).network.key, Sam(exact=True).key)
    with pytest.raises(OptionError, match="cuda"):
        pickle.loads(pickle.dumps(dinov2))(np.zeros((28, 28, 3), np.uint8))


def test_gpu_calls_are_serialized(monkeypatch):
    lock, overlaps = threading.Lock(), []

    def run_session(*_):
        overlaps.append(lock.locked())
        with lock:
            time.sleep(0.01)
        return []

    monkeypatch.setattr(devices, "is_device_available", lambda _: True)
    monkeypatch.setattr(Network, "_open_session", lambda _: SimpleNamespace(run=run_session))
    networks = [Dinov2(device="cuda").network for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda network: network(), networks * 4))
    assert overlaps == [False] * 8
