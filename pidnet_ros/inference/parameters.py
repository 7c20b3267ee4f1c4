"""The node's parameters. This imports no ROS, so the launch file and the commands can read it."""

import re
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from pidnet_ros.choices import BACKENDS, PRECISIONS, TENSORRT_BUILDERS
from pidnet_ros.errors import InputError
from pidnet_ros.settings import check_settings, described

if TYPE_CHECKING:
    from pidnet_ros.inference.segmenter import Segmenter

MAX_CAMERAS = 8


@dataclass(frozen=True)
class Parameters:
    model: str = described("", "`default`, `fast` or a model file. Empty is `default`", "reload")
    backend: Literal[BACKENDS] = described(  # type: ignore[valid-type]
        "auto", "What runs the network", "reload"
    )
    precision: Literal[PRECISIONS] = described(  # type: ignore[valid-type]
        "auto", "The network's arithmetic", "reload"
    )
    tensorrt_builder: Literal[TENSORRT_BUILDERS] = described(  # type: ignore[valid-type]
        "onnx", "How TensorRT engines are built", "reload"
    )
    input_width: Annotated[int, Meta(ge=0, le=16384)] = described(
        0, "Width of the network's input. 0 follows the camera's shape", "reload"
    )
    input_height: Annotated[int, Meta(ge=0, le=16384)] = described(
        0, "Height of the network's input. 0 follows the camera's shape", "reload"
    )
    cache_dir: str = described(
        "", "Folder of compiled engines. Empty is the user's cache folder", "reload"
    )
    image_transport: Literal["raw", "compressed"] = described(
        "raw", "Subscribe to `image` or to `image/compressed`", "inactive"
    )
    cameras: tuple[str, ...] = described(
        ("",),
        "Names of cameras that share the model. Each has `NAME/image` and `~/NAME/labels`",
        "unconfigured",
    )
    encoding: str = described(
        "", "The meaning, such as bgr8, of frames whose own encoding, such as 8UC3, does not say"
    )
    bit_depth: Annotated[int, Meta(ge=0, le=16)] = described(
        0, "How many bits 16-bit frames use, from 8 to 16. 0 is the most seen so far"
    )
    boundary_threshold: Annotated[float, Meta(ge=0, le=0.9999)] = described(
        0.0, "Probability above which a pixel is a boundary. 0 is the model's own"
    )
    overlay_alpha: Annotated[float, Meta(ge=0, le=1)] = described(
        0.5, "Opacity of the class colours in the overlay"
    )
    min_confidence: Annotated[float, Meta(ge=0, le=1)] = described(
        0.0, "Confidence below which a pixel is 255, unknown. 0 is off"
    )
    body_mask: str = described(
        "", "Path of an image that is white on the robot's own body. Empty is off"
    )
    detect_blank: bool = described(True, "Count a black, white or flat frame as blind")
    detect_frozen: bool = described(
        True, "Count a frame that has repeated for 1 s as blind, unless time is simulated"
    )
    max_rate: Annotated[float, Meta(ge=0, le=1000)] = described(
        0.0, "Most masks a second for each camera. 0 is off"
    )
    max_age: Annotated[float, Meta(ge=0, le=3600)] = described(
        0.0, "Seconds after its stamp at which a frame is dropped. 0 is off"
    )
    autostart: bool = described(True, "Configure and activate at start", "unconfigured")

    def __post_init__(self) -> None:
        check_settings(self)
        object.__setattr__(self, "cameras", tuple(self.cameras))  # ROS gives a list
        if 0 < self.bit_depth < 8:
            raise InputError(f"bit_depth must be from 8 to 16, or 0, not {self.bit_depth}")
        names = self.camera_names
        valid = all(re.fullmatch(r"([A-Za-z]\w*)?", name, re.ASCII) for name in names)
        if not valid or len(set(names)) != len(names) or len(names) > MAX_CAMERAS:
            raise InputError(
                f"cameras must be at most {MAX_CAMERAS} different names of letters, digits and _, "
                f"not {names}"
            )

    @property
    def camera_names(self) -> list[str]:
        """The usual single camera has the empty name."""
        return [name for name in self.cameras if name != ""] or [""]

    @property
    def has_unknown(self) -> bool:
        return bool(self.min_confidence or self.body_mask)

    @property
    def has_half_a_size(self) -> bool:
        return bool(self.input_width) != bool(self.input_height)

    @property
    def input_size(self) -> tuple[int, int] | None:
        if self.has_half_a_size:
            raise InputError("set both input_width and input_height, or leave both at 0")
        return (self.input_width, self.input_height) if self.input_width else None

    def open_segmenter(self) -> "Segmenter":
        from pidnet_ros.inference.segmenter import Segmenter

        return Segmenter(
            self.model or None,
            self.backend,
            self.precision,
            self.input_size,
            boundary_threshold=self.boundary_threshold or None,
            cache_dir=self.cache_dir or None,
            tensorrt_builder=self.tensorrt_builder,
        )


PARAMETER_RULES = {parameter.name: parameter.metadata for parameter in fields(Parameters)}
