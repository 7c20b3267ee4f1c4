"""The maps of one frame."""

from collections.abc import Sequence

from pidnet_ros.inference import decode
from pidnet_ros.types import Floats, Pixels, Size


class Result:
    """uint8 maps at the image's size. Each is computed when it is first read, and then kept."""

    def __init__(self, outputs: Sequence[Floats], size: Size, boundary_threshold: float) -> None:
        self._outputs, self._size, self._threshold = outputs, size, boundary_threshold
        # Not `cached_property`: before Python 3.12 it makes all results share one lock.
        self._labels: Pixels | None = None
        self._boundary: Pixels | None = None
        self._confidence: Pixels | None = None

    @property
    def labels(self) -> Pixels:
        """Class ids."""
        if self._labels is None:
            self._labels = decode.decode_labels(self._outputs[0], self._size)
        return self._labels

    @property
    def boundary(self) -> Pixels:
        """0 or 255: from the boundary head, or the labels' edges where the model has none."""
        if self._boundary is None:
            if len(self._outputs) > 1:
                logits = self._outputs[1]
                self._boundary = decode.decode_boundary(logits, self._threshold, self._size)
            else:
                self._boundary = decode.label_edges(self.labels)
        return self._boundary

    @property
    def confidence(self) -> Pixels:
        """0 to 255: the top probability at 1/8 scale, upsampled."""
        if self._confidence is None:
            self._confidence = decode.decode_confidence(self._outputs[0], self._size)
        return self._confidence
