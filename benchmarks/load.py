"""The node under a camera's load: starting, 30 Hz, overload, and delivery of large frames."""

import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from robots import robot_with
from sensor_msgs.msg import Image
from timing import frames, median_milliseconds, print_table

from pidnet_ros import Segmenter, Stream
from pidnet_ros.types import Pixels, Size

from ros_harness import BEST_EFFORT, Robot, frame


def seconds_to_masks(source: Path | None, cache: str) -> dict[str, float]:
    with robot_with(profile=True) as robot:
        os.environ["NUMBA_CACHE_DIR"] = cache  # so that a cold start compiles the decoders too
        messages = [frame(frames(source, size, 1)[0]) for size in [(640, 480), (1280, 720)]]
        start, seconds = time.monotonic(), {}
        robot.start(cache_dir=cache)
        del os.environ["NUMBA_CACHE_DIR"]
        labels, camera = robot.listen("labels"), robot.camera()
        for name, message in zip(
            ("Start to first mask", "A change of size"), messages, strict=True
        ):
            send = robot.stream(camera, lambda message=message: message)
            robot.until(lambda message=message: labels and labels[-1].width == message.width, send)
            seconds[name], start = time.monotonic() - start, time.monotonic()
        return seconds


def latencies(
    robot: Robot, camera: object, images: list[Pixels], rate: float
) -> tuple[list[float], float]:
    """Milliseconds from publishing to receiving labels, and the percentage of frames answered."""
    found: list[float] = []

    def on_labels(message: Image) -> None:
        stamp = message.header.stamp
        found.append(1000 * (time.time() - stamp.sec - stamp.nanosec / 1e9))

    subscription = robot.node.create_subscription(Image, "pidnet/labels", on_labels, 10)
    robot.until(lambda: len(found) > 5, robot.stream(camera, lambda: frame(images[0]), 0.1))
    robot.wait(0.3)
    found.clear()
    count = round(4 * rate)
    robot.play(camera, (frame(images[n % len(images)]) for n in range(count)), rate)
    robot.wait(0.3)
    robot.node.destroy_subscription(subscription)
    return found, 100 * len(found) / count


def steady_state(source: Path | None, size: Size) -> dict[str, float]:
    images, segmenter = frames(source, size), Segmenter()
    alone = median_milliseconds({"": lambda image: segmenter(image).labels}, images, 3)[""]
    stream = Stream(segmenter)
    checks = median_milliseconds({"": lambda image: stream.check(image, 0)}, images, 3)[""]
    with robot_with(profile=True) as robot:
        robot.start()
        camera = robot.camera()
        usual, answered = latencies(robot, camera, images, 30)
        overloaded, _ = latencies(robot, camera, images, 2000 / alone)
    return {
        "The bare `Segmenter`, ms": alone,
        "The checks for a blind camera, microseconds": 1000 * checks,
        "Camera to labels at 30 Hz, median ms": statistics.median(usual),
        "Frames answered at 30 Hz, %": answered,
        "At twice the `Segmenter`'s rate, median ms": statistics.median(overloaded),
    }


def delivered(source: Path | None, profile: bool, count: int = 300) -> float:
    with robot_with(profile) as robot:
        robot.start()
        labels, camera = robot.listen("labels", 1), robot.camera(qos=BEST_EFFORT)
        robot.ask(camera, frame(frames(source, (256, 128), 1)[0]), labels)  # builds the engine
        before = int(robot.diagnostics()["frames_received"])
        robot.play(camera, [frame(frames(source, (2048, 1024), 1)[0])] * count, 30)
        robot.wait(1)
        return 100 * (int(robot.diagnostics()["frames_received"]) - before) / count


def run(source: Path | None, sizes: list[Size]) -> None:
    # Fast DDS looks for a profile only once in a process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        shares = {
            "No profile for the camera": pool.submit(delivered, source, profile=False).result()
        }
    with tempfile.TemporaryDirectory() as cache:
        starts = {name: seconds_to_masks(source, cache) for name in ("Empty cache", "Warm cache")}
    print_table("Seconds", starts)
    print_table("Running", {size: steady_state(source, size) for size in sizes})
    shares["The shipped profile"] = delivered(source, profile=True)
    print_table("Best-effort 2048x1024 frames at 30 Hz", {"% that reach the node": shares})
