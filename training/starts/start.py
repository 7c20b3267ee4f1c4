"""The weights that a run begins with."""

import copy
import logging
from dataclasses import dataclass, replace

import numpy as np
import torch

from pidnet_ros.errors import InputError
from pidnet_ros.inference.framing import fit_size
from pidnet_ros.model.architecture import Architecture
from pidnet_ros.model.files import Model, open_model
from pidnet_ros.model.info import ModelInfo
from pidnet_ros.model.network import PIDNet, normalise
from pidnet_training.data.crops import Crops
from pidnet_training.data.store import SampleStore
from pidnet_training.data.survey import Survey
from pidnet_training.recipe import Recipe
from pidnet_training.starts.pretrained import Pretrained
from pidnet_training.starts.pruning import prune
from pidnet_training.starts.resnet_fit import FITTED_MODULES, ResNet18, fit_to_resnet

logger = logging.getLogger(__name__)

RESNET18_HUB_NAME = "timm/resnet18.a1_in1k"
_RESNET18_LICENCE = "Apache-2.0"
_FITTING_IMAGES = 96
_FITTING_SIDE = 320


@dataclass(frozen=True)
class Start:
    info: ModelInfo
    network: PIDNet
    pretrained: tuple[str, ...]  # prefixes of the parameters that have already learnt something
    original: PIDNet | None = None  # the start as it was, for distillation


def make_start(recipe: Recipe, survey: Survey) -> Start:
    torch.manual_seed(recipe.seed)
    start = _unpruned_start(recipe, survey)
    licences = [start.info.licence, survey.licence, recipe.data.licence]
    terms = dict.fromkeys(
        term for licence in licences if licence for term in licence.split(" AND ")
    )
    start = replace(start, info=replace(start.info, licence=" AND ".join(terms) or None))
    if recipe.loss.distillation_weight:
        start = replace(start, original=copy.deepcopy(start.network))
    if not (recipe.prune or recipe.widths or recipe.depths):
        return start
    logger.info("Pruning")
    images = _fitting_images(recipe, survey, start.info)
    network = prune(start.network, recipe.prune, images, recipe.widths, recipe.depths)
    return replace(
        start, info=replace(start.info, architecture=network.architecture), network=network
    )


def _fitting_images(recipe: Recipe, survey: Survey, info: ModelInfo) -> torch.Tensor:
    crop = (min(_FITTING_SIDE, recipe.crop[0]), min(_FITTING_SIDE, recipe.crop[1]))
    store = SampleStore(survey, info.native_size, recipe.augment.scale[1])
    crops = Crops(store, recipe, crop, epoch=0)
    images = np.stack([crops[index].image for index in range(_FITTING_IMAGES)])
    return normalise(torch.from_numpy(images), info)


def _unpruned_start(recipe: Recipe, survey: Survey) -> Start:
    width, height = survey.median_size
    pixels = min(width * height, recipe.data.max_native_pixels)
    info = ModelInfo(
        replace(
            Architecture.of(recipe.variant or "s"), auxiliary_head=recipe.loss.auxiliary_weight > 0
        ),
        survey.scheme.labels,
        recipe.data.native_size or fit_size(survey.median_size, pixels),
        input_margin=4 if recipe.loss.centred_cells else 0,
    )
    kind, _, source = recipe.start.partition(":")
    if kind == "resnet18":
        resnet = ResNet18(
            Pretrained("ResNet-18", source or RESNET18_HUB_NAME, "start=resnet18:FILE")
        )
        logger.info("Fitting the first layers to ResNet-18")
        network = PIDNet(info.architecture, len(info.labels))
        fit_to_resnet(network, resnet, _fitting_images(recipe, survey, info))
        licence = None if source else _RESNET18_LICENCE
        return Start(replace(info, licence=licence), network, FITTED_MODULES)
    if recipe.start == "scratch":
        return Start(info, PIDNet(info.architecture, len(info.labels)), ())
    model = open_model(recipe.start)
    if recipe.variant not in (None, model.info.architecture.variant):
        raise InputError(
            f"the recipe's variant is {recipe.variant}, but {model.name} is "
            f"{model.info.architecture.variant}; set variant=null to follow the model"
        )
    if recipe.loss.distillation_weight and model.info.labels.names != info.labels.names:
        raise InputError(
            f"{model.name} has other classes than the data, so it cannot teach them; "
            "set start to a model trained on this data"
        )
    return _from_model(model, info)


def _from_model(model: Model, info: ModelInfo) -> Start:
    """Keep every layer. Of the classifiers, keep the rows of classes with the same name."""
    old = model.info
    auxiliary_head = info.architecture.auxiliary_head
    architecture = replace(old.architecture, auxiliary_head=auxiliary_head, boundary_head=True)
    info = replace(
        info,
        architecture=architecture,
        mean=old.mean,
        deviation=old.deviation,
        licence=old.licence,
        trained_on=old.trained_on,
    )
    network = PIDNet(architecture, len(info.labels))
    state = network.state_dict()
    pretrained = []
    for name, tensor in model.network().state_dict().items():
        if name not in state:  # an auxiliary head that this run does without
            continue
        if name.startswith(("main_head.classify.conv", "auxiliary_head.classify.conv")):
            for row, class_name in enumerate(info.labels.names):
                if class_name in old.labels.names:
                    state[name][row] = tensor[old.labels.names.index(class_name)]
        else:
            state[name].copy_(tensor)
            pretrained.append(name)
    return Start(info, network, tuple(pretrained))
