"""Time `pidnet bag`, `segment` and `eval` beside the bare Segmenter, and watch a bag's memory."""

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from timing import frames, peak_megabytes, print_table

from pidnet_ros import Segmenter
from pidnet_ros.cli.__main__ import main as pidnet
from pidnet_ros.data.images import write_image
from pidnet_ros.types import Pixels

from bag_samples import SECOND, write_bag

SIZES = [(640, 480), (1280, 720)]
SHORT, LONG, ROUNDS = 20, 200, 3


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
        for n in range(count):
            write_image(folder / f"{count}/images/{n}.jpg", images[n % len(images)])
            write_image(folder / f"{count}/masks/{n}.png", masks[n % len(images)])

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
        "The bare `Segmenter`": bare,
        "`pidnet bag`, raw": command("bag", "{folder}/None_{count}", "-o", "{folder}/report"),
        "`pidnet bag`, JPEG": command("bag", "{folder}/jpg_{count}", "-o", "{folder}/report"),
        "`pidnet segment`, JPEG": command(
            "segment", "{folder}/{count}/images", "-o", "{folder}/out"
        ),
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, help="a folder of images (default: rendered ones)")
    source, columns = parser.parse_args().frames, {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            columns["{}x{}".format(*size)] = frame_rates(
                jobs_for(frames(source, size), Path(folder))
            )
    print_table("Frames a second", columns)

    memory = {}
    for count in (LONG, 10 * LONG):
        with tempfile.TemporaryDirectory() as folder:
            bag = bag_of(Path(folder, "bag"), frames(source, SIZES[0]), count, None)
            memory[f"{count} frames"] = peak_megabytes("pidnet_ros.cli", "bag", bag, "-o", folder)
    print_table("Peak memory of `pidnet bag`", {"MB": memory})


if __name__ == "__main__":
    main()
