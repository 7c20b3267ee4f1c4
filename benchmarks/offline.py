"""`pidnet bag`, `segment` and `eval` beside the bare Segmenter, a bag's memory, and `--help`."""

import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from timing import VGA, frames, median_milliseconds, peak_megabytes, print_table

from pidnet_ros import Segmenter
from pidnet_ros.cli.__main__ import main as pidnet
from pidnet_ros.data.images import write_image
from pidnet_ros.types import Pixels, Size, size_of

from bag_samples import SECOND, encoded, video_message, write_bag, write_serialised

SHORT, LONG, ROUNDS = 10, 130, 3
BARE = "The bare `Segmenter`"


def bag_of(path: Path, images: list[Pixels], count: int, codec: str | None) -> Path:
    messages = (("/camera", n * SECOND, images[n % len(images)]) for n in range(count))
    return write_bag(path, messages, codec=codec)


def jobs_for(images: list[Pixels], folder: Path) -> dict[str, Callable[[int], object]]:
    """Each takes a number of frames."""
    segmenter = Segmenter()
    masks = [segmenter(image).labels for image in images]
    for count in (SHORT, LONG):
        for codec in (None, "jpg"):
            bag_of(folder / f"{codec}_{count}", images, count, codec)
        codec, size = cv2.VideoWriter.fourcc(*"mp4v"), size_of(images[0])
        video = cv2.VideoWriter(str(folder / f"{count}.mp4"), codec, 30, size)
        # A slow pan, since a new scene in every frame would be no real video's load.
        pan = [np.roll(images[n // 30 % len(images)], 2 * n, axis=1) for n in range(count)]
        packets = encoded(pan, key_every=30, crf=23)
        write_serialised(folder / f"h264_{count}", (video_message(p, n) for n, p in packets))
        for n in range(count):
            video.write(cv2.cvtColor(pan[n], cv2.COLOR_RGB2BGR))
            write_image(folder / f"{count}/images/{n}.jpg", images[n % len(images)])
            write_image(folder / f"{count}/masks/{n}.png", masks[n % len(images)])
        video.release()

    def bare(count: int) -> None:
        for n in range(count):
            result = segmenter(images[n % len(images)])
            _ = result.labels, result.boundary

    def command(*words: str) -> Callable[[int], None]:
        def run(count: int) -> None:
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                assert pidnet([word.format(folder=folder, count=count) for word in words]) == 0

        return run

    return {
        BARE: bare,
        "`pidnet bag`, raw": command("bag", "{folder}/None_{count}", "-o", "{folder}/report"),
        "`pidnet bag`, JPEG": command("bag", "{folder}/jpg_{count}", "-o", "{folder}/report"),
        "`pidnet bag`, H.264": command("bag", "{folder}/h264_{count}", "-o", "{folder}/report"),
        "`pidnet segment`, JPEG": command(
            "segment", "{folder}/{count}/images", "-o", "{folder}/out"
        ),
        "`pidnet segment`, video": command("segment", "{folder}/{count}.mp4", "-o", "{folder}/out"),
        "`pidnet eval`, JPEG": command("eval", "{folder}/{count}"),
    }


def frame_rates(jobs: dict[str, Callable[[int], object]]) -> dict[str, float]:
    """From the difference between a long and a short run, which leaves out starting up."""
    rates: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            seconds = []
            for count in (SHORT, LONG):
                start = time.perf_counter()
                job(count)
                seconds.append(time.perf_counter() - start)
            rates[name].append((LONG - SHORT) / (seconds[1] - seconds[0]))
    return {name: statistics.median(values) for name, values in rates.items()}


def run(source: Path | None, sizes: list[Size]) -> None:
    columns = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            rates = frame_rates(jobs_for(frames(source, size), Path(folder)))
        bare = rates.pop(BARE)
        shares = {f"{name}, % of that": 100 * rate / bare for name, rate in rates.items()}
        columns[size] = {f"{BARE}, frames a second": bare} | shares
    print_table("Commands", columns, digits=0)

    memory = {}
    for count in (LONG, 10 * LONG):
        with tempfile.TemporaryDirectory() as folder:
            bag = bag_of(Path(folder, "bag"), frames(source, VGA), count, None)
            memory[f"{count} frames"] = peak_megabytes("pidnet_ros.cli", "bag", bag, "-o", folder)
    print_table("Peak memory of `pidnet bag`", {"MB": memory})

    command = [Path(sys.executable).with_name("pidnet"), "--help"]
    help_job = {"`pidnet --help`": lambda _: subprocess.check_output(command)}
    print_table("Starting a command", {"ms": median_milliseconds(help_job, [None], 5)}, digits=0)
