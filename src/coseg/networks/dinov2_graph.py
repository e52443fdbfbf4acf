"""DINOv2's vision transformer as an ONNX graph.

The graph computes the published function in a different basis. The centering, gain and bias of each layer
norm are folded into the adjacent linear layers, and the residual stream is multiplied by a fixed rotation
(as in QuaRot, Ashkboos et al., 2024). The rotation spreads the few outlier channels over all channels, so
that the linear layers lose little accuracy in 8 bits.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from coseg.core.types import Array, FloatArray
from coseg.networks.graph_builder import GraphBuilder
from coseg.networks.weights import PIXEL_MEAN, PIXEL_STD

_MAX_NEGATIVE_GELU = 0.17
"""The magnitude of GELU's minimum."""
_INSTANCE_HEADS = {("dinov2_with_registers", 384): (8, [0, 3])}
"""By model type and embedding dimension: the layer and heads in which a patch attends to its own instance
and not to similar ones."""
_SLICE_END = 1 << 40


def _create_rotation(size: int) -> FloatArray:
    """Return the discrete Hartley transform, an orthogonal matrix without large entries."""
    angles = 2 * np.pi * np.outer(np.arange(size), np.arange(size)) / size
    rotation: FloatArray = ((np.cos(angles) + np.sin(angles)) / np.sqrt(size)).astype(np.float32)
    return rotation


