"""Optimisers and their learning-rate schedules."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pidnet_training.recipe import OptimizerRecipe


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised (Jordan et al., 2024), for convolutions.

    torch's own takes only matrices. Steps are scaled to about AdamW's, so the two share a rate.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"momentum": 0.9})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["velocity"] = torch.zeros_like(weight)
                state["velocity"].lerp_(weight.grad, 1 - group["momentum"])
                direction = weight.grad.lerp(state["velocity"], group["momentum"])
                channels_last = direction.permute(0, 2, 3, 1)
                update = _orthogonalise(channels_last.flatten(1).to(self._dtype))
                step = 0.2 * max(update.shape) ** 0.5 * group["lr"]
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(channels_last.shape).permute(0, 3, 1, 2), alpha=step)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1, by three steps of Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    for step in range(3):
        gram = matrix @ matrix.T
        if step == 0:  # a tighter bound on the top singular value than the matrix's own norm
            bound = gram.norm() + 1e-20
            matrix, gram = matrix / bound.sqrt(), gram / bound
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def build_optimizers(
    network: nn.Module,
    extra_heads: nn.Module,
    recipe: OptimizerRecipe,
    pretrained: tuple[str, ...],
    dtype: torch.dtype,
) -> list[torch.optim.Optimizer]:
    """Parameters whose names start with one of `pretrained` learn more slowly."""

    def groups(named: dict[str, Any], decay: float) -> list[dict[str, Any]]:
        return [
            {
                "params": [p for name, p in named.items() if name.startswith(pretrained) == slow],
                "lr": rate,
                "peak_lr": rate,
                "weight_decay": decay,
            }
            for slow, rate in ((False, recipe.rate), (True, recipe.rate * recipe.pretrained_factor))
        ]

    parameters = dict(network.named_parameters()) | dict(extra_heads.named_parameters("extra"))
    if recipe.name == "sgd":
        return [torch.optim.SGD(groups(parameters, recipe.weight_decay), lr=0, momentum=0.9)]
    hidden = {
        name: parameter
        for name, parameter in parameters.items()
        if parameter.ndim == 4
        and ".classify." not in name
        and not name.startswith(("stem1", "extra"))
    }
    others = groups({name: p for name, p in parameters.items() if name not in hidden}, 0)
    if recipe.name == "adamw":
        return [torch.optim.AdamW(groups(hidden, recipe.weight_decay) + others)]
    return [Muon(groups(hidden, recipe.weight_decay), dtype), torch.optim.AdamW(others)]


def set_rates(
    optimizers: list[torch.optim.Optimizer], recipe: OptimizerRecipe, progress: float
) -> None:
    """A linear warm-up, then polynomial decay. `progress` runs from 0 to 1 over the whole run."""
    warm = min(1, progress / recipe.warmup_share) if recipe.warmup_share else 1
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * warm * math.pow(1 - progress, 0.9)
