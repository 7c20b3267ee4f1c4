"""Loading tensors into a network, all of them or none."""

from collections.abc import Mapping

import numpy as np
import torch

from pidnet_ros.errors import ModelError
from pidnet_ros.model.files import Tensors
from pidnet_ros.model.info import ModelInfo
from pidnet_ros.model.network import PIDNet

Shapes = Mapping[str, tuple[int, ...]]


def blank_network(info: ModelInfo) -> PIDNet:
    with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's seed
        return PIDNet(info.architecture, len(info.labels))


def tensor_shapes(network: PIDNet) -> Shapes:
    state = network.state_dict()
    return {name: tuple(value.shape) for name, value in state.items() if value.is_floating_point()}


def load_network(info: ModelInfo, tensors: Tensors) -> PIDNet:
    network = blank_network(info)
    check_tensors(tensors, tensor_shapes(network))
    state = {name: torch.from_numpy(tensor.astype(np.float32)) for name, tensor in tensors.items()}
    network.load_state_dict(network.state_dict() | state)
    return network.eval()


def check_tensors(tensors: Tensors, expected: Shapes) -> None:
    problems = {
        "missing": [name for name in expected if name not in tensors],
        "extra": [name for name in tensors if name not in expected],
        "misshapen": [
            f"{name} has shape {tensors[name].shape}, not {shape}"
            for name, shape in expected.items()
            if name in tensors and tensors[name].shape != shape
        ],
        "NaN or infinite": [name for name in tensors if not np.isfinite(tensors[name]).all()],
    }
    found = [_summary(kind, names) for kind, names in problems.items() if names]
    if found:
        raise ModelError("; ".join(found))


def _summary(kind: str, names: list[str]) -> str:
    if len(names) == 1:
        return f"1 {kind} tensor: {names[0]}"
    return f"{len(names)} {kind} tensors: {', '.join(names[:3])}{', ...' * (len(names) > 3)}"
