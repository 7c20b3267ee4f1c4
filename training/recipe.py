"""What a training run does, as typed settings read from YAML. docs/training.md explains each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from pidnet_ros.errors import InputError
from pidnet_ros.resources import config_folder
from pidnet_ros.settings import parse_settings, suggestion
from pidnet_ros.text_files import parse_yaml, read_text

Share = Annotated[float, Meta(ge=0, le=1)]
MostOf = Annotated[float, Meta(ge=0, le=0.9)]
Weight = Annotated[float, Meta(ge=0, le=1000)]
Strength = Annotated[float, Meta(ge=0, le=2)]
Scale = Annotated[float, Meta(ge=0.1, le=8)]
Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Side = Annotated[int, Meta(ge=32, le=4096)]
Area = Annotated[int, Meta(ge=32 * 32, le=4096 * 4096)]
Width = Annotated[int, Meta(ge=2, le=512)]
BatchSize = Annotated[int, Meta(ge=2, le=4096)]  # batch norm needs two values after global pooling


@dataclass(frozen=True)
class DataRecipe:
    train_splits: tuple[str, ...] = ("train",)
    validation_split: str | None = "val"
    holdout_share: Annotated[float, Meta(ge=0.01, le=0.5)] = 0.2
    rendered_share: MostOf = 0.0
    wall_share: MostOf = 0.0
    native_size: tuple[Side, Side] | None = None
    max_native_pixels: Area = 640 * 480
    licence: str | None = None


@dataclass(frozen=True)
class LossRecipe:
    """The defaults are the paper's."""

    auxiliary_weight: Weight = 0.4
    boundary_weight: Weight = 20.0
    boundary_aware_weight: Weight = 1.0
    lovasz_weight: Weight = 0.0
    distillation_weight: Weight = 0.0
    hint_weight: Weight = 1.0
    ohem_threshold: Share = 0.9
    ohem_min_kept: Annotated[int, Meta(ge=0, le=10**9)] = 131_072
    class_balance: Share = 0.0
    stride: Annotated[int, Meta(ge=1, le=8)] = 1
    centred_cells: bool = False


@dataclass(frozen=True)
class AugmentRecipe:
    scale: tuple[Scale, Scale] = (0.5, 2.1)
    flip: bool = True
    stretch: Share = 0.0
    rotation_degrees: Annotated[float, Meta(ge=0, le=180)] = 0.0
    rare_class_share: Share = 0.0
    paste_share: Share = 0.0
    mix_share: Share = 0.0
    exposure: Strength = 0.0
    saturation: Strength = 0.0
    tint: Share = 0.0
    degradation: Share = 0.0


@dataclass(frozen=True)
class OptimizerRecipe:
    name: Literal["sgd", "adamw", "muon"] = "sgd"
    rate: Annotated[float, Meta(ge=1e-8, le=10)] = 0.01
    pretrained_factor: Annotated[float, Meta(ge=0, le=10)] = 1.0
    weight_decay: Share = 5e-4
    warmup_share: Share = 0.0
    average_share: Share = 0.02


@dataclass(frozen=True)
class FinishRecipe:
    """The last epochs see whole frames, as the robot will: pooled context depends on the size."""

    epochs: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    batch_size: BatchSize = 4


@dataclass(frozen=True)
class TeacherRecipe:
    backbone: str = "facebook/dinov2-small"
    pixels: Area = 640 * 480
    frames: Annotated[int, Meta(ge=1, le=100_000)] = 200
    fitting_frames: Count = 32
    views: Annotated[int, Meta(ge=1, le=32)] = 2
    close_ups: Annotated[int, Meta(ge=0, le=100_000)] = 0
    head_width: Width = 32
    head_steps: Annotated[int, Meta(ge=20, le=1_000_000)] = 300
    mirrored_pass: bool = False
    min_probability: Share = 0.5
    own_share: Share = 0.3
    first_round_share: Annotated[float, Meta(ge=0.05, le=0.95)] = 0.4
    student_share: Share = 0.3


