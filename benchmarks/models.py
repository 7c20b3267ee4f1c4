"""Models of the published shapes, for timing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pidnet_ros.inference.graph.tracing import deploy_graph
from pidnet_ros.inference.int8.ranges import activation_ranges
from pidnet_ros.model.architecture import Architecture
from pidnet_ros.model.files import Model
from pidnet_ros.model.network import PIDNet
from pidnet_ros.model.strict import blank_network, tensor_shapes
from pidnet_ros.types import Pixels


def unpruned(model: Model, variant: str = "s") -> Model:
    """PIDNet-S or M as published, with zeros in the added channels, so it gives the same masks."""
    architecture = replace(Architecture.of(variant), auxiliary_head=False)
    info = replace(model.info, architecture=architecture, familiarity=None)
    tensors = {}
    for name, shape in tensor_shapes(blank_network(info)).items():
        tensor = model.tensors.get(name)
        if tensor is None:
            tensor = _identity(name, model.info.architecture.fusion_width)
        padding = [(0, full - kept) for full, kept in zip(shape, tensor.shape, strict=True)]
        tensors[name] = np.pad(tensor, padding, constant_values=name.endswith("running_var"))
    return Model(info, tensors)


def _identity(name: str, width: int) -> np.ndarray:
    """A tensor of a shortcut, which a block with as many outputs as inputs does without."""
    if name.endswith("conv.weight"):
        return np.eye(width, dtype=np.float32)[..., None, None]
    return np.full(width, name.endswith(("weight", "running_var")), np.float32)


def untrained(model: Model, variant: str, images: Sequence[Pixels]) -> Model:
    """Random weights, with the INT8 ranges of `images`. Its masks mean nothing."""
    torch.manual_seed(0)
    info = replace(model.info, architecture=Architecture.of(variant), int8=None, familiarity=None)
    network = PIDNet(info.architecture, len(info.labels))
    random = Model.from_network(info, network)
    assert model.info.int8 is not None
    int8 = replace(model.info.int8, ranges=activation_ranges(deploy_graph(random), images))
    return replace(random, info=replace(info, int8=int8))
