import numpy as np
import pytest

import coseg
from coseg.networks.dinov2 import Dinov2
from coseg.networks.graph_builder import GraphBuilder
from coseg.networks.runtime import Network
from coseg.networks.weights import Weights

RGB = np.random.default_rng(0).integers(0, 256, (28, 42, 3), np.uint8)
CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[:-3000] + bytes(200) + data[-2800:],
    "flipped bit": lambda data: data[:-3000] + bytes([data[-3000] ^ 1]) + data[-2999:],
    "no checksum": lambda data: data[:-10],
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_graph_is_rebuilt_offline(hub, tmp_path, corruption):
    expected = Dinov2()(RGB)
    (path,) = (tmp_path / "graphs").iterdir()
    original = path.read_bytes()
    path.write_bytes(CORRUPTIONS[corruption](original))
    hub.requests = []
    np.testing.assert_array_equal(Dinov2()(RGB).features, expected.features)
    assert path.read_bytes() == original
    assert hub.requests == []


def test_intact_graph_needs_no_weights(hub, monkeypatch):
    expected = Dinov2()(RGB)
    monkeypatch.setattr(Weights, "read", None)
    np.testing.assert_array_equal(Dinov2()(RGB).features, expected.features)


def test_graph_deleted_after_preparation_is_rebuilt(hub, tmp_path):
    dinov2 = Dinov2()
    dinov2.network.prepare().unlink()
    assert dinov2(RGB).features.shape == (2, 3, 16)


def test_non_finite_output_is_an_error_and_is_not_cached(save_model, tensors, images, tmp_path):
    coseg.run(images, tmp_path / "control", model=save_model(tensors, "finite"), each=True)
    assert list((tmp_path / "control").rglob("*.npz"))
    tensors["layernorm.bias"][0] = np.nan
    with pytest.raises(coseg.ModelError, match="NaN"):
        coseg.run(images, tmp_path / "out", model=save_model(tensors), each=True)
    assert list((tmp_path / "out").rglob("*.npz")) == []


def test_tensor_of_the_wrong_shape_is_a_model_error(save_model, tensors):
    tensors["encoder.layer.0.norm1.weight"] = np.ones(5, np.float32)
    with pytest.raises(coseg.ModelError, match="is not a DINOv2 model"):
        Dinov2(str(save_model(tensors)))(RGB)


def test_failed_allocation_is_a_memory_error(save_model, tensors):
    def build_graph(*_):
        graph = GraphBuilder({})
        return graph.serialize(
            {"y": graph.add_op("ConstantOfShape", graph.add_input("shape", [1], np.int64))}
        )

    network = Network("test", Weights(str(save_model(tensors))), build_graph)
    with pytest.raises(MemoryError):
        network(shape=np.array([2**55]))
    assert network(shape=np.array([3]))[0].shape == (3,)
