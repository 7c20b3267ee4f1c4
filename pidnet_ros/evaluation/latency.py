"""Timing a Segmenter, stage by stage."""

import itertools
import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pidnet_ros.choices import MAPS
from pidnet_ros.inference.framing import network_input
from pidnet_ros.inference.segmenter import Segmenter
from pidnet_ros.types import Pixels, size_of

STAGES = ("resize", "network", *MAPS, "total")
_WARM_UP_FRAMES = 3
_FEWEST_FRAMES = 5


def stage_milliseconds(
    segmenter: Segmenter, images: Sequence[Pixels], seconds: float
) -> dict[str, list[float]]:
    """Each frame's time in each stage. On a GPU the stages are one graph, with only a total."""
    segmenter.prepare(size_of(images[0]))
    for image in images[:_WARM_UP_FRAMES]:
        _time_frame(segmenter, image)
    times: dict[str, list[float]] = defaultdict(list)
    end = time.perf_counter() + seconds
    for count, image in enumerate(itertools.cycle(images)):
        if count >= _FEWEST_FRAMES and time.perf_counter() > end:
            break
        for stage, spent in _time_frame(segmenter, image).items():
            times[stage].append(1000 * spent)
    return times


def percentiles(milliseconds: Sequence[float]) -> dict[str, float]:
    median, p99 = np.percentile(milliseconds, (50, 99)).tolist()
    return {"median": median, "p99": p99}


def _time_frame(segmenter: Segmenter, image: Pixels) -> dict[str, float]:
    marks = [time.perf_counter()]
    result = segmenter(image)
    marks.append(time.perf_counter())
    for name in MAPS:
        getattr(result, name)
        marks.append(time.perf_counter())
    total = {"total": marks[-1] - marks[0]}
    if segmenter.device != "CPU":
        return total
    # The call both resizes and runs the network. Resizing once more tells the two apart.
    network_input(
        image, segmenter.input_size_for(size_of(image)), segmenter.model.info.input_margin
    )
    resize = time.perf_counter() - marks[-1]
    call, *decoding = np.diff(marks).tolist()
    return dict(zip(STAGES, (resize, max(0, call - resize), *decoding), strict=False)) | total
