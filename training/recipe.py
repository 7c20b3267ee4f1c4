"""What a training run does, as typed settings read from YAML. docs/training.md explains each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, Literal

from pidnet_ros.errors import InputError
from pidnet_ros.resources import config_folder
from pidnet_ros.settings import parse_settings, suggestion
from pidnet_ros.text_files import parse_yaml, read_text


@dataclass(frozen=True)
class DataRecipe:
    train_splits: tuple[str, ...] = ("train",)
    validation_split: str | None = "val"
    holdout_share: float = 0.2
    rendered_share: float = 0.0
    native_size: tuple[int, int] | None = None
    max_native_pixels: int = 640 * 480


@dataclass(frozen=True)
class LossRecipe:
    """The defaults are the paper's."""

    auxiliary_weight: float = 0.4
    boundary_weight: float = 20.0
    boundary_aware_weight: float = 1.0
    lovasz_weight: float = 0.0
    distillation_weight: float = 0.0
    hint_weight: float = 1.0
    ohem_threshold: float = 0.9
    ohem_min_kept: int = 131_072
    class_balance: float = 0.0
    stride: int = 1
    centred_cells: bool = False


@dataclass(frozen=True)
class AugmentRecipe:
    scale: tuple[float, float] = (0.5, 2.1)
    flip: bool = True
    stretch: float = 0.0
    rotation_degrees: float = 0.0
    rare_class_share: float = 0.0
    paste_share: float = 0.0
    exposure: float = 0.0
    saturation: float = 0.0
    tint: float = 0.0
    degradation: float = 0.0


@dataclass(frozen=True)
class OptimizerRecipe:
    name: Literal["sgd", "adamw", "muon"] = "sgd"
    rate: float = 0.01
    pretrained_factor: float = 1.0
    weight_decay: float = 5e-4
    warmup_share: float = 0.0
    average_share: float = 0.02


@dataclass(frozen=True)
class FinishRecipe:
    """The last epochs see whole frames, as the robot will: pooled context depends on the size."""

    epochs: int = 0
    batch_size: int = 4


@dataclass(frozen=True)
class Recipe:
    variant: Literal["s", "m", "l"] | None = None
    start: str = "resnet18"
    prune: float = 0.0
    hints: str | None = None
    epochs: int = 100
    epoch_images: int | None = None
    batch_size: int = 12
    crop: tuple[int, int] = (512, 512)
    seed: int = 0
    mixed_precision: bool = True
    validate_every: int = 1
    data: DataRecipe = field(default_factory=DataRecipe)
    loss: LossRecipe = field(default_factory=LossRecipe)
    augment: AugmentRecipe = field(default_factory=AugmentRecipe)
    optimizer: OptimizerRecipe = field(default_factory=OptimizerRecipe)
    finish: FinishRecipe = field(default_factory=FinishRecipe)

    def __post_init__(self) -> None:
        for key, (low, high) in _RANGES.items():
            value: Any = reduce(getattr, key.split("."), self)
            numbers = () if value is None else value if isinstance(value, tuple) else (value,)
            if not all(low <= number <= high for number in numbers):
                raise InputError(f"{key} must be from {low:g} to {high:g}, not {value}")
        if self.augment.scale[0] > self.augment.scale[1]:
            raise InputError("augment.scale must give the smaller scale first")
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


_RANGES: dict[str, tuple[float, float]] = {
    "prune": (0, 0.9),
    "epochs": (1, 1e6),
    "epoch_images": (2, 1e7),
    "batch_size": (2, 4096),  # batch norm needs two values after global pooling
    "crop": (32, 4096),
    "seed": (0, 2**32 - 1),
    "validate_every": (1, 1e6),
    "data.holdout_share": (0.01, 0.5),
    "data.rendered_share": (0, 0.9),
    "data.native_size": (32, 4096),
    "data.max_native_pixels": (32 * 32, 4096 * 4096),
    "loss.auxiliary_weight": (0, 1e3),
    "loss.boundary_weight": (0, 1e3),
    "loss.boundary_aware_weight": (0, 1e3),
    "loss.lovasz_weight": (0, 1e3),
    "loss.distillation_weight": (0, 1e3),
    "loss.hint_weight": (0, 1e3),
    "loss.ohem_threshold": (0, 1),
    "loss.ohem_min_kept": (0, 1e9),
    "loss.class_balance": (0, 1),
    "loss.stride": (1, 8),
    "augment.scale": (0.1, 8),
    "augment.stretch": (0, 1),
    "augment.rotation_degrees": (0, 180),
    "augment.rare_class_share": (0, 1),
    "augment.paste_share": (0, 1),
    "augment.exposure": (0, 2),
    "augment.saturation": (0, 2),
    "augment.tint": (0, 1),
    "augment.degradation": (0, 1),
    "optimizer.rate": (1e-8, 10),
    "optimizer.pretrained_factor": (0, 10),
    "optimizer.weight_decay": (0, 1),
    "optimizer.warmup_share": (0, 1),
    "optimizer.average_share": (0, 1),
    "finish.epochs": (0, 1e6),
    "finish.batch_size": (2, 4096),
}


def named_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted((config_folder() / "recipes").glob("*.yaml"))}


def load_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    """Each override is `key=value`, with dots between the parts of a nested key."""
    values = _read(name_or_path, Path(), depth=0)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"an override is key=value, such as epochs=20, not {override!r}")
        value: Any = parse_yaml(text, key) or ""
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        values = _merged(values, value)
    try:
        return parse_settings(Recipe, values)
    except InputError as error:
        raise InputError(f"recipe {name_or_path}: {error}") from error


def _read(name_or_path: str, folder: Path, depth: int) -> dict[str, Any]:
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
        return values
    if depth > 8:
        raise InputError(f"{path} is its own base")
    return _merged(_read(str(values.pop("base")), path.parent, depth + 1), values)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }
