"""Structured pruning: whole channels go from inside the blocks and heads, and whole blocks too.

Those channels feed one convolution each, so nothing else changes shape. That convolution takes
over the work of the lost ones, as far as a linear mix of the kept ones can stand in for them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pidnet_ros.errors import InputError
from pidnet_ros.model.layers import Residual
from pidnet_ros.model.network import PIDNet
from pidnet_ros.settings import suggestion
from pidnet_training.starts.channels import rows, telling_channels

_CHANNEL_GROUP = 16  # vector units and tensor cores take channels in such groups
_RIDGE = 1e-5
_NARROW_ALREADY = ("stem", "boundary_head")  # pruned only by name
_STAGES_WITH_DEPTH = ("trunk1", "trunk2", "detail3", "detail4", "context3", "context4", "context5")


class _Link(NamedTuple):
    """By module name: what makes some inner channels, and what reads them."""

    conv: str
    norm: str
    reader: str

    @property
    def stage(self) -> str:
        return self.conv.split(".")[0].replace("stem1", "stem")


@torch.no_grad()
def prune(
    network: PIDNet,
    share: float,
    images: Tensor,
    widths: Mapping[str, int] | None = None,
    depths: Mapping[str, int] | None = None,
) -> PIDNet:
    """A copy without `share` of its inner channels, fitted on a batch of normalised images.

    `widths` and `depths` set single stages. A narrower `fusion` keeps its first channels.
    """
    links, state, old = list(_links(network)), network.state_dict(), network.architecture
    widths, depths = dict(widths or {}), dict(depths or {})
    _check_names("widths", widths, [*dict.fromkeys(link.stage for link in links), "fusion"])
    _check_names("depths", depths, _STAGES_WITH_DEPTH)
    moments = _input_moments(network, [link.reader for link in links], images)
    inner_widths = old.inner_widths | widths
    for link in links:
        width = len(moments[link.reader])
        if link.stage in widths:
            inner_widths[link.stage] = min(width, widths[link.stage])
        elif share and link.stage not in _NARROW_ALREADY:
            groups = math.ceil(width * (1 - share) / _CHANNEL_GROUP)
            inner_widths[link.stage] = min(width, groups * _CHANNEL_GROUP)
        if inner_widths.get(link.stage, width) < width:
            _narrow(state, link, moments[link.reader], inner_widths[link.stage])
    architecture = replace(old, inner_widths=inner_widths, depths=old.depths | depths)
    pruned = PIDNet(architecture, network.main_head.classify.conv.out_channels)
    if share and _parameter_count(pruned) >= _parameter_count(network):
        raise InputError("pruning removes no channel from this model; raise prune")
    for name, tensor in pruned.state_dict().items():
        if name in state:
            shared = tuple(map(slice, map(min, tensor.shape, state[name].shape)))
            tensor[shared] = state[name][shared]
    return pruned.eval()


def _check_names(key: str, given: Mapping[str, int], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"unknown key {key}.{name}; {suggestion(name, known)}")


def _links(network: PIDNet) -> Iterator[_Link]:
    for name, block in network.named_modules():
        if isinstance(block, Residual):
            for unit, reader in pairwise(f"{name}.convs.{i}" for i in range(len(block.convs))):
                yield _Link(f"{unit}.conv", f"{unit}.norm", f"{reader}.conv")
    yield _Link("stem1.conv", "stem1.norm", "stem2.conv")
    for head in ("main_head", "boundary_head"):
        if getattr(network, head):
            yield _Link(f"{head}.hidden.conv", f"{head}.classify.norm", f"{head}.classify.conv")


def _input_moments(network: PIDNet, names: list[str], images: Tensor) -> dict[str, Tensor]:
    modules = {name: network.get_submodule(name) for name in names}
    sums: dict[nn.Module, Tensor] = {}

    def add(module: nn.Module, inputs: tuple[Tensor]) -> None:
        values = rows(inputs[0])
        sums[module] = (values.T @ values).double() + sums.get(module, 0)

    hooks = [module.register_forward_pre_hook(add) for module in modules.values()]
    for batch in images.split(8):
        network.eval()(batch)
    for hook in hooks:
        hook.remove()
    return {name: sums[module] for name, module in modules.items()}


def _narrow(state: dict[str, Tensor], link: _Link, moments: Tensor, width: int) -> None:
    reader = state[f"{link.reader}.weight"].double()
    influence = reader.transpose(0, 1).flatten(1).norm(dim=1)
    kept = sorted(telling_channels(moments * torch.outer(influence, influence), width))
    ridge = (_RIDGE * moments.diagonal().mean() + 1e-12) * torch.eye(width)
    mix = torch.linalg.solve(moments[kept][:, kept] + ridge, moments[kept])
    state[f"{link.reader}.weight"] = torch.einsum("oiyx,ki->okyx", reader, mix).float()
    statistics = ("weight", "bias", "running_mean", "running_var")
    names = [f"{link.conv}.weight", f"{link.conv}.bias", *(f"{link.norm}.{p}" for p in statistics)]
    for name in state.keys() & names:
        state[name] = state[name][kept]


def _parameter_count(network: PIDNet) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
