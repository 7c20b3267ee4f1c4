"""The node beside a plain one, one on stock OpenVINO and a bare one, over DDS on loopback."""

import statistics
import struct
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from models import unpruned
from robots import memory_megabytes, ros_on_loopback
from sensor_msgs.msg import CompressedImage, Image
from timing import VGA, frames, print_table

from pidnet_ros import Segmenter
from pidnet_ros.model.files import PACKAGED_MODELS, open_model
from pidnet_ros.types import Pixels, Size

from ros_harness import Robot, frame

PEER = str(Path(__file__).with_name("peer_nodes.py"))
NODE = ("-m", "pidnet_ros.node")
RAW_OUTPUTS = ("labels", "boundary", "confidence", "color", "overlay")
ALL_OUTPUTS = (*RAW_OUTPUTS, "labels/compressed", "color/compressed", "overlay/compressed")
PAUSE_SECONDS = 0.02  # between an answer and the next frame, as with a camera
ROUNDS = 5


class Candidate:
    """A node in a namespace of its own, with a camera and subscribers."""

    def __init__(self, stack: ExitStack, outputs: Sequence[str], *program: str) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._robot = robot = stack.enter_context(closing(Robot(folder)))
        self._outputs = outputs
        self._arrivals: dict[str, dict[str, float]] = defaultdict(dict)
        self._camera = robot.node.create_publisher(Image, "image", 1)
        for name in outputs:
            kind = CompressedImage if name.endswith("compressed") else Image
            robot.node.create_subscription(kind, f"pidnet/{name}", self._on_output(name), 1)
        image, start = frames(None, VGA, 1)[0], time.perf_counter()
        robot.start(program=program or NODE)
        robot.until(lambda: self._arrivals, robot.stream(self._camera, lambda: frame(image)))
        self.seconds_to_start = time.perf_counter() - start

    def _on_output(self, name: str) -> Callable[[Image], None]:
        return lambda mask: self._arrivals[mask.header.frame_id].update({name: time.perf_counter()})

    @property
    def peak_megabytes(self) -> float:
        return memory_megabytes(self._robot.process.pid, "VmHWM")

    def __call__(self, rgb: Pixels) -> tuple[float, float]:
        """Seconds from publishing to the labels, and to the last output."""
        message = frame(rgb)
        arrivals = self._arrivals[message.header.frame_id]
        self._robot.wait(PAUSE_SECONDS)
        start = time.perf_counter()
        self._camera.publish(message)
        self._robot.until(lambda: len(arrivals) == len(self._outputs))
        return arrivals["labels"] - start, max(arrivals.values()) - start


def latencies(
    nodes: dict[str, Candidate], source: Path | None, size: Size, inference_file: Path
) -> dict[str, float]:
    images, times = frames(source, size), defaultdict(list)
    for _ in range(ROUNDS):
        for name in ("plain", "openvino"):
            times[name] += [nodes[name](image) for image in [images[-1], *images[:3]]][1:]
            time.sleep(0.1)  # its threads spin for a while
        for image in images:
            for name in ("ours", "fast", "bare", "raw", "all"):
                times[name].append(nodes[name](image))
            whole, _ = nodes["timed"](image)
            (inference,) = struct.unpack("d", inference_file.read_bytes())
            times["outside"].append((whole - inference,) * 2)
    first, last = (
        {name: 1000 * statistics.median(t[part] for t in found) for name, found in times.items()}
        for part in (0, 1)
    )
    return {
        "The plain node": first["plain"],
        "The OpenVINO node": first["openvino"],
        "Our node": first["ours"],
        "Our node, `fast`": first["fast"],
        "**Times the plain node's speed**": first["plain"] / first["ours"],
        "**Times the OpenVINO node's speed**": first["openvino"] / first["ours"],
        "The bare node": first["bare"],
        "Our node, outside that frame's inference": first["outside"],
        "**Over the bare node**": first["outside"] / first["bare"],
        "All 8 outputs subscribed: the labels": first["all"],
        "**Over labels only**": first["all"] / first["ours"],
        "The last of the 5 raw outputs": last["raw"],
        "The last of all 8": last["all"],
        "**The last of all 8, over labels only**": last["all"] / first["ours"],
    }


def seconds_to_start(programs: dict[str, Sequence[str]]) -> dict[str, float]:
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for name, program in programs.items():
            with ExitStack() as stack:
                times[name].append(Candidate(stack, ["labels"], *program).seconds_to_start)
    return {name: statistics.median(values) for name, values in times.items()}


def run(source: Path | None, sizes: list[Size]) -> None:
    for size in sizes:
        for name in PACKAGED_MODELS:
            Segmenter(name).prepare(size)  # warms the cache
    with ros_on_loopback(profile=True), ExitStack() as stack:
        model = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model")
        unpruned(open_model()).save(model)
        inference_file = model.with_name("seconds")
        nodes = {
            "plain": Candidate(stack, ["labels"], PEER, "plain", str(model)),
            "openvino": Candidate(stack, ["labels"], PEER, "openvino", str(model)),
            "timed": Candidate(stack, ["labels"], PEER, "timed", str(inference_file)),
            "ours": Candidate(stack, ["labels"]),
            "fast": Candidate(stack, ["labels"], *NODE, "--ros-args", "-p", "model:=fast"),
            "bare": Candidate(stack, ["labels"], PEER, "bare"),
            "raw": Candidate(stack, RAW_OUTPUTS),
            "all": Candidate(stack, ALL_OUTPUTS),
        }
        compared = {"The plain node": nodes["plain"], "Our node": nodes["ours"]}
        columns, memory = {}, {}
        for size in sizes:
            columns[size] = latencies(nodes, source, size, inference_file)
            memory[size] = {name: node.peak_megabytes for name, node in compared.items()}
        print_table("Camera to mask, median ms", columns)
        print_table("Peak MB, up to each size", memory, digits=0)
        starts = seconds_to_start({"The plain node": (PEER, "plain", str(model)), "Our node": ()})
        print_table("Start to first mask, with a warm cache", {"Median s": starts}, digits=2)
