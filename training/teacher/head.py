"""From a backbone's patch features to class probabilities, with edges that follow the picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pidnet_ros.model.labels import IGNORE
from pidnet_ros.types import Pixels
from pidnet_training.losses.pidnet import class_weights, lovasz
from pidnet_training.precision import autocast

_PENALTY = 3
_SHARPNESS = 8  # turns ridge scores, which run from about 0 to 1, into logits
STROKE_WEIGHT = 20  # of a painted patch, against one that the head labelled for itself
_SURE = 0.6
_SMOOTHING_ROUNDS, _SMOOTHING_WEIGHT, _COLOUR_SPREAD = 5, 6, 0.05
_REACH, _SPACING = 3, 2  # a cell listens to 7 x 7 others, two cells apart
_CELLS_A_PATCH = 3.5


@dataclass(frozen=True)
class View:
    """A picture as the head sees it."""

    features: Tensor  # rows x columns x channels, a patch each
    colours: Tensor  # uint8, 3 x height x width, at twice the size of the probabilities

    @classmethod
    def of(cls, rgb: Pixels, features: Tensor) -> "View":
        height, width = (2 * round(_CELLS_A_PATCH * side) for side in features.shape[:2])
        colours = torch.from_numpy(cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA))
        return cls(features, colours.to(features.device).permute(2, 0, 1))

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of its probabilities."""
        return self.colours.shape[1] // 2, self.colours.shape[2] // 2


class RidgeHead:
    """Least squares on the patches. It fits in milliseconds, and a few strokes are enough."""

    def __init__(self, channels: int, classes: int, device: torch.device) -> None:
        self._classes = classes
        self._gram = _PENALTY * torch.eye(channels + 1, device=device, dtype=torch.float64)
        self._moments = self._gram.new_zeros(channels + 1, classes)
        self._weights: Tensor | None = None

    def learn(self, view: View, labels: Pixels, weight: float = 1) -> None:
        """Labels may have any size. A weight of -1 forgets them again."""
        cover = _cover(labels, view.features.shape[:2], self._classes).to(self._gram.device)
        labelled = cover.sum(dim=1) > 0
        cover, patches = weight * cover[labelled], _with_bias(view.features.flatten(0, 1)[labelled])
        self._gram += (patches * cover.sum(dim=1, keepdim=True)).T @ patches
        self._moments += patches.T @ cover
        self._weights = None

    def logits(self, view: View) -> Tensor:
        """Classes x rows x columns, at the view's `shape`."""
        if self._weights is None:
            self._weights = _SHARPNESS * torch.linalg.solve(self._gram, self._moments).float()
            self._weights[-1, ~self._moments.any(dim=0)] = -100  # a class with no labels at all
        scores = view.features.float() @ self._weights[:-1] + self._weights[-1]
        return _resized(scores.permute(2, 0, 1), view.shape)

    def __call__(self, view: View) -> Tensor:
        return follow_edges(self.logits(view), view)


def fit_ridge(examples: Sequence[tuple[View, Pixels]], classes: int) -> RidgeHead:
    features = examples[0][0].features
    head = RidgeHead(features.shape[2], classes, features.device)
    for view, labels in examples:
        head.learn(view, labels, STROKE_WEIGHT)
    return head


def fit_to_strokes(examples: Sequence[tuple[View, Pixels]], classes: int) -> RidgeHead:
    """Strokes lie well inside things. The head's own smoothed labels show it their edges too."""
    head = fit_ridge(examples, classes)
    guesses = [head(view).max(dim=0) for view, _ in examples]
    for (view, _), (probability, labels) in zip(examples, guesses, strict=True):
        head.learn(view, labels.masked_fill(probability < _SURE, IGNORE).byte().cpu().numpy())
    return head


def follow_edges(logits: Tensor, view: View) -> Tensor:
    """Probabilities in which near cells of like colour agree: mean-field rounds of a local CRF."""
    colours = functional.avg_pool2d(view.colours / 255, 2)
    distances = [(near - colours).square().sum(dim=0) for near in _neighbours(colours)]
    likeness = (torch.stack(distances) / (-2 * _COLOUR_SPREAD**2)).softmax(dim=0)
    probabilities = logits.softmax(dim=0)
    for _ in range(_SMOOTHING_ROUNDS):
        voted = logits.clone()
        for near, weight in zip(_neighbours(probabilities), likeness, strict=True):
            voted.addcmul_(near, weight, value=_SMOOTHING_WEIGHT)
        probabilities = voted.softmax(dim=0)
    return probabilities


