"""SAM 2's image encoder, a Hiera backbone with a feature pyramid, for sides that are multiples of 32.

All feature maps are height x width x channels.
"""

from typing import Any

import numpy as np

from coseg.core.types import FloatArray
from coseg.networks.graph_builder import GraphBuilder
from coseg.networks.sam2_decoder import STRIDE4_CHANNELS, STRIDE8_CHANNELS

_BACKBONE = "vision_encoder.backbone"
_EPSILON = 1e-6
_SLICE_END = 2**31
_MAX_FLOAT_MLP_CHANNELS = 256
"""In the narrow early stages, which determine the contours, an 8-bit MLP output loses the most accuracy and
saves the least time."""


def build_encoder(config: dict[str, Any], tensors: dict[str, FloatArray], exact: bool) -> bytes:
    backbone = config["vision_config"]["backbone_config"]
    graph = _EncoderBuilder(tensors, exact)
    value = graph.add_embeddings(graph.add_input("pixels", [1, 3, "height", "width"]))
    windows, stages, index = backbone["window_size_per_stage"], [], 0
    for stage, block_count in enumerate(backbone["blocks_per_stage"]):
        for block in range(block_count):
            is_downsampling = stage > 0 and block == 0
            window = 0 if index in backbone["global_attention_blocks"] else windows[stage - is_downsampling]
            head_count = backbone["num_attention_heads_per_stage"][stage]
            value = graph.add_block(value, f"{_BACKBONE}.blocks.{index}", head_count, window, is_downsampling)
            index += 1
        stages.append(value)
    coordinates = graph.add_input("places", ["cells", 2])
    stride16 = graph.add_stride16_features(stages[2], stages[3])
    stride8 = graph.add_space_to_depth(graph.add_skip_features(stages[1], 1), STRIDE8_CHANNELS)
    stride4 = graph.add_space_to_depth(graph.add_skip_features(stages[0], 0), STRIDE4_CHANNELS)
    stride4 = graph.add_space_to_depth(stride4, 4 * STRIDE4_CHANNELS)
    encoding = graph.add_fourier_features(coordinates, tensors["shared_image_embedding.positional_embedding"])
    # The names of inputs and outputs are part of the cached graphs.
    return graph.serialize({"cells": stride16, "halves": stride8, "quarters": stride4, "positions": encoding})


