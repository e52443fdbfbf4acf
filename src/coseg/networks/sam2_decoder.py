"""SAM 2's prompt encoder and mask decoder, for a batch of prompts on one image.

A prompt has about eight tokens, and an image has a thousand positions or more. In cross-attention, the
image's projection matrices are therefore applied to the tokens instead, which halves the work.
"""

from typing import Any

import numpy as np

from coseg.core.types import FloatArray
from coseg.networks.graph_builder import GraphBuilder

STRIDE8_CHANNELS = 64
STRIDE4_CHANNELS = 32
_MASK_COUNT = 4
_TRANSFORMER = "mask_decoder.transformer"
_EMBEDDING_DIM = 256
_EPSILON = 1e-5
_CONV_EPSILON = 1e-6


def build_decoder(config: dict[str, Any], tensors: dict[str, FloatArray]) -> bytes:
    decoder_config = config["mask_decoder_config"]
    graph = _DecoderBuilder(tensors, decoder_config["num_attention_heads"])
    # The names of inputs and outputs are part of the cached graphs.
    grid = graph.add_input("cells", ["rows", "columns", _EMBEDDING_DIM])
    positions = graph.add_input("positions", ["count", _EMBEDDING_DIM])
    points = graph.add_input("points", ["prompts", "points", 2])
    point_labels = graph.add_input("kinds", ["prompts", "points"], np.int64)
    tokens = prompt = graph.add_prompt_tokens(points, point_labels)
    mask_inputs = graph.add_input("hints", ["hints", 1, "height", "width"])
    mask_embedding = graph.add_mask_embedding(mask_inputs, graph.add_input("hinted", []))
    image = graph.add_op("Add", graph.add_op("Reshape", grid, [1, -1, _EMBEDDING_DIM]), mask_embedding)
    for layer in range(decoder_config["num_hidden_layers"]):
        name = f"{_TRANSFORMER}.layers.{layer}"
        positioned = graph.add_op("Add", image, positions)
        if layer == 0:
            attended = graph.add_self_attention(tokens, tokens, f"{name}.self_attn")
            tokens = graph.add_layer_norm(attended, f"{name}.layer_norm1", _EPSILON)
        else:
            queries = graph.add_op("Add", tokens, prompt)
            attended = graph.add_self_attention(queries, tokens, f"{name}.self_attn")
            tokens = graph.add_residual(tokens, attended, f"{name}.layer_norm1")
        attended = graph.add_token_to_image_attention(
            graph.add_op("Add", tokens, prompt), positioned, image, f"{name}.cross_attn_token_to_image"
        )
        tokens = graph.add_residual(tokens, attended, f"{name}.layer_norm2")
        tokens = graph.add_residual(tokens, graph.add_mlp(tokens, f"{name}.mlp"), f"{name}.layer_norm3")
        attended = graph.add_image_to_token_attention(
            positioned, graph.add_op("Add", tokens, prompt), tokens, f"{name}.cross_attn_image_to_token"
        )
        image = graph.add_residual(image, attended, f"{name}.layer_norm4")

    # Only the IoU token and the mask tokens are used from here on. They follow the object score token.
    tokens, prompt = (graph.add_op("Slice", value, [1], [2 + _MASK_COUNT], [1]) for value in (tokens, prompt))
    queries, positioned = graph.add_op("Add", tokens, prompt), graph.add_op("Add", image, positions)
    attended = graph.add_token_to_image_attention(
        queries, positioned, image, f"{_TRANSFORMER}.final_attn_token_to_image"
    )
    tokens = graph.add_residual(tokens, attended, f"{_TRANSFORMER}.layer_norm_final_attn")
    iou_token, *mask_tokens = graph.add_split(tokens, 1 + _MASK_COUNT, axis=1)
    iou_logits = graph.add_mlp(graph.add_op("Squeeze", iou_token, [1]), "mask_decoder.iou_prediction_head")
    logits = graph.add_mask_head(mask_tokens, image, grid)
    return graph.serialize({"logits": logits, "quality": graph.add_op("Sigmoid", iou_logits)})


