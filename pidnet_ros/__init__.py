"""Semantic segmentation for ROS 2 with PIDNet."""

import importlib
from typing import TYPE_CHECKING, Any

from pidnet_ros.errors import BackendError, InputError, ModelError, PidnetError

if TYPE_CHECKING:
    from pidnet_ros.data.drawing import colorize as colorize
    from pidnet_ros.data.drawing import overlay as overlay
    from pidnet_ros.inference.outputs import Outputs as Outputs
    from pidnet_ros.inference.parameter_files import read_parameter_file as read_parameter_file
    from pidnet_ros.inference.result import Result as Result
    from pidnet_ros.inference.segmenter import Segmenter as Segmenter
    from pidnet_ros.inference.stream import Stream as Stream

__version__ = "0.3.0"

# Lazy, so that `pidnet --help` and the launch file need none of the heavy libraries.
_MODULES = {
    "Outputs": "inference.outputs",
    "Result": "inference.result",
    "Segmenter": "inference.segmenter",
    "Stream": "inference.stream",
    "colorize": "data.drawing",
    "overlay": "data.drawing",
    "read_parameter_file": "inference.parameter_files",
}
__all__ = ["BackendError", "InputError", "ModelError", "PidnetError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
