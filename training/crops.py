"""The stream of training examples. Each depends only on the seed, the epoch and its index."""

from functools import lru_cache

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from pidnet_ros.data.street import render_street
from pidnet_ros.types import Pixels, Size
from pidnet_training.augment import another_camera, random_crop
from pidnet_training.loss import boundary_truth
from pidnet_training.recipe import Recipe
from pidnet_training.store import SampleStore

Example = tuple[Pixels, Pixels, Pixels]  # image, labels, boundary truth

_FIRST_TRAINING_STREET = 1000  # the demo and the self-check drive down lower numbers


class Crops(torch.utils.data.Dataset[Example]):
    """One epoch."""

    def __init__(self, store: SampleStore, recipe: Recipe, crop: Size, epoch: int) -> None:
        self._store, self._survey, self._native_size = store, store.survey, store.native_size
        self._recipe, self._crop, self._epoch = recipe, crop, epoch

    def __getitem__(self, index: int) -> Example:
        survey, recipe = self._survey, self._recipe
        random = np.random.default_rng([recipe.seed, self._epoch, index, 1])
        focus_class = None
        if random.random() < recipe.data.rendered_share:
            street = _FIRST_TRAINING_STREET + int(random.integers(1_000_000))
            image, labels = render_street(self._native_size, random.uniform(0, 1000), street)
        else:
            if random.random() < recipe.augment.rare_class_share:
                shares = survey.class_shares
                focus_class = _draw((shares > 0) / np.sqrt(shares + 1e-12), random)
                chosen = _draw(np.sqrt(survey.training_pixels[:, focus_class]), random)
            else:
                lap, place = divmod(index, len(survey.training))
                chosen = _order(len(survey.training), recipe.seed, self._epoch, lap)[place]
            image, labels = self._store.read(chosen)

        zoom = (self._native_size[0] * self._native_size[1] / labels.size) ** 0.5
        image, labels = random_crop(
            image, labels, self._crop, zoom, focus_class, recipe.augment, random
        )
        if recipe.augment.flip and random.random() < 0.5:
            image, labels = cv2.flip(image, 1), self._mirrored_ids()[cv2.flip(labels, 1)]
        return another_camera(image, recipe.augment, random), labels, boundary_truth(labels)

    def _mirrored_ids(self) -> Pixels:
        ids = np.arange(256, dtype=np.uint8)
        for left, right in self._survey.scheme.mirror_pairs:
            ids[left], ids[right] = right, left
        return ids


@lru_cache(maxsize=2)
def _order(count: int, *seed: int) -> NDArray[np.int64]:
    return np.random.default_rng([*seed, 2]).permutation(count)


def _draw(weights: NDArray[np.float64], random: np.random.Generator) -> int:
    return int(random.choice(len(weights), p=weights / weights.sum()))