class _DecoderBuilder(GraphBuilder):
    def __init__(self, tensors: dict[str, FloatArray], head_count: int) -> None:
        super().__init__(tensors)
        self._head_count = head_count

    def add_prompt_tokens(self, points: str, point_labels: str) -> str:
        """Concatenate the six output tokens, one token per point, and the padding token."""
        add_op = self.add_op
        frequencies = self.tensors["prompt_encoder.shared_embedding.positional_embedding"]
        label_embeddings = add_op("Gather", self.tensors["prompt_encoder.point_embed.weight"], point_labels)
        point_tokens = add_op("Add", self.add_fourier_features(points, frequencies), label_embeddings)
        names = ("obj_score_token", "iou_token", "mask_tokens")
        output_tokens = np.concatenate([self.tensors[f"mask_decoder.{name}.weight"] for name in names])
        padding_token = self.tensors["prompt_encoder.not_a_point_embed.weight"]
        batch = self.add_shape(points, 0, 1, [1, 1])
        prefix, suffix = add_op("Expand", output_tokens, batch), add_op("Expand", padding_token, batch)
        return add_op("Concat", prefix, point_tokens, suffix, axis=1)

    def add_mask_embedding(self, masks: str, has_mask_input: str) -> str:
        """Embed `masks`, or select the no-mask embedding if `has_mask_input` is 0."""
        add_op = self.add_op
        name = "prompt_encoder.mask_embed"
        for step in (1, 2):
            masks = add_op("Conv", masks, *self.get_parameters(f"{name}.conv{step}"), strides=[2, 2])
            masks = add_op("Transpose", masks, perm=[0, 2, 3, 1])
            masks = add_op("Gelu", self.add_layer_norm(masks, f"{name}.layer_norm{step}", _CONV_EPSILON))
            masks = add_op("Transpose", masks, perm=[0, 3, 1, 2])
        weight, bias = self.get_parameters(f"{name}.conv3")
        no_mask_embedding = self.tensors["prompt_encoder.no_mask_embed.weight"][0]
        flat = add_op("Transpose", add_op("Reshape", masks, [0, 0, -1]), perm=[0, 2, 1])
        residual = self.add_linear(flat, weight[:, :, 0, 0], bias - no_mask_embedding)
        return add_op("Add", add_op("Mul", residual, has_mask_input), no_mask_embedding)

    def add_residual(self, value: str, residual: str, name: str) -> str:
        return self.add_layer_norm(self.add_op("Add", residual, value), name, _EPSILON)

    def add_mlp(self, value: str, name: str) -> str:
        for layer in (f"{name}.proj_in", f"{name}.layers.0"):
            if f"{layer}.weight" in self.tensors:
                value = self.add_op("Relu", self.add_dense(value, layer))
        return self.add_dense(value, f"{name}.proj_out")

    def add_self_attention(self, positioned: str, tokens: str, name: str) -> str:
        queries = self.add_dense(positioned, f"{name}.q_proj")
        keys = self.add_dense(positioned, f"{name}.k_proj")
        values = self.add_dense(tokens, f"{name}.v_proj")
        attended = self.add_op(
            "com.microsoft.MultiHeadAttention", queries, keys, values, num_heads=self._head_count
        )
        return self.add_dense(attended, f"{name}.o_proj")

    def add_token_to_image_attention(self, queries: str, positioned: str, image: str, name: str) -> str:
        add_op = self.add_op
        keys = self._split_heads(self.tensors[f"{name}.k_proj.weight"])
        queries = self._add_head_projection(queries, f"{name}.q_proj")
        fused_queries = self._add_head_products(queries, keys / np.sqrt(keys.shape[1]))
        attention = add_op("Softmax", self._add_dot_products(fused_queries, positioned))
        gathered = add_op("MatMul", attention, image)
        gathered = add_op("Reshape", gathered, [0, self._head_count, -1, _EMBEDDING_DIM])
        weight, bias = self.get_parameters(f"{name}.v_proj")
        attended = add_op("MatMul", gathered, self._split_heads(weight).swapaxes(1, 2))
        merged = add_op("Reshape", add_op("Transpose", attended, perm=[0, 2, 1, 3]), [0, 0, -1])
        return self.add_dense(add_op("Add", merged, bias), f"{name}.o_proj")

    def add_image_to_token_attention(self, positioned: str, keys: str, tokens: str, name: str) -> str:
        add_op = self.add_op
        weight, bias = self.get_parameters(f"{name}.q_proj")
        keys = self._add_head_projection(keys, f"{name}.k_proj")
        scale = np.sqrt(self._head_count / len(weight))
        fused_keys = self._add_head_products(keys, scale * self._split_heads(weight))
        scores = self._add_dot_products(fused_keys, positioned)
        scores = add_op("Add", scores, self._add_head_products(keys, scale * self._split_heads(bias)))
        # The Softmax operator is slow along a short inner axis, so compose it from elementary operators.
        grouped = add_op("Reshape", scores, add_op("Concat", self.add_shape(keys, 0, 3, []), [-1], axis=0))
        exponentials = add_op("Exp", add_op("Sub", grouped, add_op("ReduceMax", grouped, [2])))
        attention = add_op("Div", exponentials, add_op("ReduceSum", exponentials, [2]))
        attention = add_op("Reshape", attention, add_op("Shape", scores))
        weight, bias = self.get_parameters(f"{name}.o_proj")
        values = self._add_head_projection(tokens, f"{name}.v_proj")
        messages = self._add_head_products(values, self._split_heads(weight.T))
        messages = add_op("Add", messages, bias / self._head_count)
        return add_op("com.microsoft.FusedMatMul", attention, messages, transA=1)

    def add_mask_head(self, mask_tokens: list[str], image: str, grid: str) -> str:
        """Upscale each position to 4 x 4 pixels, which stay in the channels until they are logits."""
        add_op = self.add_op
        stride8 = self.add_input("halves", ["rows", "columns", 4 * STRIDE8_CHANNELS])
        stride8 = add_op("Reshape", stride8, [-1, STRIDE8_CHANNELS])
        stride4 = self.add_input("quarters", ["rows", "columns", 16 * STRIDE4_CHANNELS])
        stride4 = add_op("Reshape", stride4, [-1, STRIDE4_CHANNELS])
        upscaled = self._add_upscaling(image, stride8, "mask_decoder.upscale_conv1")
        upscaled = self.add_layer_norm(upscaled, "mask_decoder.upscale_layer_norm", _CONV_EPSILON)
        upscaled = self._add_upscaling(add_op("Gelu", upscaled), stride4, "mask_decoder.upscale_conv2")
        upscaled = add_op("Gelu", upscaled)
        filters = [
            self.add_mlp(token, f"mask_decoder.output_hypernetworks_mlps.{i}")
            for i, token in enumerate(mask_tokens)
        ]
        logits = self._add_dot_products(add_op("Concat", *filters, axis=1), upscaled)
        nested = add_op("Concat", [-1], self.add_shape(grid, 0, 2, [2, 2, 2, 2]), axis=0)
        flat = add_op("Concat", [-1], add_op("Mul", self.add_shape(grid, 0, 2, []), [4, 4]), axis=0)
        masks = self.add_rearrange(logits, nested, [0, 1, 3, 5, 2, 4, 6], flat)
        shape = add_op("Concat", [-1, _MASK_COUNT], self.add_shape(masks, 1, 3, []), axis=0)
        return add_op("Reshape", masks, shape)

    def _add_upscaling(self, value: str, skip_features: str, name: str) -> str:
        weight, bias = self.get_parameters(name)
        expanded = self.add_op("MatMul", value, weight.transpose(0, 2, 3, 1).reshape(len(weight), -1))
        expanded = self.add_op("Reshape", expanded, [0, -1, len(bias)])
        return self.add_op("Add", expanded, self.add_op("Add", skip_features, bias))

    def _add_head_projection(self, tokens: str, name: str) -> str:
        """Project to prompts x heads x tokens x head dimension."""
        split = self.add_op("Reshape", self.add_dense(tokens, name), [0, 0, self._head_count, -1])
        return self.add_op("Transpose", split, perm=[0, 2, 1, 3])

    def _split_heads(self, weight: FloatArray) -> FloatArray:
        return weight.reshape(self._head_count, len(weight) // self._head_count, -1)

    def _add_head_products(self, projected: str, weight: FloatArray) -> str:
        """Multiply each head by its own weight, and merge the head and token axes."""
        return self.add_op("Reshape", self.add_op("MatMul", projected, weight), [0, -1, weight.shape[2]])

    def _add_dot_products(self, fused_queries: str, image: str) -> str:
        return self.add_op("com.microsoft.FusedMatMul", fused_queries, image, transB=1)
