"""What a few labels give: `teach` beside `finetune`, scored on each task's test images.

Each task is a folder that holds the data sets `strokes8`, `masks8`, `all` and `test`. The pictures
of `all` are the unlabelled pool. A run that is in the output folder already is not repeated.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import print_table

# The recipe with its overrides, and the labels that it learns from.
ROWS = {
    "teach-strokes": (["teach"], "strokes8"),
    "teach-masks": (["teach"], "masks8"),
    "teach-strokes-resnet18": (["teach", "start=resnet18"], "strokes8"),
    "teach-masks-resnet18": (["teach", "start=resnet18"], "masks8"),
    "finetune-strokes": (["finetune"], "strokes8"),
    "finetune-masks": (["finetune"], "masks8"),
    "finetune-all": (["finetune"], "all"),
}


def measure(task: Path, row: str, output: Path, cached: bool) -> tuple[float, float]:
    """The test mIoU, and the minutes that training took."""
    recipe, labels = ROWS[row]
    run, timing, scores = (output / f"{task.name}-{row}{end}" for end in ("", ".txt", ".json"))
    if not timing.exists():
        pool = ["--unlabelled", task / "all/images"] if recipe[0] == "teach" else []
        with tempfile.TemporaryDirectory() as cache:
            hub = os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
            environment = None if cached else os.environ | {"XDG_CACHE_HOME": cache, "HF_HOME": hub}
            command = ["pidnet_training", *recipe, "--data", task / labels, *pool, "-o", run]
            start = time.perf_counter()
            subprocess.run([sys.executable, "-m", *command], env=environment, check=True)
            timing.write_text(str((time.perf_counter() - start) / 60))
    command = ["eval", task / "test", "--model", run / "model.safetensors", "--json", scores]
    subprocess.run([sys.executable, "-m", "pidnet_ros.cli", *command], check=True)
    return 100 * json.loads(scores.read_text())["miou"], float(timing.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--cached", action="store_true", help="reuse the teacher's features")
    options = parser.parse_args()
    results = {
        task.name: {row: measure(task, row, options.output, options.cached) for row in options.rows}
        for task in options.tasks
    }
    for place, title in enumerate(["Test mIoU", "Minutes to train"]):
        columns = {
            task: {row: figures[place] for row, figures in rows.items()}
            for task, rows in results.items()
        }
        print_table(title, columns)


if __name__ == "__main__":
    main()
