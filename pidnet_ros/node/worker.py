"""The thread that turns the newest frame into masks."""

import logging
import threading
import time
from typing import Any

from pidnet_ros.data.messages import message_to_rgb
from pidnet_ros.errors import InputError, PidnetError
from pidnet_ros.inference.segmenter import Segmenter
from pidnet_ros.node.outputs import Outputs
from pidnet_ros.node.statistics import Statistics
from pidnet_ros.types import size_of

logger = logging.getLogger(__name__)

_LOG_SECONDS = 5


class Worker:
    """Holds at most one waiting frame. A newer frame takes its place."""

    def __init__(
        self, segmenter: Segmenter, outputs: Outputs, statistics: Statistics, overlay_alpha: float
    ) -> None:
        self.overlay_alpha = overlay_alpha
        self._segmenter, self._outputs, self._statistics = segmenter, outputs, statistics
        self._waiting: tuple[Any, float] | None = None
        self._changed = threading.Condition()
        self._stopping = False
        self._skipped_last = False
        self._quiet_until = 0.0
        self._thread = threading.Thread(target=self._run, name="pidnet", daemon=True)
        self._thread.start()

    def offer(self, message: Any) -> None:
        self._statistics.count("received")
        with self._changed:
            if self._waiting is not None:
                self._statistics.count("dropped")
            self._waiting = message, time.monotonic()
            self._changed.notify()

    def stop(self) -> None:
        """Nothing is published after this returns."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopping)
                if self._stopping or self._waiting is None:
                    return
                (message, arrival), self._waiting = self._waiting, None
            try:
                self._process(message, arrival)
            except Exception as error:  # whatever one frame does, the next gets its turn
                self._report(error)

    def _process(self, message: Any, arrival: float) -> None:
        listened_to = self._outputs.has_listeners()
        if not listened_to and self._statistics.has_built:
            return
        rgb = message_to_rgb(message)
        # This runs once even with no listener, so that the first need not wait for a build.
        if built := not self._segmenter.is_prepared(size_of(rgb)):
            with self._statistics.preparing():
                self._segmenter.prepare(size_of(rgb))
        # A build ages the frame. Skip just one, or ever-changing sizes would get no answer.
        self._skipped_last = built and self._waiting is not None and not self._skipped_last
        if self._skipped_last:
            self._statistics.count("dropped")
        elif self._outputs.has_listeners() and not self._stopping:
            self._outputs.publish(message.header, rgb, self._segmenter(rgb), self.overlay_alpha)
            self._statistics.record_published(time.monotonic() - arrival)

    def _report(self, error: Exception) -> None:
        expected = isinstance(error, PidnetError)
        text = str(error) if expected else repr(error)
        self._statistics.record_error(text, bad_frame=isinstance(error, InputError))
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _LOG_SECONDS
            logger.error("Skipped a frame: %s", text, exc_info=None if expected else error)
