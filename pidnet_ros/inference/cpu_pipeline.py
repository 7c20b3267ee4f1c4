"""A frame's way through the CPU."""

import threading
from collections.abc import Callable, Collection

import numpy as np

from pidnet_ros.errors import BackendError
from pidnet_ros.inference.framing import network_input
from pidnet_ros.inference.result import Result
from pidnet_ros.types import Floats, Pixels, Size, size_of

NOT_FINITE = "it gave NaN or infinite logits; try precision fp32"


class CpuPipeline:
    """Only the network takes turns, so other threads resize and decode while it runs."""

    def __init__(self, network: Callable[[Pixels], list[Floats]], input_size: Size) -> None:
        self._network, self._input_size = network, input_size
        self._lock = threading.Lock()

    def logits(self, image: Pixels) -> list[Floats]:
        with self._lock:
            return self._network(image)

    def segment(self, rgb: Pixels, margin: int, maps: Collection[str], threshold: float) -> Result:
        outputs = self.logits(network_input(rgb, self._input_size, margin))
        if not all(np.isfinite(output).all() for output in outputs):
            raise BackendError(NOT_FINITE)
        return Result.from_logits(outputs, size_of(rgb), maps, threshold)
