"""The stream of training examples. Each depends only on the seed, the epoch and its index."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from pidnet_ros.model.labels import CAMVID
from pidnet_ros.synthetic.street import render_street
from pidnet_ros.synthetic.wall import plain_surface, wall_mask
from pidnet_ros.types import Pixels, Size, size_of
from pidnet_training.data.augment import (
    Warp,
    another_camera,
    draw,
    mirrored,
    random_warp,
    warp_pair,
)
from pidnet_training.data.store import SampleStore
from pidnet_training.losses.hints import HINT_STRIDE, HINT_WIDTH
from pidnet_training.losses.pidnet import boundary_target
from pidnet_training.recipe import Recipe

Hints = NDArray[np.float32]  # rows x columns x channels; all zero in a cell that has no hint

_RARE_SHARE = 0.02  # of all labelled pixels
_PLAIN_GROUND_SHARE = 0.65  # of the views of walls
FIRST_TRAINING_STREET = 1000  # the demo and the self-check drive down lower numbers


class Example(NamedTuple):
    image: Pixels
    labels: Pixels
    boundary: Pixels
    hints: Hints


class Batch(NamedTuple):
    """Examples, stacked. The hints have no channels in a run without any."""

    images: Tensor
    labels: Tensor
    boundaries: Tensor
    hints: Tensor

    @classmethod
    def of(cls, examples: list[Example]) -> "Batch":
        return cls(*torch.utils.data.default_collate(examples))


class _View(NamedTuple):
    image: Pixels
    labels: Pixels
    hints: Hints


class Crops:
    """One epoch."""

    def __init__(self, store: SampleStore, recipe: Recipe, crop: Size, epoch: int) -> None:
        self._store, self._recipe, self._crop, self._epoch = store, recipe, crop, epoch
        self._class_shares = store.class_shares

    def __getitem__(self, index: int) -> Example:
        recipe, augment = self._recipe, self._recipe.augment
        random = np.random.default_rng([recipe.seed, self._epoch, index, 1])
        if random.random() < recipe.data.rendered_share:
            view = self._view(None, None, random)
        elif random.random() < augment.rare_class_share:
            view = self._view_of_rare_class(random)
        else:
            group = self._group(random)
            order = _order(len(group), recipe.seed, self._epoch, index // len(group))
            view = self._view(group[order[index % len(group)]], None, random)

        if augment.mix_share and random.random() < augment.mix_share:
            # A piece of another frame: a few frames then show each thing in many surroundings.
            other = self._view(int(random.choice(self._group(random))), None, random)
            _paste(other, view, _random_box(self._crop, random))
        if augment.paste_share and random.random() < augment.paste_share:
            # Seen only where they were photographed, rare things get known by their surroundings.
            other, is_rare = self._view_of_rare_class(random), np.zeros(256, np.uint8)
            is_rare[np.flatnonzero(self._class_shares < _RARE_SHARE)] = 1
            _paste(other, view, cv2.LUT(other.labels, is_rare))
        if recipe.data.wall_share and random.random() < recipe.data.wall_share:
            view = self._view_of_wall(view, random)
        image = another_camera(view.image, augment, random)
        return Example(image, view.labels, boundary_target(view.labels), view.hints)

    def _group(self, random: np.random.Generator) -> range:
        """The user's images, which each count at least as much, or the model-labelled ones."""
        own, everything = self._store.own_count, len(self._store)
        if own == everything or not self._recipe.teacher:
            return range(own)
        if random.random() < max(self._recipe.teacher.own_share, own / everything):
            return range(own)
        return range(own, everything)

    def _view_of_rare_class(self, random: np.random.Generator) -> _View:
        group = self._group(random)
        pixels = self._store.class_pixels[group.start : group.stop]
        if not pixels.any():  # the teacher was sure of nothing
            return self._view(group.start, None, random)
        focus_class = draw(pixels.any(axis=0) / np.sqrt(self._class_shares + 1e-12), random)
        return self._view(group[draw(np.sqrt(pixels[:, focus_class]), random)], focus_class, random)

    def _view_of_wall(self, view: _View, random: np.random.Generator) -> _View:
        """Without such views, a model takes anything large and plain for road.

        Some of the ground is plain too, so that only their places tell the two apart. Enlarged
        photographs of ground would teach that anything blurred is road.
        """

        def plain(name: str, colourfulness: float) -> _View:
            labels = np.full_like(view.labels, CAMVID.names.index(name))
            picture = plain_surface(self._crop, colourfulness, random)
            return _View(picture, labels, np.zeros_like(view.hints))

        if random.random() < _PLAIN_GROUND_SHARE:
            view = plain("road", colourfulness=15)
        _paste(plain("building", colourfulness=60), view, wall_mask(self._crop, random))
        return view

    def _view(self, sample: int | None, focus: int | None, random: np.random.Generator) -> _View:
        """With no sample, a view of a rendered street."""
        augment, crop, native_size = self._recipe.augment, self._crop, self._store.native_size
        if sample is None:
            street = FIRST_TRAINING_STREET + int(random.integers(1_000_000))
            image, labels = render_street(native_size, random.uniform(0, 1000), street)
        else:
            image, labels = self._store.read(sample)
        zoom = (native_size[0] * native_size[1] / labels.size) ** 0.5
        warp = random_warp(labels, crop, zoom, focus, augment, random)
        if augment.flip and random.random() < 0.5:
            warp[0] = (0, 0, crop[0] - 1) - warp[0]
            labels = mirrored(labels, self._store.mirror_pairs)
        rows, columns = (math.ceil(side / HINT_STRIDE) for side in crop[::-1])
        hints = np.zeros((rows, columns, HINT_WIDTH if self._store.has_hints else 0), np.float32)
        if self._store.has_hints and sample is not None:
            hints = _warp_hints(self._store.hints(sample), size_of(labels), warp, (rows, columns))
        image, labels = warp_pair(image, labels, warp, crop)
        return _View(image, labels, hints)


