"""The weights that a run begins with."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from pidnet_ros.data.images import read_bytes
from pidnet_ros.errors import InputError, ModelError, one_line
from pidnet_ros.inference.framing import fit_size
from pidnet_ros.model.architecture import Architecture
from pidnet_ros.model.checkpoints import read_checkpoint
from pidnet_ros.model.files import Model, open_model
from pidnet_ros.model.info import ModelInfo
from pidnet_ros.model.network import PIDNet, normalise
from pidnet_training.crops import Crops
from pidnet_training.recipe import Recipe
from pidnet_training.store import SampleStore
from pidnet_training.survey import Survey
from pidnet_training.warm_start import FITTED_MODULES, ResNet18, warm_start

logger = logging.getLogger(__name__)

RESNET18_HUB_NAME = "timm/resnet18.a1_in1k"
_WARM_START_IMAGES = 96
_WARM_START_SIDE = 320


@dataclass(frozen=True)
class Start:
    info: ModelInfo
    network: PIDNet
    pretrained: tuple[str, ...]  # prefixes of the parameters that have already learnt something


def make_start(recipe: Recipe, survey: Survey) -> Start:
    torch.manual_seed(recipe.seed)
    width, height = survey.median_size
    pixels = min(width * height, recipe.data.max_native_pixels)
    info = ModelInfo(
        Architecture.of(recipe.variant or "s"),
        survey.scheme.labels,
        recipe.data.native_size or fit_size(survey.median_size, pixels),
        input_margin=4 if recipe.loss.centred_cells else 0,
    )
    kind, _, source = recipe.start.partition(":")
    if kind == "resnet18":
        resnet = _open_resnet(source or RESNET18_HUB_NAME)
        logger.info("Fitting the first layers to ResNet-18")
        crop = (min(_WARM_START_SIDE, recipe.crop[0]), min(_WARM_START_SIDE, recipe.crop[1]))
        store = SampleStore(survey, info.native_size, recipe.augment.scale[1])
        crops = Crops(store, recipe, crop, epoch=0)
        images = np.stack([crops[index][0] for index in range(_WARM_START_IMAGES)])
        network = PIDNet(info.architecture, len(info.labels))
        warm_start(network, resnet, normalise(torch.from_numpy(images), info))
        return Start(info, network, FITTED_MODULES)
    if recipe.start == "scratch":
        return Start(info, PIDNet(info.architecture, len(info.labels)), ())
    model = open_model(None if recipe.start == "default" else recipe.start)
    if recipe.variant not in (None, model.info.architecture.variant):
        raise InputError(
            f"the recipe's variant is {recipe.variant}, but {model.name} is "
            f"{model.info.architecture.variant}; set variant=null to follow the model"
        )
    return _from_model(model, info)


def _from_model(model: Model, info: ModelInfo) -> Start:
    """Keep every layer. Of the classifiers, keep the rows of classes with the same name."""
    old = model.info
    architecture = replace(old.architecture, auxiliary_head=True, boundary_head=True)
    info = replace(info, architecture=architecture, mean=old.mean, deviation=old.deviation)
    network = PIDNet(architecture, len(info.labels))
    state = network.state_dict()
    pretrained = []
    for name, tensor in model.network().state_dict().items():
        if name.startswith(("main_head.classify.conv", "auxiliary_head.classify.conv")):
            for row, class_name in enumerate(info.labels.names):
                if class_name in old.labels.names:
                    state[name][row] = tensor[old.labels.names.index(class_name)]
        else:
            state[name].copy_(tensor)
            pretrained.append(name)
    return Start(info, network, tuple(pretrained))


def _open_resnet(source: str) -> ResNet18:
    path = Path(source).expanduser()
    if not path.is_file():
        if path.suffix in (".safetensors", ".pt", ".pth", ".bin") or source.count("/") != 1:
            raise InputError(f"cannot find the ResNet-18 file {source}")
        path = _download(source)
    try:
        checkpoint = read_checkpoint(read_bytes(path))
    except ModelError as error:
        raise ModelError(f"cannot load {path}: {error}") from error
    return ResNet18(checkpoint.get("state_dict", checkpoint))


def _download(hub_name: str) -> Path:
    try:
        import huggingface_hub

        cached = huggingface_hub.try_to_load_from_cache(hub_name, "model.safetensors")
        if isinstance(cached, str):
            return Path(cached)
        logger.info("Downloading %s from huggingface.co", hub_name)
        return Path(huggingface_hub.hf_hub_download(hub_name, "model.safetensors"))
    except Exception as error:  # the hub's client has many errors, with no common base
        raise InputError(
            f"cannot download {hub_name} ({one_line(error)}); use start=resnet18:FILE"
        ) from error
