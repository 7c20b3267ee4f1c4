"""Options that mean the same in every command."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pidnet_ros.choices import BACKENDS, PRECISIONS, TENSORRT_BUILDERS
from pidnet_ros.errors import InputError
from pidnet_ros.inference.parameter_files import read_parameter_file
from pidnet_ros.inference.parameters import Parameters

if TYPE_CHECKING:
    from pidnet_ros.inference.stream import Stream


def path(text: str) -> Path:
    return Path(text).expanduser()


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]+)\s*[xX\u00d7]\s*([0-9]+)\s*", text)
    if not match or not int(match[1]) * int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 640x480")
    return int(match[1]), int(match[2])


def add_model_option(parser: argparse.ArgumentParser, action: str = "store") -> None:
    parser.add_argument(
        "--model", action=action, help="a model file, or a packaged model: default or fast"
    )


def add_segmenter_options(parser: argparse.ArgumentParser, comparing: bool = False) -> None:
    """With `comparing`, --model and --precision may be repeated, and give lists."""
    action = "append" if comparing else "store"
    add_model_option(parser, action)
    parser.add_argument("--backend", choices=BACKENDS, help="default: auto")
    parser.add_argument("--precision", choices=PRECISIONS, action=action, help="default: auto")
    parser.add_argument("--tensorrt-builder", choices=TENSORRT_BUILDERS, help="default: onnx")
    parser.add_argument("--cache-dir", type=path, metavar="DIR", help="for compiled engines")
    parser.add_argument(
        "--input-size",
        type=size,
        metavar="WxH",
        help="the network's input (default: the image's shape at the model's native pixel count)",
    )


def add_params_file_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--params-file", type=path, metavar="FILE", help="the node's own; options go over it"
    )
    parser.add_argument("--node-name", help="such as /front/pidnet, if the file serves several")


def add_stream_options(parser: argparse.ArgumentParser) -> None:
    add_params_file_options(parser)
    parser.add_argument(
        "--camera", default="", help="one of the file's `cameras`, for its body mask"
    )


def add_encoding_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", help="such as bgr8, for frames tagged 8UC3 and the like")
    add_bit_depth_option(parser)


def add_bit_depth_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bit-depth",
        type=int,
        choices=range(8, 17),
        metavar="BITS",
        help="how many bits 16-bit frames use (default: found from their values)",
    )


def add_json_option(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--json", type=path, metavar="FILE", help=f"also write the {what} here")


def add_classes_option(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--classes", type=path, metavar="FILE", help=f"a class file {purpose}")


def add_class_map_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--class-map",
        type=path,
        metavar="FILE",
        help="YAML lines `name: other name`, to join classes",
    )


def given_parameters(options: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as the node's parameters."""
    names = ("model", "backend", "precision", "tensorrt_builder", "cache_dir", "encoding")
    given: dict[str, Any] = {n: str(vars(options)[n]) for n in names if vars(options).get(n)}
    if vars(options).get("bit_depth"):
        given["bit_depth"] = options.bit_depth
    if vars(options).get("input_size"):
        given["input_width"], given["input_height"] = options.input_size
    return given


def parameters(options: argparse.Namespace) -> Parameters:
    """Those of --params-file, with the other options over them."""
    return replace(_file_parameters(options), **given_parameters(options))


def _file_parameters(options: argparse.Namespace) -> Parameters:
    if vars(options).get("params_file"):
        return read_parameter_file(options.params_file, options.node_name)
    if vars(options).get("node_name") or vars(options).get("camera"):
        raise InputError("--node-name and --camera choose from a --params-file; give one")
    return Parameters()


@contextmanager
def open_stream(options: argparse.Namespace) -> Iterator["Stream"]:
    from pidnet_ros.inference.stream import Stream

    chosen = parameters(options)
    with chosen.open_segmenter() as segmenter:
        yield Stream(segmenter, chosen, camera=options.camera)


def input_files(options: argparse.Namespace) -> list[Path]:
    """The files that the shared options name, which no output may replace."""
    from pidnet_ros.model.files import model_path

    in_file, models = _file_parameters(options), vars(options).get("model")
    if not isinstance(models, list):
        models = [models or in_file.model]
    others = [vars(options).get(name) for name in ("params_file", "classes", "class_map")]
    return [*map(model_path, models), *(Path(f) for f in (*others, in_file.body_mask) if f)]