def _warp_hints(hints: NDArray[np.float16], size: Size, warp: Warp, shape: Size) -> Hints:
    """`warp` takes pixels of the image, which has `size`, to pixels of the crop."""
    rows, columns = np.indices(shape)
    centres = (np.dstack([columns, rows]) + 0.5) * HINT_STRIDE - 0.5
    sources = cv2.transform(centres, cv2.invertAffineTransform(warp))
    grid = torch.from_numpy(2 * (sources + 0.5) / size - 1).float()
    maps = torch.from_numpy(hints).float().movedim(-1, 0)
    cells = functional.grid_sample(
        maps[None], grid[None], padding_mode="border", align_corners=False
    )
    return (cells[0].movedim(0, -1) * (grid.abs() <= 1).all(-1, keepdim=True)).numpy()


def _paste(source: _View, target: _View, where: Pixels) -> None:
    """`where` holds 0 and 1."""
    cv2.copyTo(source.image, where, target.image)
    cv2.copyTo(source.labels, where, target.labels)
    cover = cv2.resize(255 * where, size_of(target.hints), interpolation=cv2.INTER_AREA) / 255
    target.hints[cover > 0.1] = 0
    target.hints[cover > 0.5] = source.hints[cover > 0.5]


def _random_box(crop: Size, random: np.random.Generator) -> Pixels:
    width, height = (int(side * random.uniform(0.3, 0.8)) for side in crop)
    left, top = random.integers(crop[0] - width), random.integers(crop[1] - height)
    box = np.zeros(crop[::-1], np.uint8)
    box[top : top + height, left : left + width] = 1
    return box


@lru_cache(maxsize=4)
def _order(count: int, *seed: int) -> NDArray[np.int64]:
    return np.random.default_rng([*seed, 2]).permutation(count)
