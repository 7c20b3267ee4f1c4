"""The paper's four-term loss, with optional Lovász and distillation terms."""

import math

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from pidnet_ros.model.labels import IGNORE
from pidnet_ros.model.network import Logits
from pidnet_ros.types import Pixels
from pidnet_training.recipe import LossRecipe

_BOUNDARY_AWARE_THRESHOLD = 0.8
_TEMPERATURE = 2
_MAX_CLASS_WEIGHT = 10
_ERROR_RANKS = 2048
_SEAM_PIXELS = 3  # from each side
_SQUARE = np.ones((3, 3), np.uint8)


def boundary_target(labels: Pixels) -> Pixels:
    """1 in a band about four pixels wide where two classes meet, else 0, or `IGNORE` if unknown.

    The rim of a stroke is no boundary, but a thin unlabelled seam between two classes is one.
    """
    unknown = labels == IGNORE
    band = np.ones((4, 4), np.uint8)
    if not unknown.any():
        return (cv2.dilate(cv2.Canny(labels, 0.1, 0.2), band) > 0).astype(np.uint8)
    filled = labels
    for _ in range(_SEAM_PIXELS):
        filled = np.where(filled == IGNORE, cv2.erode(filled, _SQUARE), filled)
    edges = cv2.Canny(filled, 0.1, 0.2)
    edges[cv2.dilate(filled, _SQUARE) == IGNORE] = 0
    return np.where(cv2.dilate(edges, band) > 0, np.uint8(1), unknown * np.uint8(IGNORE))


def class_weights(shares: NDArray[np.float64], balance: float) -> Tensor:
    """Each class's share to the power of minus `balance`, scaled to average 1 over pixels."""
    weights = np.maximum(shares, 1e-6) ** -balance
    return torch.from_numpy(weights / (weights @ shares)).float().clamp(max=_MAX_CLASS_WEIGHT)


class PIDNetLoss(nn.Module):
    class_weights: Tensor

    def __init__(self, recipe: LossRecipe, class_weights: Tensor) -> None:
        super().__init__()
        self.recipe = recipe
        self.register_buffer("class_weights", class_weights)

    def forward(self, logits: Logits, labels: Tensor, edges: Tensor) -> Tensor:
        """`labels` and `edges` are batch x height x width, at the size of the network's input."""
        assert logits.boundary is not None
        recipe = self.recipe
        centres = slice(recipe.stride // 2, None, recipe.stride)
        labels, edges = labels[:, centres, centres].long(), edges[:, centres, centres].float()
        enlarged = _Enlargement(logits.main, labels, align_corners=not recipe.centred_cells)
        boundary = enlarged(logits.boundary)[:, 0]
        valid = labels != IGNORE
        weights = self.class_weights[labels * valid] * valid

        log_probabilities = functional.log_softmax(enlarged(logits.main), dim=1)
        surprise = functional.nll_loss(
            log_probabilities, labels, ignore_index=IGNORE, reduction="none"
        )
        total = self._hard_pixel_mean(surprise, weights, valid)
        total = total + recipe.boundary_weight * _balanced_cross_entropy(boundary, edges)
        if logits.auxiliary is not None:
            auxiliary_surprise = functional.cross_entropy(
                enlarged(logits.auxiliary), labels, ignore_index=IGNORE, reduction="none"
            )
            total = total + recipe.auxiliary_weight * (weights * auxiliary_surprise).mean()
        if recipe.boundary_aware_weight:
            at_boundary = valid & (torch.sigmoid(boundary) > _BOUNDARY_AWARE_THRESHOLD)
            aware = self._hard_pixel_mean(surprise, weights, at_boundary)
            total = total + recipe.boundary_aware_weight * aware
        if recipe.lovasz_weight:
            total = total + recipe.lovasz_weight * lovasz(log_probabilities, labels)
        return total

    def _hard_pixel_mean(self, surprise: Tensor, weights: Tensor, among: Tensor) -> Tensor:
        """Online hard example mining. It is 0 where no pixel qualifies."""
        if self.recipe.ohem_threshold < 1:
            probability = torch.exp(-surprise.detach())
            # Not `kthvalue`, which CUDA runs on one block of threads.
            rank = min(self.recipe.ohem_min_kept // self.recipe.stride**2 + 1, among.numel())
            candidates = probability.masked_fill(~among, 2).flatten()
            hardest = candidates.topk(rank, largest=False, sorted=False).values
            limit = (hardest * (hardest <= 1)).max().clamp(min=self.recipe.ohem_threshold)
            among = among & (probability < limit)
        return (surprise * weights * among).sum() / among.sum().clamp(min=1)


class _Enlargement:
    """Bilinear, as two matrix products: five times as fast on a CPU, with the gradient."""

    def __init__(self, small: Tensor, large: Tensor, align_corners: bool) -> None:
        self._down, self._across = (
            functional.interpolate(
                torch.eye(small.shape[axis], device=small.device)[None],
                large.shape[axis],
                mode="linear",
                align_corners=align_corners,
            )[0]
            for axis in (-2, -1)
        )

    def __call__(self, maps: Tensor) -> Tensor:
        return (self._down.T @ maps.float().contiguous()) @ self._across


def distillation_loss(student: Logits, teacher: Logits) -> Tensor:
    """How far the student's softened class probabilities are from the teacher's (Hinton et al.)."""
    own, wanted = (
        functional.log_softmax(logits.main.float() / _TEMPERATURE, dim=1)
        for logits in (student, teacher)
    )
    return _TEMPERATURE**2 * (wanted.exp() * (wanted - own)).sum(dim=1).mean()


def _balanced_cross_entropy(logits: Tensor, edges: Tensor) -> Tensor:
    known = edges != IGNORE
    edges = edges * known
    share = edges.sum() / known.sum().clamp(min=1)
    weights = torch.where(edges > 0, 1 - share, share) * known
    return functional.binary_cross_entropy_with_logits(logits, edges, weights)


def lovasz(log_probabilities: Tensor, labels: Tensor, pixels: int = 32_768) -> Tensor:
    """Berman's convex stand-in for 1 - IoU, over the classes present, on about `pixels` pixels.

    Errors are ranked by a histogram, which costs a tenth of a sort. A bin's pixels share its step.
    """
    every = math.ceil((labels.numel() / pixels) ** 0.5)
    labels = labels[:, ::every, ::every].flatten()
    probabilities = log_probabilities[..., ::every, ::every].transpose(0, 1).flatten(1).exp()
    inside = (labels == torch.arange(len(probabilities), device=labels.device)[:, None]).float()
    errors = (inside - probabilities).abs() * (labels != IGNORE)
    ranks = ((1 - errors.detach().nan_to_num()) * (_ERROR_RANKS - 1)).long()  # the worst first
    bins = 2 * ranks + inside.long()  # a miss and a false alarm cost different amounts
    empty = errors.new_zeros(len(errors), 2 * _ERROR_RANKS)
    members = empty.scatter_add(1, bins, inside)
    others = empty.scatter_add(1, bins, (1 - inside) * (labels != IGNORE))
    area = members.sum(dim=1, keepdim=True)
    jaccard = 1 - (area - members.cumsum(dim=1)) / (area + others.cumsum(dim=1)).clamp(min=1)
    steps = torch.diff(jaccard, dim=1, prepend=torch.zeros_like(area))
    shares = steps / (members + others).clamp(min=1)
    present = area[:, 0] > 0
    losses = (errors * shares.gather(1, bins)).sum(dim=1)
    return (losses * present).sum() / present.sum().clamp(min=1)
