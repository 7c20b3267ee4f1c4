"""An image to labels and boundary, beside three ways to get labels without this package."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import peers
from models import unpruned, untrained
from timing import SIZES, frames, median_milliseconds, print_table

from pidnet_ros import Segmenter
from pidnet_ros.model.files import Model, open_model
from pidnet_ros.types import Pixels, Size

AUTHORS, OPENVINO = "The authors' way", "One ONNX graph, OpenVINO defaults"


def labels_and_boundary(segmenter: Segmenter) -> Callable[[Pixels], Pixels]:
    def run(rgb: Pixels) -> Pixels:
        result = segmenter(rgb, maps=("labels", "boundary"))
        _ = result.boundary
        return result.labels

    return run


def timed(jobs: dict[str, peers.Peer], images: list[Pixels], rounds: int) -> dict[str, float]:
    expected = jobs[AUTHORS](images[0])
    for name, job in jobs.items():
        assert np.mean(job(images[0]) == expected) > 0.85, f"{name} does another job"
    times = median_milliseconds(jobs, images, rounds)
    ours = times["`Segmenter`"]
    return times | {
        "**Times OpenVINO's speed**": times[OPENVINO] / ours,
        "**Times the authors' speed**": times[AUTHORS] / ours,
    }


def peer_jobs(model: Model, graph: bytes) -> dict[str, peers.Peer]:
    return {AUTHORS: peers.authors_way(model), OPENVINO: peers.openvino_defaults(graph)}


def default_model(source: Path | None, size: Size) -> dict[str, float]:
    model = open_model()
    full = unpruned(model)
    graph = peers.whole_job_onnx(full, size)
    jobs = peer_jobs(full, graph) | {
        "The same graph, ONNX Runtime": peers.onnx_runtime(graph),
        "OpenVINO defaults, given our pruned weights": peers.openvino_defaults(
            peers.whole_job_onnx(model, size)
        ),
        "`Segmenter`": labels_and_boundary(Segmenter(model, input_size=size)),
        "`Segmenter`, unpruned": labels_and_boundary(Segmenter(full, input_size=size)),
        "`Segmenter`, `torch` backend": labels_and_boundary(
            Segmenter(model, "torch", "auto", size)
        ),
    }
    return timed(jobs, frames(source, size), rounds=3)


def larger_model(model: Model, source: Path | None, size: Size) -> dict[str, float]:
    jobs = peer_jobs(model, peers.whole_job_onnx(model, size))
    jobs["`Segmenter`"] = labels_and_boundary(Segmenter(model, input_size=size))
    return timed(jobs, frames(source, size, 2), rounds=2)


def run(source: Path | None) -> None:
    title = "median ms, with the network's input at the image's size"
    print_table(f"PIDNet-S, {title}", {size: default_model(source, size) for size in SIZES})


def run_larger(source: Path | None) -> None:
    model = open_model()
    larger = {"M": unpruned(model, "m"), "L": untrained(model, "l", frames(source, SIZES[0]))}
    for name, model in larger.items():
        columns = {size: larger_model(model, source, size) for size in SIZES}
        print_table(f"PIDNet-{name}, unpruned, median ms", columns)
