"""PyTorch on the CPU."""

from collections.abc import Callable

import torch

from pidnet_ros.inference.backends import Engine
from pidnet_ros.inference.devices import cpu_has_bf16, cpu_identity
from pidnet_ros.inference.graph import Graph
from pidnet_ros.inference.torch_graph import TorchGraph
from pidnet_ros.types import Size

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class TorchBackend:
    name = "torch"
    precisions = tuple(_DTYPES)

    def __init__(self) -> None:
        self.identity = f"{torch.__version__} {cpu_identity()}"
        self.fast_precisions: tuple[str, ...] = ("bf16", "fp32") if cpu_has_bf16() else ("fp32",)

    def compile(self, graph: Graph, size: Size, precision: str) -> bytes:
        return b""  # the empty cache entry still records that the self-check passed

    def load(self, compiled: bytes, graph: Callable[[], Graph], precision: str) -> Engine:
        return TorchGraph(graph(), _DTYPES[precision])
