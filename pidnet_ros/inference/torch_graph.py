"""Running a deploy graph with torch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from pidnet_ros.inference.graph import IMAGE, Graph, Op
from pidnet_ros.types import Floats, Pixels

Observer = Callable[[Op, list[Tensor]], None]


class TorchGraph:
    """Channels last, in place wherever an input is not read again. It takes any input size."""

    def __init__(self, graph: Graph, dtype: torch.dtype = torch.float32) -> None:
        self._graph, self._dtype = graph, dtype
        self._parameters = {op.name: self._tensors(op) for op in graph.ops if op.weight is not None}
        self._last_reader = {name: op for op in graph.ops for name in op.inputs}

    def _tensors(self, op: Op) -> tuple[Tensor, Tensor]:
        weight, bias = (torch.from_numpy(values).to(self._dtype) for values in op.parameters)
        if op.kind == "affine":
            return weight[:, None, None], bias[:, None, None]
        return weight.contiguous(memory_format=torch.channels_last), bias

    @torch.inference_mode()
    def __call__(self, image: Pixels, observe: Observer | None = None) -> list[Floats]:
        """`observe` sees each operation's inputs before it runs."""
        values = {IMAGE: torch.from_numpy(image)[None].permute(0, 3, 1, 2).to(self._dtype)}
        for op in self._graph.ops:
            inputs = [values[name] for name in op.inputs]
            if observe:
                observe(op, inputs)
            for name in op.inputs:
                if self._last_reader[name] is op:
                    del values[name]
            values[op.name] = self._run(op, inputs, op.inputs[0] not in values, image.shape[:2])
        outputs = (values[name][0].permute(1, 2, 0) for name in self._graph.outputs)
        return [output.float().contiguous().numpy() for output in outputs]

    def _run(self, op: Op, inputs: list[Tensor], spent: bool, shape: tuple[int, ...]) -> Tensor:
        first = inputs[0]
        out = first if spent and first.shape[1] >= inputs[-1].shape[1] else None
        match op.kind:
            case "conv":
                weight, bias = self._parameters[op.name]
                padding = weight.shape[-1] // 2
                return functional.conv2d(first, weight, bias, op.stride, padding, groups=op.groups)
            case "affine":
                scale, shift = self._parameters[op.name]
                return torch.addcmul(shift, first, scale, out=out)
            case "relu":
                return functional.relu(first, inplace=spent)
            case "sigmoid" | "add" | "sub" | "mul":
                return getattr(torch, op.kind)(*inputs, out=out)
            case "channel_sum":
                return first.sum(dim=1, keepdim=True)
            case "concat":
                return torch.cat(inputs, dim=1)
            case "pool":
                return functional.avg_pool2d(first, 2 * op.stride + 1, op.stride, op.stride)
            case "global_pool":
                return first.mean(dim=(2, 3), keepdim=True)
            case "resize":
                size = [math.ceil(side / op.stride) for side in shape]
                return functional.interpolate(first, size, mode="bilinear", align_corners=False)
            case "quantize":
                return torch.fake_quantize_per_tensor_affine(first, op.step, op.zero_level, 0, 255)
