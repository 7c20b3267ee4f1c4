"""A deploy graph as ONNX, for one input size."""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from pidnet_ros.inference.graph import IMAGE, Graph, Op
from pidnet_ros.types import Size

OPSET, IR_VERSION = 17, 8
OUTPUT_NAMES = ("logits", "boundary")
_INPUT_NAME = "rgb"
_PLAIN_TYPES = {
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "global_pool": "GlobalAveragePool",
}


def to_onnx(graph: Graph, size: Size) -> onnx.ModelProto:
    """From uint8 1 x height x width x 3 to float 1 x rows x columns x channels."""
    width, height = size
    writer = _Writer(size)
    as_float = writer.node("Cast", [_INPUT_NAME], to=TensorProto.FLOAT)
    writer.node("Transpose", [as_float], IMAGE, perm=(0, 3, 1, 2))
    for op in graph.ops:
        writer.write(op)
    outputs = [
        writer.node("Transpose", [source], name, perm=(0, 2, 3, 1))
        for source, name in zip(graph.outputs, OUTPUT_NAMES, strict=False)
    ]
    body = helper.make_graph(
        writer.nodes,
        "pidnet",
        [helper.make_tensor_value_info(_INPUT_NAME, TensorProto.UINT8, (1, height, width, 3))],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4) for name in outputs],
        writer.constants,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(body, opset_imports=opsets, ir_version=IR_VERSION)


class _Writer:
    def __init__(self, size: Size) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._size = size
        self._channels = {IMAGE: 3}

    def node(self, op_type: str, inputs: list[str], name: str = "", **attributes: Any) -> str:
        name = name or f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def constant(self, values: NDArray[Any] | np.generic) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def write(self, op: Op) -> None:
        inputs = list(op.inputs)
        input_channels = [self._channels[name] for name in inputs]
        channels = max(input_channels)
        match op.kind:
            case "conv":
                channels = self._conv(op)
            case "affine":
                scale, shift = (self.constant(p.reshape(1, -1, 1, 1)) for p in op.parameters)
                self.node("Add", [self.node("Mul", [*inputs, scale]), shift], op.name)
            case "channel_sum":
                channels = 1
                self.node("ReduceSum", [*inputs, self.constant(np.array([1], np.int64))], op.name)
            case "concat":
                channels = sum(input_channels)
                self.node("Concat", inputs, op.name, axis=1)
            case "pool":
                window = _window(2 * op.stride + 1, op.stride)
                self.node("AveragePool", inputs, op.name, count_include_pad=1, **window)
            case "resize":
                columns, rows = (math.ceil(side / op.stride) for side in self._size)
                shape = self.constant(np.array([1, channels, rows, columns], np.int64))
                self.node("Resize", [*inputs, "", "", shape], op.name, mode="linear")
            case "quantize":
                zero = np.int8(0) if op.zero_level else np.uint8(0)
                grid = [self.constant(np.float32(op.step)), self.constant(zero)]
                rounded = self.node("QuantizeLinear", [*inputs, *grid])
                self.node("DequantizeLinear", [rounded, *grid], op.name)
            case _:
                self.node(_PLAIN_TYPES[op.kind], inputs, op.name)
        self._channels[op.name] = channels

    def _conv(self, op: Op) -> int:
        weight, bias = op.parameters
        if op.weight_steps is None:
            weight_name = self.constant(weight)
        else:
            whole = np.round(weight / op.weight_steps).astype(np.int8)
            parts: tuple[NDArray[Any], ...] = (
                whole,
                op.weight_steps.ravel(),
                np.zeros(len(weight), np.int8),
            )
            weight_name = self.node("DequantizeLinear", list(map(self.constant, parts)), axis=0)
        inputs = [*op.inputs, weight_name, self.constant(bias)]
        self.node("Conv", inputs, op.name, group=op.groups, **_window(weight.shape[-1], op.stride))
        return len(weight)


def _window(kernel: int, stride: int) -> dict[str, Any]:
    return {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
