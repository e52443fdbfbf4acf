"""Regenerate `references/`: outputs of `transformers`, with which the tests compare the ONNX graphs.

Run it after changing an input below or a pinned revision. It does not import coseg:

    pip install torch transformers scikit-image
    python tests/networks/generate_references.py

Each file records the library versions and the revision of the weights.
"""

from pathlib import Path

import numpy as np
from skimage import data

REFERENCE_DIRECTORY = Path(__file__).with_name("references")
DINOV2_REVISIONS = {
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
}
SAM_MODEL = "facebook/sam2.1-hiera-tiny"
SAM_REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
SAM_TRAINING_SIDE = 1024
SAM_INPUT_SIZES = {1024: (1024, 1024), 512: (576, 448)}
"""Width and height by `side`: the published input, and one that needs padded attention windows."""

# Outputs are subsampled to keep the files small. The strides are coprime to the grid sizes and to the 4 x 4
# pixels of a SAM cell, so that every offset is covered.
GRID_SHAPE = (16, 22)
PATCH_SAMPLE = np.s_[::23]
LOGIT_SAMPLE = np.s_[..., ::7, ::7]
INSTANCE_LAYER = 8
INTERMEDIATE_BLOCK = 6

DISC_POINT = (65, 75)
RECTANGLE_POINT = (200, 100)
RECTANGLE_BOX = (160, 60, 71, 111)


def load_dinov2_image():
    return np.ascontiguousarray(data.chelsea()[:224, 100:408])


def create_shapes_image(width, height):
    """Return a red disc (label 1) and a blue rectangle (label 2) on noisy gray, and the label map."""
    y, x = np.mgrid[:height, :width]
    left, top, box_width, box_height = RECTANGLE_BOX
    labels = (np.hypot(x - DISC_POINT[0], y - DISC_POINT[1]) <= 45).astype(np.uint8)
    labels[top : top + box_height, left : left + box_width] = 2
    colors = np.array([(130, 130, 120), (220, 40, 30), (30, 60, 200)])
    noise = np.random.default_rng(0).integers(-15, 16, (height, width, 3))
    return (colors[labels] + noise).astype(np.uint8), labels


def create_mask_input(labels):
    """Return logits of the rectangle, at a quarter of the resolution."""
    return np.where(labels[::4, ::4] == 2, 8, -8).astype(np.float32)


def get_reference_path(model):
    return REFERENCE_DIRECTORY / f"{model.rpartition('/')[2]}.npz"


def normalize_image(rgb):
    import torch

    pixels = (rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return torch.tensor(pixels).float().permute(2, 0, 1)[None]


def compute_dinov2_outputs(name, revision):
    from torch.nn.functional import layer_norm
    from transformers import AutoModel

    model = AutoModel.from_pretrained(name, revision=revision, attn_implementation="eager")
    output = model(normalize_image(load_dinov2_image()), output_attentions=True, output_hidden_states=True)
    patches = np.s_[-GRID_SHAPE[0] * GRID_SHAPE[1] :]
    intermediate = output.hidden_states[INTERMEDIATE_BLOCK][0, patches][PATCH_SAMPLE]
    intermediate = layer_norm(intermediate, intermediate.shape[-1:])
    attention = output.attentions[INSTANCE_LAYER][0, :, patches, patches][:, PATCH_SAMPLE, PATCH_SAMPLE]
    return {
        "features": output.last_hidden_state[0, patches][PATCH_SAMPLE],
        "cls_embedding": output.last_hidden_state[0, 0],
        "cls_attention": output.attentions[-1][0, :, 0, patches].T,
        "patch_attention": attention / attention.sum(-1, keepdim=True),
        "intermediate_similarity": intermediate @ intermediate.T / intermediate.shape[-1],
    }


def compute_sam_outputs(side, width, height):
    import torch
    from transformers import Sam2Model

    model = Sam2Model.from_pretrained(SAM_MODEL, revision=SAM_REVISION).eval()
    model.backbone_feature_sizes = [(height // stride, width // stride) for stride in (4, 8, 16)]
    model.prompt_encoder.image_embedding_size = (height // 16, width // 16)
    model.prompt_encoder.mask_input_size = (height // 4, width // 4)
    model.mask_decoder.dynamic_multimask_via_stability = False
    rgb, labels = create_shapes_image(width, height)
    embeddings = model.get_image_embeddings(normalize_image(rgb))

    def scale_points(*points):
        scale = SAM_TRAINING_SIDE / torch.tensor([width, height])
        return ((torch.tensor(points) + 0.5) * scale - 0.5)[None, None]

    left, top, box_width, box_height = RECTANGLE_BOX
    corners = scale_points((left, top), (left + box_width - 1, top + box_height - 1))
    prompts = {
        "point": {"input_points": scale_points(DISC_POINT)},
        "combined": {
            "input_points": scale_points(RECTANGLE_POINT, DISC_POINT),
            "input_labels": torch.tensor([[[1, 0]]]),
            "input_boxes": corners.reshape(1, 1, 4),
            "input_masks": torch.tensor(create_mask_input(labels))[None, None],
        },
    }
    arrays = {}
    for name, inputs in prompts.items():
        outputs = [
            model(image_embeddings=embeddings, multimask_output=is_multimask, **inputs)
            for is_multimask in (False, True)
        ]
        logits = torch.cat([output.pred_masks[0, 0] for output in outputs])
        arrays[f"{name}_{side}_logits"] = logits[LOGIT_SAMPLE]
        arrays[f"{name}_{side}_iou"] = torch.cat([output.iou_scores[0, 0] for output in outputs])
    return arrays


def main():
    import torch
    import transformers

    def save_reference(model, revision, tensors):
        versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        np.savez_compressed(get_reference_path(model), versions=versions, revision=revision, **arrays)

    torch.set_grad_enabled(False)
    for model, revision in DINOV2_REVISIONS.items():
        save_reference(model, revision, compute_dinov2_outputs(model, revision))
    sam_outputs = {}
    for side, size in SAM_INPUT_SIZES.items():
        sam_outputs |= compute_sam_outputs(side, *size)
    save_reference(SAM_MODEL, SAM_REVISION, sam_outputs)


if __name__ == "__main__":
    main()
