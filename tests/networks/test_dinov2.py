import numpy as np
import pytest
from scipy.special import softmax

from coseg.core.errors import ModelError
from coseg.features.deep import l2_normalize
from coseg.networks.dinov2 import DEFAULT_MODEL, Dinov2, Dinov2Blocks
from coseg.networks.weights import Weights
from tests.networks import generate_references as references

RGB = references.load_dinov2_image()
SAMPLE = references.PATCH_SAMPLE


def load_reference(model):
    with np.load(references.get_reference_path(model)) as arrays:
        assert str(arrays["revision"]).startswith(Weights(model).fingerprint)
        return dict(arrays)


def flatten_grid(grid):
    assert grid.shape[:2] == references.GRID_SHAPE
    return grid.reshape(-1, grid.shape[2])


@pytest.mark.parametrize(("model", "heads"), [(DEFAULT_MODEL, [0, 3]), ("facebook/dinov2-base", slice(None))])
def test_float32_graph_matches_transformers(model, heads):
    output, expected = Dinov2(model, exact=True)(RGB), load_reference(model)
    np.testing.assert_allclose(flatten_grid(output.features)[SAMPLE], expected["features"], atol=0.01)
    np.testing.assert_allclose(output.cls_embedding, expected["cls_embedding"], atol=0.01)
    np.testing.assert_allclose(flatten_grid(output.cls_attention), expected["cls_attention"], atol=1e-4)
    queries, keys = output.attention_qk[SAMPLE].transpose(1, 2, 0, 3)
    attention = softmax(queries @ keys.mT / np.sqrt(keys.shape[-1]), axis=-1)
    np.testing.assert_allclose(attention, expected["patch_attention"][heads], atol=1e-3)


def test_int8_features_approximate_transformers():
    features = l2_normalize(flatten_grid(Dinov2()(RGB).features)[SAMPLE])
    assert np.vecdot(features, l2_normalize(load_reference(DEFAULT_MODEL)["features"])).mean() > 0.99


def test_block_tokens_approximate_transformers_up_to_rotation():
    tokens = flatten_grid(Dinov2Blocks([0.5])(RGB))[SAMPLE]
    expected = load_reference(DEFAULT_MODEL)["intermediate_similarity"]
    np.testing.assert_allclose(tokens @ tokens.T / tokens.shape[1], expected, atol=0.03)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": "{}"}, "has no model.safetensors"),
        ({"config.json": "{}", "model.safetensors": "x"}, "cannot be read"),
    ],
)
def test_invalid_model_directory_is_named_in_error(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ModelError, match=message) as caught:
        Dinov2(tmp_path)(RGB)
    assert str(tmp_path) in str(caught.value)
