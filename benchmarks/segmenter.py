"""An image to labels and boundary, beside three ways to get labels without this package."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import peers
from models import unpruned, untrained
from timing import VGA, frames, median_milliseconds, print_table

from pidnet_ros import Segmenter, Stream
from pidnet_ros.model.files import Model, open_model
from pidnet_ros.types import Pixels, Size

AUTHORS, OPENVINO = "The authors' way", "One ONNX graph, OpenVINO defaults"
SAME_WEIGHTS = "OpenVINO defaults, given our pruned weights"


def labels_and_boundary(segmenter: Segmenter | Stream) -> Callable[[Pixels], Pixels]:
    def run(rgb: Pixels) -> Pixels:
        result = segmenter(rgb, ("labels", "boundary"))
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
        SAME_WEIGHTS: peers.openvino_defaults(peers.whole_job_onnx(model, size)),
        "`Segmenter`": labels_and_boundary(Segmenter(model, input_size=size)),
        "`Stream`": labels_and_boundary(Stream(Segmenter(model, input_size=size))),
        "`Segmenter`, `fast`": labels_and_boundary(Segmenter("fast", input_size=size)),
        "`Segmenter`, unpruned": labels_and_boundary(Segmenter(full, input_size=size)),
        "`Segmenter`, `torch` backend": labels_and_boundary(
            Segmenter(model, "torch", "auto", size)
        ),
    }
    times = timed(jobs, frames(source, size), rounds=5)
    return times | {
        "**`fast`, times OpenVINO's speed**": times[OPENVINO] / times["`Segmenter`, `fast`"],
        "**Identical weights, pruned**": times[SAME_WEIGHTS] / times["`Segmenter`"],
        "**Identical weights, unpruned**": times[OPENVINO] / times["`Segmenter`, unpruned"],
    }


def larger_model(model: Model, source: Path | None, size: Size) -> dict[str, float]:
    jobs = peer_jobs(model, peers.whole_job_onnx(model, size))
    jobs["`Segmenter`"] = labels_and_boundary(Segmenter(model, input_size=size))
    return timed(jobs, frames(source, size, 2), rounds=2)


def run(source: Path | None, sizes: list[Size]) -> None:
    title = "median ms, with the network's input at the image's size"
    print_table(f"PIDNet-S, {title}", {size: default_model(source, size) for size in sizes})


def run_larger(source: Path | None, sizes: list[Size]) -> None:
    model = open_model()
    larger = {"M": unpruned(model, "m"), "L": untrained(model, "l", frames(source, VGA))}
    for name, model in larger.items():
        columns = {size: larger_model(model, source, size) for size in sizes}
        print_table(f"PIDNet-{name}, unpruned, median ms", columns)
