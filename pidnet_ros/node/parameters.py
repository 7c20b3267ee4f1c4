"""The node's parameters. This imports no ROS, so the launch file and the tests can read it."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from pidnet_ros.choices import BACKENDS, PRECISIONS, TENSORRT_BUILDERS
from pidnet_ros.errors import InputError
from pidnet_ros.settings import suggestion

if TYPE_CHECKING:
    from pidnet_ros.inference.segmenter import Segmenter


def _parameter(default: Any, description: str, **rules: Any) -> Any:
    """Rules: `choices`, `limits`, and `live` if it may change while the node is configured."""
    return field(default=default, metadata={"description": description, **rules})


@dataclass(frozen=True)
class Parameters:
    model: str = _parameter("", "Path of a model file. Empty is the default model")
    backend: str = _parameter("auto", "What runs the network", choices=BACKENDS)
    precision: str = _parameter("auto", "The network's arithmetic", choices=PRECISIONS)
    tensorrt_builder: str = _parameter(
        "onnx", "How TensorRT engines are built", choices=TENSORRT_BUILDERS
    )
    input_width: int = _parameter(
        0, "Width of the network's input. 0 follows the camera's shape", limits=(0, 16384)
    )
    input_height: int = _parameter(
        0, "Height of the network's input. 0 follows the camera's shape", limits=(0, 16384)
    )
    image_transport: str = _parameter(
        "raw", "Subscribe to `image` or to `image/compressed`", choices=("raw", "compressed")
    )
    boundary_threshold: float = _parameter(
        0.0,
        "Probability above which a pixel is a boundary. 0 is the model's own",
        limits=(0, 0.999999),
        live=True,
    )
    overlay_alpha: float = _parameter(
        0.5, "Opacity of the class colours in the overlay", limits=(0, 1), live=True
    )
    cache_dir: str = _parameter("", "Folder of compiled engines. Empty is the user's cache folder")
    autostart: bool = _parameter(True, "Configure and activate at start")

    def __post_init__(self) -> None:
        for parameter in fields(self):
            name, value, rules = parameter.name, getattr(self, parameter.name), parameter.metadata
            kind = type(parameter.default)
            if type(value) is not kind and (kind, type(value)) != (float, int):
                wanted = {
                    str: "text",
                    int: "a whole number",
                    float: "a number",
                    bool: "true or false",
                }
                raise InputError(f"{name} must be {wanted[kind]}, not {value!r}")
            if "choices" in rules and value not in rules["choices"]:
                raise InputError(
                    f"{name} cannot be {value!r}; {suggestion(value, rules['choices'])}"
                )
            if "limits" in rules and not rules["limits"][0] <= value <= rules["limits"][1]:
                raise InputError(
                    "{} must be from {} to {}, not {}".format(name, *rules["limits"], value)
                )

    @property
    def input_size(self) -> tuple[int, int] | None:
        if bool(self.input_width) != bool(self.input_height):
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