class Dinov2Builder(GraphBuilder):
    """Builds one graph, whose input `pixels` is uint8, rows x 14 x columns x 14 x 3.

    Unless `exact` is set, the transformer blocks use 8-bit linear layers.
    """

    def __init__(self, config: dict[str, Any], tensors: dict[str, FloatArray], exact: bool) -> None:
        super().__init__(tensors)
        self.config = config
        self.embedding_dim, self.head_count = config["hidden_size"], config["num_attention_heads"]
        self.head_dim = self.embedding_dim // self.head_count
        self._add_block_linear = self.add_linear if exact else self.add_quantized_linear
        rotation = _create_rotation(self.embedding_dim)
        self.stream_basis = rotation - rotation.mean(axis=0)

    def build_graph(self) -> bytes:
        """Return a graph that computes the fields of `Dinov2Output`."""
        add_op = self.add_op
        stream, first_patch = self._add_embeddings()
        layer_count = self.config["num_hidden_layers"]
        # For a model that has not been measured, use all heads at the same relative depth.
        instance_layer, instance_heads = _INSTANCE_HEADS.get(
            (self.config.get("model_type", ""), self.embedding_dim),
            (layer_count * 2 // 3, list(range(self.head_count))),
        )
        for index in range(layer_count):
            layer = f"encoder.layer.{index}"
            stream, query, key = self._add_attention(stream, layer)
            stream = self._add_mlp(stream, layer)
            if index == instance_layer:
                pair = add_op("Concat", query, key, axis=2)
                pair = add_op("Reshape", pair, [-1, 2, self.head_count, self.head_dim])
                pair = add_op("Gather", pair, instance_heads, axis=2)
                attention_qk = add_op("Slice", pair, [first_patch], [_SLICE_END], [0])
        gain, bias = self.get_parameters("layernorm")
        tokens = self.add_linear(self._add_rms_norm(stream), gain[:, None] * self.stream_basis, bias)
        features = add_op("Slice", tokens, [first_patch], [_SLICE_END], [1])
        cls_embedding = add_op("Slice", tokens, [0], [1], [1])
        attention = add_op("Slice", self._add_cls_attention(query, key), [first_patch], [_SLICE_END], [0])
        # The names of inputs and outputs are part of the cached graphs.
        return self.serialize(
            {"features": features, "attention": attention, "summary": cls_embedding, "binding": attention_qk}
        )

    def build_block_graph(self, depths: Sequence[float]) -> bytes:
        """Return a graph that concatenates the normalized patch tokens at these relative depths."""
        stream, first_patch = self._add_embeddings()
        block_indices = [round(depth * self.config["num_hidden_layers"]) - 1 for depth in depths]
        outputs = []
        for index in range(max(block_indices) + 1):
            layer = f"encoder.layer.{index}"
            stream = self._add_mlp(self._add_attention(stream, layer)[0], layer)
            if index in block_indices:
                outputs.append(self._add_rms_norm(stream))
        tokens = self.add_op("Concat", *outputs, axis=2)
        return self.serialize({"tokens": self.add_op("Slice", tokens, [first_patch], [_SLICE_END], [1])})

    def _add_embeddings(self) -> tuple[str, int]:
        """Return the token sequence, and the index of its first patch token."""
        add_op = self.add_op
        side = self.config["patch_size"]
        pixels = self.add_input("pixels", ["rows", side, "columns", side, 3], np.uint8)
        patches = add_op("Transpose", pixels, perm=[0, 2, 1, 3, 4])
        grid = add_op("Shape", patches, end=2)
        patches = add_op("Cast", add_op("Reshape", patches, [1, -1, side * side * 3]), to=TensorProto.FLOAT)
        weight, bias = self.get_parameters("embeddings.patch_embeddings.projection")
        weight = weight.transpose(0, 2, 3, 1) / PIXEL_STD
        bias = bias - (weight * PIXEL_MEAN).sum(axis=(1, 2, 3))
        patches = self.add_linear(patches, *self._fold_output_layer(weight.reshape(len(weight), -1), bias))

        positions = self.tensors["embeddings.position_embeddings"][0]
        patch_positions = self._add_position_embeddings(positions[1:] @ self.stream_basis, grid)
        patches = add_op("Add", patches, patch_positions)

        prefix_tokens = self.tensors["embeddings.cls_token"] + positions[0]
        if "embeddings.register_tokens" in self.tensors:
            prefix_tokens = np.hstack([prefix_tokens, self.tensors["embeddings.register_tokens"]])
        return add_op("Concat", prefix_tokens @ self.stream_basis, patches, axis=1), prefix_tokens.shape[1]

    def _add_position_embeddings(self, table: FloatArray, grid: str) -> str:
        """Resample the trained square table of position embeddings to the image's grid."""
        add_op = self.add_op
        side = round(len(table) ** 0.5)
        # transformers antialiases only in models with registers. These attributes match PyTorch's kernel.
        is_antialiased = "embeddings.register_tokens" in self.tensors
        kernel = {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1} if is_antialiased else {}
        identity = np.eye(side, dtype=np.float32)[None, None]
        # Resampling is separable, and two matrix products are faster than resizing the table.
        sizes = (add_op("Concat", [1, 1], count, [side], axis=0) for count in self.add_split(grid, 2))
        rows, columns = (add_op("Resize", identity, "", "", size, mode="cubic", **kernel) for size in sizes)
        resized = add_op("MatMul", rows, table.reshape(side, -1))
        resized = add_op("Reshape", resized, [-1, side, self.embedding_dim])
        return add_op("Reshape", add_op("MatMul", columns, resized), [1, -1, self.embedding_dim])

    def _add_attention(self, stream: str, layer: str) -> tuple[str, str, str]:
        normalized = self._add_rms_norm(stream)
        query, key, value = (
            self._fold_input_layer(f"{layer}.attention.attention.{projection}", f"{layer}.norm1")
            for projection in ("query", "key", "value")
        )
        head_rotation = np.kron(np.eye(self.head_count, dtype=np.float32), _create_rotation(self.head_dim))
        queries, keys = self._add_block_linear(normalized, *query), self._add_block_linear(normalized, *key)
        values = self._add_block_linear(normalized, head_rotation @ value[0], head_rotation @ value[1])
        attended = self.add_op(
            "com.microsoft.MultiHeadAttention", queries, keys, values, num_heads=self.head_count
        )
        weight, bias = self._fold_layer_scale(f"{layer}.attention.output.dense", f"{layer}.layer_scale1")
        update = self._add_block_linear(attended, weight @ head_rotation.T, bias)
        return self.add_op("Add", stream, update), queries, keys

    def _add_mlp(self, stream: str, layer: str) -> str:
        add_op = self.add_op
        is_gated = self.config.get("use_swiglu_ffn", False)
        input_layer, output_layer = ("weights_in", "weights_out") if is_gated else ("fc1", "fc2")
        weight, bias = self._fold_input_layer(f"{layer}.mlp.{input_layer}", f"{layer}.norm2")
        hidden = self._add_block_linear(self._add_rms_norm(stream), weight, bias)
        if is_gated:
            gate, hidden = self.add_split(hidden, 2, axis=-1)
            hidden = add_op("Mul", add_op("Mul", gate, add_op("Sigmoid", gate)), hidden)
        else:
            hidden = add_op("Gelu", hidden)
        weight, bias = self._fold_layer_scale(f"{layer}.mlp.{output_layer}", f"{layer}.layer_scale2")
        # A few tokens have much larger activations, so scale each token separately before quantization.
        magnitudes = add_op("Abs", hidden) if is_gated else hidden
        token_scale = add_op("Max", add_op("ReduceMax", magnitudes, [-1]), _MAX_NEGATIVE_GELU)
        update = self._add_block_linear(add_op("Div", hidden, token_scale), weight, np.zeros_like(bias))
        return add_op("Add", stream, add_op("Add", add_op("Mul", update, token_scale), bias))

    def _add_cls_attention(self, queries: str, keys: str) -> str:
        """Compute the class token's attention weights: tokens x heads."""
        add_op = self.add_op
        products = add_op("Mul", keys, add_op("Slice", queries, [0], [1], [1]))
        products = add_op("Reshape", products, [-1, self.head_count, self.head_dim])
        logits = add_op("ReduceSum", products, [2], keepdims=0)
        return add_op("Softmax", add_op("Mul", logits, self.head_dim**-0.5), axis=0)

    def _add_rms_norm(self, stream: str) -> str:
        gain, epsilon = np.ones(self.embedding_dim, np.float32), self.config["layer_norm_eps"]
        return self.add_op("SimplifiedLayerNormalization", stream, gain, epsilon=epsilon)

    def _fold_input_layer(self, dense: str, norm: str) -> tuple[Array, Array]:
        """Return the parameters of a layer that reads the stream, including its norm's gain and bias."""
        (weight, bias), (gain, shift) = self.get_parameters(dense), self.get_parameters(norm)
        return (weight * gain) @ self.stream_basis, bias + weight @ shift

    def _fold_output_layer(self, weight: Array, bias: Array) -> tuple[Array, Array]:
        """Return the parameters of a layer whose output is added to the stream."""
        return self.stream_basis.T @ weight, bias @ self.stream_basis

    def _fold_layer_scale(self, dense: str, layer_scale: str) -> tuple[Array, Array]:
        (weight, bias), scale = self.get_parameters(dense), self.tensors[f"{layer_scale}.lambda1"]
        return self._fold_output_layer(weight * scale[:, None], bias * scale)
