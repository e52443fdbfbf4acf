import numpy as np
import pytest
from PIL import Image

from coseg.core.errors import OptionError
from coseg.networks.sam2 import DEFAULT_MODEL, Prompt, Sam, compute_input_size
from coseg.networks.weights import Weights
from tests.networks import generate_references as references


def compute_iou(logits, ground_truth):
    predicted = (
        np.asarray(Image.fromarray(logits).resize(ground_truth.shape[::-1], Image.Resampling.BILINEAR)) > 0
    )
    return (predicted & ground_truth).sum() / (predicted | ground_truth).sum()


@pytest.mark.parametrize(
    ("size", "expected"),
    [((500, 500), (512, 512)), ((640, 480), (576, 448)), ((1, 9000), (256, 1024)), ((1, 1), (512, 512))],
)
def test_input_size_preserves_area_and_limits_aspect_ratio(size, expected):
    assert compute_input_size(size, 512) == expected


def test_each_prompt_type_selects_its_object_in_mixed_batch():
    rgb, labels = references.create_shapes_image(300, 200)
    sam = Sam()
    embedding = sam.encode(rgb, 384)
    single_logits = sam.decode(embedding, [Prompt([(65, 75)])])[0][0]
    prompts = [
        (Prompt([(65, 75)]), 1),
        (Prompt(box=(160, 60, 71, 111)), 2),
        (Prompt([(200, 100)]), 2),
        (Prompt([(200, 100)], outside=[(65, 75)]), 2),
        (Prompt([(65, 75)], mask_input=single_logits[0]), 1),
    ]
    logits, predicted_iou = sam.decode(embedding, [prompt for prompt, _ in prompts])
    assert logits.shape == (5, 4, *embedding.mask_shape)
    np.testing.assert_allclose(logits[0], single_logits, atol=1e-3)
    assert predicted_iou[:, 0].min() > 0.8
    for masks, (_, label) in zip(logits, prompts, strict=True):
        assert compute_iou(masks[0], labels == label) > 0.93


@pytest.mark.parametrize("side", references.SAM_INPUT_SIZES)
def test_encoder_and_decoder_match_transformers(side):
    rgb, labels = references.create_shapes_image(*references.SAM_INPUT_SIZES[side])
    prompts = {
        "point": Prompt([references.DISC_POINT]),
        "combined": Prompt(
            inside=[references.RECTANGLE_POINT],
            outside=[references.DISC_POINT],
            box=references.RECTANGLE_BOX,
            mask_input=references.create_mask_input(labels),
        ),
    }
    sam = Sam(exact=True)
    logits, predicted_iou = sam.decode(sam.encode(rgb, side), list(prompts.values()))
    with np.load(references.get_reference_path(DEFAULT_MODEL)) as expected:
        assert str(expected["revision"]).startswith(Weights(DEFAULT_MODEL).fingerprint)
        for index, name in enumerate(prompts):
            np.testing.assert_allclose(
                logits[index][references.LOGIT_SAMPLE], expected[f"{name}_{side}_logits"], atol=0.01
            )
            np.testing.assert_allclose(predicted_iou[index], expected[f"{name}_{side}_iou"], atol=1e-3)


@pytest.mark.parametrize(
    ("parameter", "call"),
    [
        ("model", lambda: Sam(3)),
        ("rgb", lambda: Sam().encode("image.jpg")),
        ("rgb", lambda: Sam().encode(np.zeros((8, 8), np.uint8))),
        ("embedding", lambda: Sam().decode(None, [])),
    ],
)
def test_error_names_invalid_parameter(parameter, call):
    with pytest.raises(OptionError, match=f"^{parameter} must"):
        call()
