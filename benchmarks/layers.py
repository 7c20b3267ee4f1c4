"""Where a model's time goes in OpenVINO's INT8, stage by stage: what pruning should remove."""

import argparse
import re
from collections import defaultdict

from timing import print_table

from pidnet_ros.inference.backends.openvino import import_openvino
from pidnet_ros.inference.graph.onnx_graph import to_onnx
from pidnet_ros.inference.graph.tracing import deploy_graph
from pidnet_ros.inference.int8.quantize import quantize
from pidnet_ros.inference.int8.ranges import activation_ranges
from pidnet_ros.model.files import Model, open_model
from pidnet_ros.synthetic.street import render_street

RUNS = 300


def stage_milliseconds(model: Model) -> dict[str, float]:
    """On one thread. What is not a convolution is listed by its kind."""
    image, _ = render_street((640, 480))
    graph = deploy_graph(model)
    graph = quantize(graph, activation_ranges(graph, [image[::4, ::4].copy()]))
    core = import_openvino().Core()
    onnx = core.read_model(to_onnx(graph, (640, 480)).SerializeToString())
    settings = {"PERF_COUNT": True, "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    request = core.compile_model(onnx, "CPU", settings).create_infer_request()
    for _ in range(RUNS):
        request.infer([image[None]])
    stages: dict[str, float] = defaultdict(float)
    for layer in request.profiling_info:
        is_conv = "Convolution" in layer.node_type
        name = re.split("[./]", layer.node_name)[0] if is_conv else layer.node_type
        stages[name] += 1000 * layer.real_time.total_seconds()
    slowest_first = sorted(stages.items(), key=lambda stage: -stage[1])
    return {"all": sum(stages.values()), **{name: ms for name, ms in slowest_first if ms > 0.02}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["default", "fast"])
    for name in parser.parse_args().models:
        print_table("Milliseconds at 640x480", {name: stage_milliseconds(open_model(name))}, 2)


if __name__ == "__main__":
    main()
