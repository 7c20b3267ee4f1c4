"""The Python interface, and the one path that every frame takes."""

import logging
import operator
import os
import threading
from collections import OrderedDict

import numpy as np

from pidnet_ros.choices import BACKENDS, PRECISIONS
from pidnet_ros.errors import BackendError, InputError
from pidnet_ros.inference.backends import Engine
from pidnet_ros.inference.devices import has_nvidia_gpu
from pidnet_ros.inference.engines import Choice, EngineBuilder
from pidnet_ros.inference.framing import MAX_INPUT_PIXELS, fit_size, network_input
from pidnet_ros.inference.result import Result
from pidnet_ros.model.files import Model, open_model
from pidnet_ros.settings import suggestion
from pidnet_ros.types import Pixels, Size, check_size, size_of

__all__ = ["Result", "Segmenter"]

logger = logging.getLogger(__name__)

_ENGINES_IN_MEMORY = 4


class Segmenter:
    """Turns RGB images into class labels, a boundary mask and confidence.

    The first image of each aspect ratio builds an engine, or loads it from the cache.
    Threads may share a segmenter: they take turns on the network.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model | None = None,
        backend: str = "auto",
        precision: str = "auto",
        input_size: Size | None = None,
        *,
        boundary_threshold: float | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        _check_choice("backend", backend, BACKENDS)
        _check_choice("precision", precision, PRECISIONS)
        self._input_size = None if input_size is None else _checked_input_size(input_size)
        self.model = model if isinstance(model, Model) else open_model(model)
        self.boundary_threshold = boundary_threshold
        builder = EngineBuilder(self.model, backend, precision, cache_dir)
        self._builder: EngineBuilder | None = builder
        self._choice = builder.choice
        self._engines: OrderedDict[Size, tuple[Engine, Choice]] = OrderedDict()
        self._lock = threading.Lock()

        # Set where this runs slower than the machine allows.
        self.warning: str | None = None
        if backend == "auto" and has_nvidia_gpu():
            self.warning = (
                "This machine has an NVIDIA GPU, but this release runs on the CPU only; "
                "set backend to openvino or torch to accept that"
            )
            logger.warning("%s", self.warning)
        if not self.model.info.architecture.boundary_head:
            logger.warning(
                "%s has no boundary head, so the boundary mask is the labels' edges",
                self.model.name,
            )

    @property
    def class_names(self) -> list[str]:
        return list(self.model.info.labels.names)

    @property
    def class_colors(self) -> list[tuple[int, int, int]]:
        return list(self.model.info.labels.colors)

    @property
    def backend(self) -> str:
        """The backend of the latest image, or before that the one to be tried first."""
        return self._choice.backend.name

    @property
    def precision(self) -> str:
        return self._choice.precision

    @property
    def boundary_threshold(self) -> float | None:
        """The probability above which a pixel is a boundary. None is the model's own."""
        return self._boundary_threshold

    @boundary_threshold.setter
    def boundary_threshold(self, threshold: float | None) -> None:
        if threshold is not None and not 0 < threshold < 1:
            raise InputError(f"boundary_threshold must lie between 0 and 1, not {threshold}")
        self._boundary_threshold = threshold

    def input_size_for(self, image_size: Size) -> Size:
        width, height = self.model.info.native_size
        return self._input_size or fit_size(image_size, width * height)

    def prepare(self, image_size: Size) -> bool:
        """Do now the slow work that a first image of this size would. False if there was none."""
        check_size(image_size, "the image")
        if self.input_size_for(image_size) in self._engines:
            return False
        result = self(np.zeros((image_size[1], image_size[0], 3), np.uint8))
        _ = result.labels, result.confidence  # compiles the decoders
        return True

    def __call__(self, rgb: Pixels) -> Result:
        """`rgb` is uint8, height x width x 3."""
        _check_image(rgb)
        info, input_size = self.model.info, self.input_size_for(size_of(rgb))
        image = network_input(rgb, input_size, info.input_margin)
        with self._lock:
            engine, self._choice = self._engine(input_size)
            outputs = engine(image)
        if not all(np.isfinite(output).all() for output in outputs):
            raise BackendError(f"{self._choice} gave NaN or infinite logits; try precision fp32")
        return Result(outputs, size_of(rgb), self._boundary_threshold or info.boundary_threshold)

    def _engine(self, size: Size) -> tuple[Engine, Choice]:
        if self._builder is None:
            raise BackendError("this Segmenter is closed")
        if size not in self._engines:
            self._engines[size] = self._builder.build(size)
            if len(self._engines) > _ENGINES_IN_MEMORY:
                self._engines.popitem(last=False)
        self._engines.move_to_end(size)
        return self._engines[size]

    def close(self) -> None:
        """Free the engines. Results stay valid."""
        with self._lock:
            self._builder = None
            self._engines.clear()

    def __enter__(self) -> "Segmenter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"unknown {what} {value!r}; {suggestion(str(value), choices)}")


def _checked_input_size(size: Size) -> Size:
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError) as error:
        raise InputError(f"input_size must be (width, height) in pixels, not {size!r}") from error
    check_size((width, height), "the input size", MAX_INPUT_PIXELS)
    return width, height


def _check_image(rgb: Pixels) -> None:
    if not isinstance(rgb, np.ndarray):
        raise InputError(f"the image must be a NumPy array, not {type(rgb).__name__}")
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        raise InputError(
            f"the image must be uint8 RGB of shape (height, width, 3), not {rgb.dtype} {rgb.shape}"
        )
    check_size(size_of(rgb), "the image")
