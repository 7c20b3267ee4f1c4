"""All that a step minimises, as one module, so that DDP sees every parameter."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pidnet_ros.model.network import normalise
from pidnet_training.data.crops import Batch
from pidnet_training.losses.hints import HintLoss
from pidnet_training.losses.pidnet import PIDNetLoss, class_weights, distillation_loss
from pidnet_training.precision import autocast
from pidnet_training.recipe import Recipe
from pidnet_training.starts.start import Start


class Objective(nn.Module):
    def __init__(self, start: Start, recipe: Recipe, class_shares: NDArray[np.float64]) -> None:
        super().__init__()
        self._info, self._recipe = start.info, recipe
        self.network = start.network.train()
        # With AVX2, oneDNN's channels-last gradient of a strided 1x1 convolution overruns its
        # memory below 8 channels.
        is_narrow = start.info.architecture.width < 8
        self.layout = torch.contiguous_format if is_narrow else torch.channels_last
        self.loss = PIDNetLoss(recipe.loss, class_weights(class_shares, recipe.loss.class_balance))
        self.hint_loss = HintLoss(self.network) if recipe.has_hints else None
        self.original = start.original.eval().requires_grad_(False) if start.original else None

    def forward(self, batch: Batch) -> Tensor:
        weights = self._recipe.loss
        inputs = normalise(batch.images, self._info).contiguous(memory_format=self.layout)
        with autocast(inputs.device, self._recipe.mixed_precision):
            logits = self.network(inputs)
            wanted = self.original(inputs) if self.original else None
            total = weights.hint_weight * self.hint_loss(batch.hints) if self.hint_loss else 0
        if wanted is not None:
            total = total + weights.distillation_weight * distillation_loss(logits, wanted)
        return total + self.loss(logits, batch.labels, batch.boundaries)