@dataclass(frozen=True)
class Recipe:
    variant: Literal["s", "m", "l"] | None = None
    start: str = "resnet18"
    prune: MostOf = 0.0
    widths: dict[str, Width] = field(default_factory=dict)
    depths: dict[str, Annotated[int, Meta(ge=1, le=8)]] = field(default_factory=dict)
    hints: str | None = None
    teacher: TeacherRecipe | None = None
    epochs: Count = 100
    epoch_images: Annotated[int, Meta(ge=2, le=10_000_000)] | None = None
    batch_size: BatchSize = 12
    crop: tuple[Side, Side] = (512, 512)
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0
    mixed_precision: bool = True
    validate_every: Count = 1
    data: DataRecipe = field(default_factory=DataRecipe)
    loss: LossRecipe = field(default_factory=LossRecipe)
    augment: AugmentRecipe = field(default_factory=AugmentRecipe)
    optimizer: OptimizerRecipe = field(default_factory=OptimizerRecipe)
    finish: FinishRecipe = field(default_factory=FinishRecipe)

    @property
    def has_hints(self) -> bool:
        return bool(self.hints or (self.teacher and self.loss.hint_weight))

    def __post_init__(self) -> None:
        if self.augment.scale[0] > self.augment.scale[1]:
            raise InputError("augment.scale must give the smaller scale first")
        if self.hints and self.teacher:
            raise InputError("a teacher gives the hints too; set teacher.backbone, not hints")
        if self.loss.distillation_weight and self.start.split(":")[0] in ("scratch", "resnet18"):
            raise InputError("loss.distillation_weight needs a trained model as the start")
        if "test" in (name.lower() for name in self.data.train_splits):
            raise InputError("data.train_splits must not include test, which is for reporting")
        if (self.data.validation_split or "").lower() == "test":
            raise InputError("data.validation_split must not be test, which is for reporting")
        if self.data.validation_split in self.data.train_splits:
            raise InputError(
                f"{self.data.validation_split} is in data.train_splits, so it cannot validate; "
                "set data.validation_split to another split or to null"
            )


@dataclass(frozen=True)
class Request:
    """A recipe, with what the user said of it. The rest may change between releases."""

    recipe: Recipe
    base: str  # the packaged recipe that it builds on, if any
    given: tuple[str, ...]  # the keys that the user's own files and overrides set


def named_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted((config_folder() / "recipes").glob("*.yaml"))}


def load_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    return load_request(name_or_path, overrides).recipe


def load_request(name_or_path: str, overrides: Sequence[str] = ()) -> Request:
    """Each override is `key=value`, with dots between the parts of a nested key."""
    files = _read(name_or_path, Path(), depth=0)
    packaged = [path for path in files if path in named_recipes().values()]
    changes: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"an override is key=value, such as epochs=20, not {override!r}")
        changes = _merged(changes, nested({key.strip(): parse_yaml(text, key) or ""}))
    try:
        recipe = parse_settings(Recipe, reduce(_merged, [*files.values(), changes]))
    except InputError as error:
        raise InputError(f"recipe {name_or_path}: {error}") from error
    own = [*(values for path, values in files.items() if path not in packaged), changes]
    given = {key for values in own for key in flattened(values)}
    return Request(recipe, packaged[-1].stem if packaged else "", tuple(sorted(given)))


def flattened(values: dict[str, Any]) -> dict[str, Any]:
    """With keys such as `loss.stride`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": part for inner, part in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def nested(flat: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in flat.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        values = _merged(values, value)
    return values


def _read(name_or_path: str, folder: Path, depth: int) -> dict[Path, dict[str, Any]]:
    """Each file's values, after those of its base."""
    path, named = folder / Path(name_or_path).expanduser(), named_recipes()
    if not path.is_file():
        if name_or_path not in named:
            hint = suggestion(name_or_path, named)
            raise InputError(f"{name_or_path} is neither a file nor a recipe's name; {hint}")
        path = named[name_or_path]
    values = parse_yaml(read_text(path), str(path))
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    if "base" not in values:
        return {path: values}
    if depth > 8:
        raise InputError(f"{path} is its own base")
    return _read(str(values.pop("base")), path.parent, depth + 1) | {path: values}


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }
