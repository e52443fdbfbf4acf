"""Building an ONNX graph node by node, with weights from a checkpoint."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from coseg.core.types import Array, FloatArray

type Operand = str | Array | float | list[int]
"""The name of a value in the graph, or a constant. A float becomes float32, and a list of ints int64."""

_OPSET_VERSIONS = {"": 20, "com.microsoft": 1}
_IR_VERSION = 9
_MAX_QUANTIZED_WEIGHT = 64
"""Seven bits, because sums of full 8-bit products saturate on processors without VNNI."""


class GraphBuilder:
    """Collects the nodes of a graph. Each `add_` method returns the name of the value that it creates.

    Args:
        tensors: The checkpoint, from which layers take their weights by name.
    """

    def __init__(self, tensors: Mapping[str, FloatArray]) -> None:
        self.tensors = tensors
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def get_parameters(self, layer: str) -> tuple[FloatArray, FloatArray]:
        return self.tensors[f"{layer}.weight"], self.tensors[f"{layer}.bias"]

    def add_input(self, name: str, shape: Sequence[int | str], dtype: type = np.float32) -> str:
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def add_op(self, op_type: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node with one output. ONNX Runtime's own operators have the prefix `com.microsoft.`."""
        return self._add_node(op_type, 1, operands, attributes)[0]

    def add_split(self, value: str, count: int, **attributes: Any) -> list[str]:
        return self._add_node("Split", count, [value], attributes | {"num_outputs": count})

    def add_linear(self, value: str, weight: Array, bias: Array) -> str:
        """Add a linear layer. `weight` is outputs x inputs, as in PyTorch."""
        return self.add_op("Add", self.add_op("MatMul", value, weight.T), bias)

    def add_quantized_linear(self, value: str, weight: Array, bias: Array) -> str:
        """Add a linear layer in 8-bit arithmetic, which is about three times as fast.

        All elements of `value` share one scale, so outliers reduce the precision of the rest.
        """
        scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _MAX_QUANTIZED_WEIGHT
        quantized = np.rint(weight.T / scale).astype(np.int8)
        return self.add_op("com.microsoft.DynamicQuantizeMatMul", value, quantized, scale, "", bias)

    def add_dense(self, value: str, layer: str) -> str:
        """Add the checkpoint's linear layer of this name."""
        return self.add_linear(value, *self.get_parameters(layer))

    def add_layer_norm(self, value: str, layer: str, epsilon: float) -> str:
        return self.add_op("LayerNormalization", value, *self.get_parameters(layer), epsilon=epsilon)

    def add_rearrange(self, value: str, split_shape: Operand, axes: list[int], shape: Operand) -> str:
        """Reshape, transpose and reshape again. In a shape, 0 copies the axis and -1 is inferred."""
        transposed = self.add_op("Transpose", self.add_op("Reshape", value, split_shape), perm=axes)
        return self.add_op("Reshape", transposed, shape)

    def add_shape(self, value: str, start: int, end: int, suffix: list[int]) -> str:
        """Compute `[*value.shape[start:end], *suffix]`."""
        return self.add_op("Concat", self.add_op("Shape", value, start=start, end=end), suffix, axis=0)

    def add_fourier_features(self, coordinates: str, frequencies: FloatArray) -> str:
        """Encode (x, y) coordinates that range from 0 to 1."""
        angles = self.add_op("MatMul", self.add_op("Sub", coordinates, 0.5), 4 * np.pi * frequencies)
        return self.add_op("Concat", self.add_op("Sin", angles), self.add_op("Cos", angles), axis=-1)

    def serialize(self, outputs: Mapping[str, str]) -> bytes:
        """Return the ONNX model. `outputs` maps each output's name to a value in the graph."""
        aliases = [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        declared = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes + aliases, "coseg", self._inputs, declared, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSET_VERSIONS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _add_node(
        self, op_type: str, output_count: int, operands: Sequence[Operand], attributes: dict[str, Any]
    ) -> list[str]:
        domain, _, name = op_type.rpartition(".")
        inputs = [
            operand if isinstance(operand, str) else self._add_constant(operand) for operand in operands
        ]
        outputs = [f"{name}_{len(self._nodes)}_{index}" for index in range(output_count)]
        self._nodes.append(helper.make_node(name, inputs, outputs, domain=domain, **attributes))
        return outputs

    def _add_constant(self, operand: Operand) -> str:
        constant = np.asarray(operand, np.int64 if isinstance(operand, list) else None)
        if constant.dtype.kind == "f":
            constant = constant.astype(np.float32)
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(constant, name))
        return name
