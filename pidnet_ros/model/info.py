"""Everything that a model file says about itself, besides its tensors."""

import json
import math
import re
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from pidnet_ros.errors import InputError, ModelError, one_line
from pidnet_ros.model.architecture import Architecture
from pidnet_ros.model.labels import LabelSet
from pidnet_ros.settings import check_settings
from pidnet_ros.types import MAX_SIDE

# Readers pass over keys that they do not know. Raise this for one that changes a model's results.
FORMAT_VERSION = 2
CAMVID_LICENCE = "CC-BY-NC-4.0"
CITYSCAPES_LICENCE = "LicenseRef-Cityscapes-non-commercial"
MAX_MIOU_COST, MAX_CLASS_COST = 0.5, 2.0

# unsigned: all 256 levels for a ReLU's output, as OpenVINO has them.
# symmetric: half of those levels, as TensorRT needs.
# narrow: as unsigned, with 7-bit weights. Wider ones overflow on a CPU that has no VNNI.
Int8Scheme = Literal["unsigned", "symmetric", "narrow"]

_Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
_Mean = Annotated[float, Meta(ge=-1000, le=1000)]
_Deviation = Annotated[float, Meta(gt=0, le=1000)]
_VERSION_1_KEYS = """architecture labels native_size mean deviation boundary_threshold input_margin
    int8 variant width pyramid_width head_width auxiliary_head boundary_head heads_before_relu
    inner_widths""".split()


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
class FamiliarityStatistics:
    """Where the pyramid's features lay on the training frames."""

    mean: tuple[float, ...]  # one for each feature
    axes: tuple[tuple[float, ...], ...]  # each as long as `mean`
    limit: float  # the distance at which familiarity is 0.5

    def __post_init__(self) -> None:
        rows = (self.mean, *self.axes)
        if len(self.axes) > 64 or any(len(row) != len(self.mean) for row in rows):
            raise ModelError("familiarity needs at most 64 axes, each as long as its mean")
        if not 0 < self.limit < math.inf or not all(math.isfinite(x) for row in rows for x in row):
            raise ModelError("familiarity needs finite numbers, and a limit above 0")


@dataclass(frozen=True)
class ModelInfo:
    architecture: Architecture
    labels: LabelSet
    native_size: tuple[_Side, _Side]
    # The network's input is (RGB / 255 - mean) / deviation.
    mean: tuple[_Mean, _Mean, _Mean] = (0.485, 0.456, 0.406)
    deviation: tuple[_Deviation, _Deviation, _Deviation] = (0.229, 0.224, 0.225)
    boundary_threshold: Annotated[float, Meta(gt=0, lt=1)] = 0.8
    # Pixels left around the picture in the network's input. Decoding puts the outermost output
    # cells on the picture's edges, so a network whose cells lie 4 pixels in wants 4.
    input_margin: Annotated[int, Meta(ge=0, le=8)] = 0
    int8: Int8Calibration | None = None
    familiarity: FamiliarityStatistics | None = None
    licence: str | None = None  # of the weights, as an SPDX expression. None is not stated
    trained_on: tuple[str, ...] = ()  # a short fingerprint of each picture

    def __post_init__(self) -> None:
        try:
            check_settings(self)
        except InputError as error:
            raise ModelError(str(error)) from error
        if self.familiarity and len(self.familiarity.mean) != self.architecture.fusion_width:
            raise ModelError("its familiarity statistics are for a network of another width")

    @property
    def non_commercial(self) -> bool:
        """Whether the licence says so. False is no permission: it may be unstated."""
        return bool(re.search(r"\bNC\b|non.?commercial", self.licence or "", re.IGNORECASE))

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    def identity(self) -> str:
        """What decides the model's results, as text that is the same in every release."""
        described = _without_later_defaults(self)
        described["architecture"] = _without_later_defaults(self.architecture)
        described.pop("licence", None)
        described.pop("trained_on", None)
        return json.dumps({"format_version": 1, **described})

    @classmethod
    def from_json(cls, text: str) -> "ModelInfo":
        try:
            stored = json.loads(text)
            version = msgspec.convert(stored, _Versioned).format_version
            if version <= FORMAT_VERSION:
                return msgspec.convert(stored, cls)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise ModelError(f"its metadata is damaged ({one_line(error)})") from error
        raise ModelError(
            f"it has format version {version} and this release reads up to {FORMAT_VERSION}; "
            "upgrade pidnet_ros"
        )


@dataclass(frozen=True)
class _Versioned:
    format_version: Annotated[int, Meta(ge=1)]


def _without_later_defaults(described: Any) -> dict[str, Any]:
    values = asdict(described)
    for field in fields(described):
        default = field.default_factory() if callable(field.default_factory) else field.default
        if field.name not in _VERSION_1_KEYS and values[field.name] == default:
            del values[field.name]
    return values
