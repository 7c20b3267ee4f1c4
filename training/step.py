"""The network with all that updates it: one optimisation step, and the state to resume from."""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pidnet_ros.model.files import Model
from pidnet_training.cuda_graphs import replayed
from pidnet_training.data.crops import Batch
from pidnet_training.losses.objective import Objective
from pidnet_training.optimizer import build_optimizers, set_rates
from pidnet_training.precision import compute_dtype
from pidnet_training.recipe import Recipe
from pidnet_training.starts.start import Start

_FEW_IMAGES = 8  # below this, one process's batch statistics are too noisy


class Optimisation:
    def __init__(
        self, start: Start, recipe: Recipe, class_shares: NDArray[np.float64], device: torch.device
    ) -> None:
        self._start, self._recipe, self._device = start, recipe, device
        self._average = copy.deepcopy(start.network)  # before the objective hooks into it
        objective = Objective(start, recipe, class_shares)
        self._objective: nn.Module = objective.to(device, memory_format=objective.layout)  # type: ignore[call-overload]
        self._average.to(device, memory_format=objective.layout)  # type: ignore[call-overload]
        self._network = objective.network
        on_gpu, processes = device.type == "cuda", 1
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            processes = torch.distributed.get_world_size()
            sizes = [
                recipe.batch_size,
                *([recipe.finish.batch_size] if recipe.finish.epochs else []),
            ]
            if on_gpu and min(sizes) < _FEW_IMAGES * processes:
                nn.SyncBatchNorm.convert_sync_batchnorm(self._network)  # torch has it only for GPUs
            self._objective = nn.parallel.DistributedDataParallel(objective)
        self._hint_loss = objective.hint_loss or nn.Module()
        dtype = compute_dtype(device) if recipe.mixed_precision else torch.float32
        # A GPU runs these small layers faster than Python can launch them.
        capture = on_gpu and processes == 1 and dtype != torch.float16
        self._gradients = replayed(self._compute_gradients) if capture else self._compute_gradients
        self._optimizers = build_optimizers(
            self._network,
            self._hint_loss,
            recipe.optimizer,
            start.pretrained,
            torch.bfloat16 if dtype == torch.bfloat16 else torch.float32,
            capture,
        )
        self._scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        self._averaged, self._current = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (self._average, self._network)
        )

    def step(self, batch: Batch, progress: float, stride: float) -> Tensor:
        """Return the loss. `progress` is the share of the run done, and `stride` this step's."""
        set_rates(self._optimizers, self._recipe.optimizer, progress + stride / 2)
        loss = self._gradients(*(part.to(self._device, non_blocking=True) for part in batch))
        for optimizer in self._optimizers:
            self._scaler.step(optimizer)
        self._scaler.update()

        # Early on the average looks back less far, or it would hold on to the untrained start.
        horizon = min(self._recipe.optimizer.average_share, progress / 4)
        torch._foreach_lerp_(self._averaged, self._current, stride / (stride + horizon))
        return loss

    def _compute_gradients(self, *batch: Tensor) -> Tensor:
        self._objective.zero_grad(set_to_none=False)  # a CUDA graph needs them to stay in place
        loss = self._objective(Batch(*batch))
        self._scaler.scale(loss).backward()
        return loss.detach()

    def model(self) -> Model:
        """The averaged weights."""
        return Model.from_network(self._start.info, self._average)

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self._network.state_dict(),
            "average": self._average.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers],
            "scaler": self._scaler.state_dict(),
            "hint_loss": self._hint_loss.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._network.load_state_dict(state["network"])
        self._average.load_state_dict(state["average"])
        for optimizer, saved in zip(self._optimizers, state["optimizers"], strict=False):
            # Rates and the like come from the recipe and the device.
            optimizer.load_state_dict(optimizer.state_dict() | {"state": saved["state"]})
        if "hint_loss" in state:
            self._hint_loss.load_state_dict(state["hint_loss"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
