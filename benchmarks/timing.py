"""What the benchmarks share: frames, interleaved timing and tables."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2

from pidnet_ros.data.folders import list_files
from pidnet_ros.data.images import IMAGE_SUFFIXES, natural_order, read_image
from pidnet_ros.inference.hardware import cpu_name
from pidnet_ros.synthetic.street import render_street
from pidnet_ros.types import Pixels, Size

# The tests know how to write bags and to drive the node.
sys.path.append(str(Path(__file__).parents[1] / "test"))

VGA = (640, 480)
SIZES = [VGA, (1280, 720), (2048, 1024)]


def list_images(folder: Path) -> list[Path]:
    return sorted(list_files(folder, IMAGE_SUFFIXES).files, key=natural_order)


def frames(folder: Path | None, size: Size, count: int = 6) -> list[Pixels]:
    """Real frames from a folder, or else rendered ones."""
    if folder is None:
        return [render_street(size, 20 * index)[0] for index in range(count)]
    paths = list_images(folder)
    chosen = paths[:: max(1, len(paths) // count)][:count]
    return [cv2.resize(read_image(path), size, interpolation=cv2.INTER_CUBIC) for path in chosen]


def median_milliseconds(
    jobs: dict[str, Callable[[Any], object]], inputs: Sequence[Any], rounds: int
) -> dict[str, float]:
    """The jobs take turns, so that a noisy machine treats them alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(0.1)  # the threads of the job before spin for a while
            job(inputs[-1])
            for item in inputs:
                start = time.perf_counter()
                job(item)
                times[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def peak_megabytes(*arguments: object) -> float:
    """Of `python -m ...`. A child inherits its parent's peak, hence the middle process."""
    code = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, capture_output=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", code, sys.executable, "-m", *map(str, arguments)]
    return int(subprocess.check_output(command)) / 1024


def print_table(title: str, columns: Mapping[Any, dict[str, float]], digits: int = 1) -> None:
    """A column is named by a text or a size. A row in bold is a ratio, and gets two digits."""
    names = (name if isinstance(name, str) else "{}x{}".format(*name) for name in columns)
    print(f"\n{title}, on {os.cpu_count()} cores of {cpu_name()}\n")
    print(f"| | {' | '.join(names)} |\n|---|{'---:|' * len(columns)}")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        places = 2 if row.startswith("**") else digits
        cells = (
            f"{column[row]:.{places}f}" if row in column else "" for column in columns.values()
        )
        print(f"| {row} | {' | '.join(cells)} |", flush=True)
