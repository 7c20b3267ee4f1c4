"""Everything that a model file says about itself, besides its tensors."""

import json
import math
from dataclasses import asdict, dataclass
from typing import Literal, get_args

from pidnet_ros.errors import ModelError
from pidnet_ros.model.architecture import Architecture
from pidnet_ros.model.labels import LabelSet
from pidnet_ros.types import MAX_SIDE, Size

FORMAT_VERSION = 1
MAX_MIOU_COST, MAX_CLASS_COST = 0.5, 2.0

# unsigned: all 256 levels for a ReLU's output, as OpenVINO has them.
# symmetric: half of those levels, as TensorRT needs.
# narrow: as unsigned, with 7-bit weights. Wider ones overflow on a CPU that has no VNNI.
Int8Scheme = Literal["unsigned", "symmetric", "narrow"]


@dataclass(frozen=True)
class Int8Cost:
    """Against fp32, on frames kept out of calibration."""

    miou: float  # points of 100 lost
    worst_class: float
    agreement: float  # the share of pixels that keep their label

    @property
    def share_of_limits(self) -> float:
        """Above 1, `auto` does not take INT8."""
        return max(self.miou / MAX_MIOU_COST, self.worst_class / MAX_CLASS_COST)


@dataclass(frozen=True)
class Int8Calibration:
    # The range of each convolution's input, by layer name. A layer that is absent stays in float.
    ranges: dict[str, tuple[float, float]]
    unsigned: Int8Cost
    symmetric: Int8Cost
    against_truth: bool  # else the costs are estimated from fp32's own probabilities
    narrow: Int8Cost | None = None

    def cost(self, scheme: Int8Scheme) -> Int8Cost | None:
        return getattr(self, scheme)

    def __post_init__(self) -> None:
        for name, (low, high) in self.ranges.items():
            if not -math.inf < low <= 0 < high < math.inf:
                raise ModelError(f"the INT8 range of {name} is {low} to {high}")


@dataclass(frozen=True)
class ModelInfo:
    architecture: Architecture
    labels: LabelSet
    native_size: Size
    # The network's input is (RGB / 255 - mean) / deviation.
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    deviation: tuple[float, ...] = (0.229, 0.224, 0.225)
    boundary_threshold: float = 0.8
    # Pixels left around the picture in the network's input. Decoding puts the outermost output
    # cells on the picture's edges, so a network whose cells lie 4 pixels in wants 4.
    input_margin: int = 0
    int8: Int8Calibration | None = None

    def __post_init__(self) -> None:
        if len(self.native_size) != 2 or not all(
            isinstance(side, int) and 1 <= side <= MAX_SIDE for side in self.native_size
        ):
            raise ModelError(f"{self.native_size} is not a width and height of 1 to {MAX_SIDE}")
        if len(self.mean) != 3 or not all(map(math.isfinite, self.mean)):
            raise ModelError(f"the mean must be three numbers, not {self.mean}")
        if len(self.deviation) != 3 or not all(0 < value < math.inf for value in self.deviation):
            raise ModelError(f"the deviation must be three positive numbers, not {self.deviation}")
        if not 0 < self.boundary_threshold < 1:
            raise ModelError(f"the boundary threshold {self.boundary_threshold} is not in (0, 1)")
        if not isinstance(self.input_margin, int) or not 0 <= self.input_margin <= 8:
            raise ModelError(f"the input margin must be 0 to 8, not {self.input_margin!r}")

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> "ModelInfo":
        try:
            fields = json.loads(text)
            version = fields.pop("format_version")
            if version != FORMAT_VERSION:
                raise ModelError(
                    f"it has format version {version!r} and this release reads {FORMAT_VERSION}; "
                    "upgrade pidnet_ros"
                )
            labels = fields.pop("labels")
            if int8 := fields.pop("int8", None):
                ranges = {name: (low, high) for name, (low, high) in int8.pop("ranges").items()}
                costs = {
                    name: Int8Cost(**int8[name]) for name in get_args(Int8Scheme) if int8.get(name)
                }
                fields["int8"] = Int8Calibration(ranges, **int8 | costs)
            return cls(
                architecture=Architecture(**fields.pop("architecture")),
                labels=LabelSet(tuple(labels["names"]), tuple(map(tuple, labels["colors"]))),
                native_size=tuple(fields.pop("native_size")),
                mean=tuple(fields.pop("mean")),
                deviation=tuple(fields.pop("deviation")),
                **fields,
            )
        except ModelError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"its metadata is damaged ({error!r})") from error
