"""Time every interface beside its peer, and print the tables of docs/performance.md."""

import argparse
from pathlib import Path

import load
import offline
import segmenter
import topics

# `load` comes before `topics`, because Fast DDS keeps a profile for as long as the process lives.
PARTS = {
    "segmenter": segmenter.run,
    "larger": segmenter.run_larger,
    "offline": offline.run,
    "load": load.run,
    "topics": topics.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, help="a folder of images (default: rendered ones)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    for name, run in PARTS.items():
        if name in options.only:
            run(options.frames)


if __name__ == "__main__":
    main()
