"""The network with all that updates it: one optimisation step, and the state to resume from."""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pidnet_ros.errors import InputError
from pidnet_ros.inference.devices import cpu_has_bf16
from pidnet_ros.model.files import Model
from pidnet_ros.model.network import normalise
from pidnet_training.loss import PIDNetLoss
from pidnet_training.optimizer import build_optimizers, set_rates
from pidnet_training.recipe import Recipe
from pidnet_training.starts import Start

_MAX_CLASS_WEIGHT = 10


class Learner:
    def __init__(
        self, start: Start, recipe: Recipe, class_shares: NDArray[np.float64], device: torch.device
    ) -> None:
        self._start, self._recipe, self._device = start, recipe, device
        self._dtype = _compute_dtype(device) if recipe.mixed_precision else torch.float32
        self._network = start.network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._average = copy.deepcopy(self._network)
        self._forward: nn.Module = self._network
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._forward = nn.parallel.DistributedDataParallel(self._network)
        weights = _class_weights(class_shares, recipe.loss.class_balance)
        self._loss = PIDNetLoss(recipe.loss, weights).to(device)
        self._optimizers = build_optimizers(
            self._network,
            recipe.optimizer,
            start.pretrained,
            torch.bfloat16 if self._dtype == torch.bfloat16 else torch.float32,
        )
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._dtype == torch.float16)

    def step(self, batch: list[Tensor], progress: float, stride: float) -> float:
        """Learn from a batch. `progress` is the share of the run done, and `stride` this step's."""
        images, labels, edges = (part.to(self._device, non_blocking=True) for part in batch)
        set_rates(self._optimizers, self._recipe.optimizer, progress + stride / 2)
        with torch.autocast(self._device.type, self._dtype, self._dtype != torch.float32):
            logits = self._forward(normalise(images, self._start.info))
        loss = self._loss(logits, labels, edges)
        if not torch.isfinite(loss):
            raise InputError(
                "the loss is no longer finite; start again with a lower optimizer.rate"
            )
        self._network.zero_grad()
        self._scaler.scale(loss).backward()
        for optimizer in self._optimizers:
            self._scaler.step(optimizer)
        self._scaler.update()

        # Early on the average looks back less far, or it would hold on to the untrained start.
        horizon = min(self._recipe.optimizer.average_share, progress / 4)
        self._update_average(stride / (stride + horizon))
        return loss.item()

    @torch.no_grad()
    def _update_average(self, weight: float) -> None:
        pairs = zip(
            self._average.state_dict().values(), self._network.state_dict().values(), strict=True
        )
        for average, current in pairs:
            if average.is_floating_point():
                average.lerp_(current, weight)

    def model(self) -> Model:
        """The averaged weights."""
        return Model.from_network(self._start.info, self._average)

    @staticmethod
    def initial_state(start: Start) -> dict[str, Any]:
        weights = start.network.state_dict()
        return {"network": weights, "average": weights, "optimizers": [], "scaler": {}}

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self._network.state_dict(),
            "average": self._average.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers],
            "scaler": self._scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._network.load_state_dict(state["network"])
        self._average.load_state_dict(state["average"])
        for optimizer, saved in zip(self._optimizers, state["optimizers"], strict=False):
            optimizer.load_state_dict(saved)
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])


def _compute_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    return torch.bfloat16 if cpu_has_bf16() else torch.float32


def _class_weights(shares: NDArray[np.float64], balance: float) -> Tensor:
    """Each class's share to the power of minus `balance`, scaled to average 1 over pixels."""
    weights = np.maximum(shares, 1e-6) ** -balance
    return torch.tensor(weights / (weights @ shares), dtype=torch.float32).clamp(
        max=_MAX_CLASS_WEIGHT
    )
