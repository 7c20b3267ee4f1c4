"""Time the node over DDS on loopback: starting, latency, overload, and delivery of large frames."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import rclpy
from sensor_msgs.msg import Image
from timing import frames, median_milliseconds, print_table

from pidnet_ros import Segmenter
from pidnet_ros.node.environment import isolate_on_loopback, large_frame_environment
from pidnet_ros.resources import config_folder
from pidnet_ros.types import Pixels

from ros_harness import BEST_EFFORT, Robot, frame


@contextmanager
def robot_with(profile: bool) -> Iterator[Robot]:
    """With or without the shipped Fast DDS profile, in this process and in the node's."""
    isolate_on_loopback(domain_id=50 + os.getpid() % 10)
    if profile:
        os.environ.update(large_frame_environment({}, config_folder()))
    rclpy.init()
    with tempfile.TemporaryDirectory() as folder, closing(Robot(Path(folder))) as robot:
        yield robot
    rclpy.shutdown()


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


def steady_state(source: Path | None, size: tuple[int, int]) -> dict[str, float]:
    images, segmenter = frames(source, size), Segmenter()
    alone = median_milliseconds({"": lambda image: segmenter(image).labels}, images, 3)[""]
    with robot_with(profile=True) as robot:
        robot.start()
        camera = robot.camera()
        usual, answered = latencies(robot, camera, images, 30)
        overloaded, _ = latencies(robot, camera, images, 2000 / alone)
    return {
        "The bare `Segmenter`, ms": alone,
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, help="a folder of images (default: rendered ones)")
    source = parser.parse_args().frames
    # First, because Fast DDS keeps a profile for as long as the process lives.
    shares = {"No profile": delivered(source, profile=False)}
    with tempfile.TemporaryDirectory() as cache:
        starts = {name: seconds_to_masks(source, cache) for name in ("Empty cache", "Warm cache")}
    print_table("Seconds", starts)
    sizes = [(640, 480), (1280, 720)]
    print_table("Running", {"{}x{}".format(*size): steady_state(source, size) for size in sizes})
    shares["The shipped profile"] = delivered(source, profile=True)
    print_table("Best-effort 2048x1024 frames at 30 Hz", {"% that reach the node": shares})


if __name__ == "__main__":
    main()
