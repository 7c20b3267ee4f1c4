"""Time an image to labels and boundary, beside three ways to get labels without this package."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import peers
from timing import frames, median_milliseconds, print_table

from pidnet_ros import Segmenter
from pidnet_ros.model.files import open_model
from pidnet_ros.types import Pixels

SIZES = [(480, 360), (960, 720), (2048, 1024)]


def labels_and_boundary(segmenter: Segmenter) -> Callable[[Pixels], Pixels]:
    def run(rgb: Pixels) -> Pixels:
        result = segmenter(rgb, maps=("labels", "boundary"))
        _ = result.boundary
        return result.labels

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, help="a folder of images (default: rendered ones)")
    parser.add_argument("--model")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    model, columns = open_model(options.model), {}
    for size in SIZES:
        graph, images = peers.whole_job_onnx(model, size), frames(options.frames, size)
        jobs = {
            "The authors' way": peers.authors_way(model),
            "One ONNX graph, ONNX Runtime": peers.onnx_runtime(graph),
            "One ONNX graph, OpenVINO defaults": peers.openvino_defaults(graph),
        }
        for backend, precision in [("torch", "auto"), ("openvino", "bf16"), ("auto", "auto")]:
            segmenter = Segmenter(model, backend, precision, size)
            name = f"`Segmenter`, {segmenter.backend} {segmenter.precision}"
            jobs[name + " (default)" * (backend == "auto")] = labels_and_boundary(segmenter)
        expected = jobs["The authors' way"](images[0])
        for name, job in jobs.items():
            assert np.mean(job(images[0]) == expected) > 0.85, f"{name} does another job"
        columns["{}x{}".format(*size)] = median_milliseconds(jobs, images, options.rounds)
    print_table("Median ms, with the network's input at the image's size", columns)


if __name__ == "__main__":
    main()