def _neighbours(cells: Tensor) -> list[Tensor]:
    margin, (rows, columns) = _REACH * _SPACING, cells.shape[1:]
    padded = functional.pad(cells.contiguous(), [margin] * 4, mode="replicate")
    shifts = range(0, 2 * margin + 1, _SPACING)
    return [padded[:, y : y + rows, x : x + columns] for y in shifts for x in shifts]


class RefiningHead(nn.Module):
    """Corrects a ridge head from the features and the picture. It needs whole masks."""

    def __init__(self, ridge: RidgeHead, channels: int, classes: int, width: int) -> None:
        super().__init__()
        self._ridge = ridge
        self.meaning = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(channels, width, 1))
        self.detail = nn.Sequential(
            nn.Conv2d(3, width // 2, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width // 2, width, 4, stride=2, padding=1),
        )
        self.guess = nn.Conv2d(classes, width, 1)
        self.mix = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=2, dilation=2),
            nn.ReLU(),
            nn.Conv2d(width, classes, 1),
        )

    def logits(self, view: View) -> Tensor:
        guess = self._ridge.logits(view)
        with autocast(guess.device):
            features = view.features.permute(2, 0, 1)[None] * view.features.shape[2] ** 0.5
            mixed = self.detail((view.colours[None] - 115.0) / 32)
            mixed = mixed + _resized(self.meaning(features.float())[0], view.shape)
            return guess + self.mix(mixed + self.guess(guess.softmax(dim=0)))[0]

    def forward(self, view: View) -> Tensor:
        return follow_edges(self.logits(view), view)


def fit_to_masks(
    examples: Sequence[tuple[View, Pixels]], classes: int, width: int, steps: int
) -> RefiningHead:
    features = examples[0][0].features
    head = RefiningHead(fit_ridge(examples, classes), features.shape[2], classes, width)
    head.to(features.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    shrunk: list[Pixels] = [
        cv2.resize(labels, view.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        for view, labels in examples
    ]
    pixels = np.sum([np.bincount(ids.ravel(), minlength=256)[:classes] for ids in shrunk], axis=0)
    weights = class_weights(pixels / pixels.sum(), balance=0.25).to(features.device)
    targets = [torch.from_numpy(labels[None]).to(features.device) for labels in shrunk]
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1 / width, steps, pct_start=0.1)
    for index in torch.randint(len(examples), (steps,)).tolist():
        log_probabilities = head.logits(examples[index][0])[None].log_softmax(dim=1)
        target = targets[index].long()
        loss = functional.nll_loss(
            log_probabilities, target, weights, ignore_index=IGNORE, reduction="none"
        )
        optimizer.zero_grad()
        (loss.mean() + 0.5 * lovasz(log_probabilities, target, pixels=8192)).backward()
        optimizer.step()
        schedule.step()
    return head.eval().requires_grad_(False)


def _cover(labels: Pixels, shape: Sequence[int], classes: int) -> Tensor:
    """Patches x classes: the share of each patch that each class covers."""
    rows, columns = shape
    row = np.arange(labels.shape[0]) * rows // labels.shape[0]
    column = np.arange(labels.shape[1]) * columns // labels.shape[1]
    y, x = np.nonzero(labels != IGNORE)
    bins = (row[y] * columns + column[x]) * classes + labels[y, x]
    counts = np.bincount(bins, minlength=rows * columns * classes).reshape(-1, classes)
    return torch.from_numpy(counts * (rows * columns / labels.size)).float()


def _with_bias(patches: Tensor) -> Tensor:
    return functional.pad(patches.float(), (0, 1), value=1.0)


def _resized(maps: Tensor, shape: tuple[int, int]) -> Tensor:
    return functional.interpolate(maps[None], shape, mode="bilinear")[0]
