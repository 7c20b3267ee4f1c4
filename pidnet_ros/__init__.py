"""Semantic segmentation for ROS 2 with PIDNet."""

from typing import TYPE_CHECKING, Any

from pidnet_ros.errors import BackendError, InputError, ModelError, PidnetError

if TYPE_CHECKING:
    from pidnet_ros.inference.result import Result
    from pidnet_ros.inference.segmenter import Segmenter

__version__ = "0.1.0"
__all__ = ["BackendError", "InputError", "ModelError", "PidnetError", "Result", "Segmenter"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `pidnet --help` and the launch file need none of the heavy libraries.
    if name in ("Result", "Segmenter"):
        from pidnet_ros.inference import segmenter

        return getattr(segmenter, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