class _EncoderBuilder(GraphBuilder):
    def __init__(self, tensors: dict[str, FloatArray], exact: bool) -> None:
        super().__init__(tensors)
        self._add_block_linear = self.add_linear if exact else self.add_quantized_linear

    def add_embeddings(self, pixels: str) -> str:
        add_op = self.add_op
        weight, bias = self.get_parameters(f"{_BACKBONE}.patch_embed.projection")
        patches = add_op("Conv", pixels, weight, bias, strides=[4, 4], pads=[3] * 4)
        patches = add_op("Transpose", add_op("Squeeze", patches, [0]), perm=[1, 2, 0])
        position_table, window_table = (
            self.tensors[f"{_BACKBONE}.{name}"][0].transpose(1, 2, 0)
            for name in ("pos_embed", "pos_embed_window")
        )
        # Resizing the table itself takes a third of the encoder's time, so use two interpolation matrices.
        side = len(position_table)
        sizes = (self.add_shape(patches, axis, axis + 1, [side]) for axis in (0, 1))
        rows, columns = (add_op("Resize", np.eye(side), "", "", size, mode="cubic") for size in sizes)
        resized_rows = add_op(
            "Reshape", add_op("MatMul", rows, position_table.reshape(side, -1)), [0, side, -1]
        )
        tiled = add_op(
            "Tile", window_table, add_op("Div", add_op("Shape", patches), list(window_table.shape))
        )
        return add_op("Add", add_op("Add", patches, add_op("MatMul", columns, resized_rows)), tiled)

    def add_block(self, value: str, name: str, head_count: int, window: int, is_downsampling: bool) -> str:
        normalized = self.add_layer_norm(value, f"{name}.layer_norm1", _EPSILON)
        if is_downsampling:
            value = self._add_max_pool(self.add_dense(normalized, f"{name}.proj"))
        value = self.add_op(
            "Add", value, self._add_attention(normalized, f"{name}.attn", head_count, window, is_downsampling)
        )
        normalized = self.add_layer_norm(value, f"{name}.layer_norm2", _EPSILON)
        hidden = self.add_op(
            "Gelu", self._add_block_linear(normalized, *self.get_parameters(f"{name}.mlp.proj_in"))
        )
        weight, bias = self.get_parameters(f"{name}.mlp.proj_out")
        add_output_layer = self._add_block_linear if len(bias) > _MAX_FLOAT_MLP_CHANNELS else self.add_linear
        return self.add_op("Add", value, add_output_layer(hidden, weight, bias))

    def add_stride16_features(self, stride16: str, stride32: str) -> str:
        """Compute the feature map to which the decoder's tokens attend."""
        coarse = self.add_linear(stride32, *self._get_pointwise_parameters("vision_encoder.neck.convs.0"))
        upsampled = self.add_op("Resize", coarse, "", np.array([2.0, 2.0, 1.0]), mode="nearest")
        weight, bias = self._get_pointwise_parameters("vision_encoder.neck.convs.1")
        lateral = self.add_linear(stride16, weight, bias + self.tensors["no_memory_embedding"].ravel())
        return self.add_op("Add", lateral, upsampled)

    def add_skip_features(self, value: str, level: int) -> str:
        """Compute a fine pyramid level, with the neck and the decoder's projection fused into one layer."""
        neck, neck_bias = self._get_pointwise_parameters(f"vision_encoder.neck.convs.{3 - level}")
        projection, projection_bias = self._get_pointwise_parameters(f"mask_decoder.conv_s{level}")
        return self.add_linear(value, projection @ neck, projection @ neck_bias + projection_bias)

    def add_space_to_depth(self, value: str, channels: int) -> str:
        """Move each 2 x 2 block into the channels, which is the layout of the decoder's upscaling."""
        grid_size = self.add_op("Div", self.add_shape(value, 0, 2, []), [2, 2])
        rows, columns = self.add_split(grid_size, 2)
        split = self.add_op("Concat", rows, [2], columns, [2 * channels], axis=0)
        return self.add_rearrange(value, split, [0, 2, 1, 3], [0, 0, -1])

    def _add_attention(
        self, value: str, name: str, head_count: int, window: int, is_downsampling: bool
    ) -> str:
        # The key bias cancels in the softmax, and the value bias can be added after it. Without them, windows
        # can be zero-padded after the projection, so the padding needs no matrix products.
        weight, bias = self.get_parameters(f"{name}.qkv")
        query_bias, _, value_bias = np.split(bias, 3)
        channels = len(query_bias)
        projected = self._add_block_linear(value, weight, np.pad(query_bias, (0, 2 * channels)))
        queries, keys, values = self.add_split(projected, 3, axis=-1)
        queries, query_window = (
            (self._add_max_pool(queries), window // 2) if is_downsampling else (queries, window)
        )
        attended = self.add_op(
            "com.microsoft.MultiHeadAttention",
            self._add_window_partition(queries, query_window, channels),
            self._add_window_partition(keys, window, channels),
            self._add_window_partition(values, window, channels),
            num_heads=head_count,
        )
        weight, bias = self.get_parameters(f"{name}.proj")
        merged = self._add_window_merge(attended, query_window, channels, reference=queries)
        return self._add_block_linear(merged, weight, bias + weight @ value_bias)

    def _add_window_partition(self, value: str, window: int, channels: int) -> str:
        """Reshape to windows x tokens x channels, in column-major order. A `window` of 0 is the whole map."""
        if not window:
            return self.add_op("Reshape", value, [1, -1, channels])
        padding = self.add_op("Mod", self.add_op("Neg", self.add_op("Shape", value)), [window, window, 1])
        padded = self.add_op("Pad", value, self.add_op("Concat", [0, 0, 0], padding, axis=0))
        return self.add_rearrange(
            padded, [0, -1, window * channels], [1, 0, 2], [-1, window * window, channels]
        )

    def _add_window_merge(self, windows: str, window: int, channels: int, reference: str) -> str:
        add_op = self.add_op
        size = add_op("Shape", reference)
        if not window:
            return add_op("Reshape", windows, size)
        columns = add_op(
            "Div", add_op("Add", add_op("Shape", reference, start=1, end=2), [window - 1]), [window]
        )
        split = add_op("Concat", columns, [-1, window * channels], axis=0)
        return add_op(
            "Slice", self.add_rearrange(windows, split, [1, 0, 2], [0, -1, channels]), [0, 0, 0], size
        )

    def _add_max_pool(self, value: str) -> str:
        for axis in (0, 1):
            value = self.add_op(
                "Max", *(self.add_op("Slice", value, [i], [_SLICE_END], [axis], [2]) for i in (0, 1))
            )
        return value

    def _get_pointwise_parameters(self, name: str) -> tuple[FloatArray, FloatArray]:
        weight, bias = self.get_parameters(name)
        return weight[:, :, 0, 0], bias
