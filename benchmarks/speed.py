"""Time every interface beside its peer, and print the tables of docs/performance.md."""

import argparse
from pathlib import Path

import driving
import load
import offline
import projection
import segmenter
import topics
from timing import SIZES

from pidnet_ros.cli.options import size

PARTS = {
    "segmenter": segmenter.run,
    "larger": segmenter.run_larger,
    "offline": offline.run,
    "load": load.run,
    "topics": topics.run,
    "projection": projection.run,
    "driving": lambda source, _: driving.run(source),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, help="a folder of images (default: rendered ones)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sizes", type=size, nargs="+", default=SIZES, metavar="WxH")
    options = parser.parse_args()
    for name, run in PARTS.items():
        if name in options.only:
            run(options.frames, options.sizes)


if __name__ == "__main__":
    main()
