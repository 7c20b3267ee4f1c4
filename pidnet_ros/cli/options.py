"""Options that mean the same in every command."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from pidnet_ros.choices import BACKENDS, PRECISIONS
from pidnet_ros.errors import InputError

if TYPE_CHECKING:
    from pidnet_ros.inference.segmenter import Segmenter


def path(text: str) -> Path:
    return Path(text).expanduser()


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]+)\s*[xX\u00d7]\s*([0-9]+)\s*", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 640x480")
    return int(match[1]), int(match[2])


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=path, help="a model file (default: the packaged model)")


def add_segmenter_options(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser)
    parser.add_argument("--backend", choices=BACKENDS, default="auto")
    parser.add_argument("--precision", choices=PRECISIONS, default="auto")
    parser.add_argument(
        "--input-size",
        type=size,
        metavar="WxH",
        help="the network's input (default: the image's shape at the model's native pixel count)",
    )


def add_classes_option(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--classes", type=path, metavar="FILE", help=f"a class file {purpose}")


def open_segmenter(options: argparse.Namespace) -> "Segmenter":
    from pidnet_ros.inference.segmenter import Segmenter

    return Segmenter(options.model, options.backend, options.precision, options.input_size)


def check_new_file(output: Path) -> None:
    if output.exists():
        raise InputError(f"{output} exists already; choose another name, or remove it first")
