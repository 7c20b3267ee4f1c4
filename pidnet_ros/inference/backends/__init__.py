"""What a backend must do: build and run the network, and no more."""

from collections.abc import Callable
from typing import Protocol

from pidnet_ros.errors import BackendError
from pidnet_ros.inference.graph import Graph
from pidnet_ros.types import Floats, Pixels, Size

# From an RGB image of the built size to new arrays of logits, each rows x columns x channels.
Engine = Callable[[Pixels], list[Floats]]


class Backend(Protocol):
    name: str
    identity: str  # the library's version and the device, which a compiled engine is tied to
    precisions: tuple[str, ...]  # all that run on this device
    fast_precisions: tuple[str, ...]  # those that `auto` considers, fastest first

    def compile(self, graph: Graph, size: Size, precision: str) -> bytes:
        """What `load` needs, to be cached."""

    def load(self, compiled: bytes, graph: Callable[[], Graph], precision: str) -> Engine:
        """`graph` imports torch, so call it only if `compiled` is not enough."""


def open_backend(name: str) -> Backend:
    try:
        if name == "openvino":
            from pidnet_ros.inference.backends.openvino import OpenVinoBackend

            return OpenVinoBackend()
        if name == "torch":
            from pidnet_ros.inference.backends.torch import TorchBackend

            return TorchBackend()
    except ImportError as error:
        packages = {"openvino": "openvino onnx", "torch": "torch"}[name]
        raise BackendError(
            f"{name} cannot be imported ({error}); pip install {packages}"
        ) from error
    raise BackendError(f"this release has no {name} backend; choose openvino or torch")
