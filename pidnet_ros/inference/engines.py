"""Choosing a backend and a precision, and getting a checked engine from them."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass

from pidnet_ros.errors import BackendError, PidnetError
from pidnet_ros.inference.backends import Backend, Engine, open_backend
from pidnet_ros.inference.cache import EngineCache
from pidnet_ros.inference.graph import GRAPH_VERSION, Graph
from pidnet_ros.inference.quantize import quantize
from pidnet_ros.model.files import Model
from pidnet_ros.types import Size

logger = logging.getLogger(__name__)

_FASTEST_FIRST = ("openvino", "torch")


@dataclass(frozen=True)
class Choice:
    backend: Backend
    precision: str

    def __str__(self) -> str:
        return f"{self.backend.name} in {self.precision}"


class EngineBuilder:
    """Builds with the fastest choice that works. Only `auto` moves on from one that does not."""

    def __init__(
        self, model: Model, backend: str, precision: str, cache_dir: str | os.PathLike[str] | None
    ) -> None:
        self._model, self._backend, self._precision = model, backend, precision
        self._cache = EngineCache(cache_dir, model.digest)
        self._graphs: dict[str, Graph] = {}
        if not self._cache.knows_model():
            self._graph("fp32")  # a bad model fails now, not at the first frame
        self.choice = next(self._choices([]))

    def build(self, size: Size) -> tuple[Engine, Choice]:
        """Each size starts from the top, so that its masks do not depend on what ran before."""
        passed_over: list[str] = []
        choices = self._choices(passed_over)
        while True:
            choice = next(choices)
            try:
                engine = self._cached(choice, size) or self._new(choice, size)
            except (RuntimeError, NotImplementedError) as error:
                cause = str(error).strip().splitlines()[-1:]
                passed_over.append(f"{choice} cannot run: {' '.join(cause)}")
                if "auto" in (self._backend, self._precision):
                    logger.warning("%s", passed_over[-1])
                continue
            asked = "the fastest that works here" if self._backend == "auto" else "as asked"
            logger.info("Running %s at %dx%d: %s", choice, *size, "; ".join([asked, *passed_over]))
            return engine, choice

    def _choices(self, passed_over: list[str]) -> Iterator[Choice]:
        """Ends by raising, with every reason in `passed_over`."""
        for name in _FASTEST_FIRST if self._backend == "auto" else (self._backend,):
            try:
                backend = open_backend(name)
            except PidnetError as error:
                passed_over.append(str(error))
                continue
            named = self._precision != "auto"
            for precision in (self._precision,) if named else backend.fast_precisions:
                if objection := self._objection(backend, precision):
                    passed_over.append(objection)
                else:
                    yield Choice(backend, precision)
        raise BackendError("; ".join(dict.fromkeys(passed_over)))

    def _objection(self, backend: Backend, precision: str) -> str | None:
        if precision not in backend.precisions:
            return f"{backend.name} has no {precision} here, only {', '.join(backend.precisions)}"
        if precision != "int8":
            return None
        int8 = self._model.info.int8
        if int8 is None:
            return "int8 needs activation ranges, which `pidnet calibrate` adds to a model"
        if self._precision == "auto" and not int8.keeps_accuracy:
            return (
                f"int8 would cost this model {int8.miou_cost:.1f} mIoU, "
                f"and one class {int8.worst_class_cost:.1f} points"
            )
        return None

    def _cached(self, choice: Choice, size: Size) -> Engine | None:
        compiled = self._cache.read(_key(choice, size))
        try:
            return None if compiled is None else self._load(compiled, choice)
        except RuntimeError as error:
            logger.warning("The cached engine does not load, so it is rebuilt: %s", error)
            return None

    def _new(self, choice: Choice, size: Size) -> Engine:
        from pidnet_ros.inference.self_check import self_check

        logger.info("Building and checking %s at %dx%d", choice, *size)
        compiled = choice.backend.compile(self._graph(choice.precision), size, choice.precision)
        engine = self._load(compiled, choice)
        self_check(engine, self._model, size, choice.precision)
        self._cache.write(_key(choice, size), compiled)
        return engine

    def _load(self, compiled: bytes, choice: Choice) -> Engine:
        precision = choice.precision
        return choice.backend.load(compiled, lambda: self._graph(precision), precision)

    def _graph(self, precision: str) -> Graph:
        if "float" not in self._graphs:
            from pidnet_ros.inference.tracing import deploy_graph

            self._graphs["float"] = deploy_graph(self._model)
        int8 = self._model.info.int8
        if precision == "int8" and int8 and "int8" not in self._graphs:
            self._graphs["int8"] = quantize(self._graphs["float"], int8.ranges)
        return self._graphs["int8" if precision == "int8" else "float"]


def _key(choice: Choice, size: Size) -> str:
    return f"{GRAPH_VERSION} {choice} {size} {choice.backend.identity}"
