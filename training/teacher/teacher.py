"""A backbone with a head fitted to the user's labels: too slow for a robot, but quick to learn."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pidnet_ros.evaluation.calibration import spread
from pidnet_ros.model.labels import IGNORE
from pidnet_ros.overlap import overlapped
from pidnet_ros.types import Pixels, size_of
from pidnet_training.data.augment import another_camera, draw, mirrored, random_warp, warp_pair
from pidnet_training.data.store import SampleStore
from pidnet_training.recipe import Recipe
from pidnet_training.teacher.backbone import Backbone
from pidnet_training.teacher.head import View, fit_to_masks, fit_to_strokes

_WHOLE_MASK_SHARE = 0.4  # of a frame's pixels. With fewer labelled, it counts as strokes
_CLOSE_UP_SCALE = (2.0, 3.5)


class Teacher:
    def __init__(self, backbone: Backbone, store: SampleStore, recipe: Recipe) -> None:
        assert recipe.teacher
        self._backbone, self._recipe, self._settings = backbone, recipe, recipe.teacher
        self._mirror_pairs = store.mirror_pairs
        chosen = _covering(store.class_pixels, self._settings.fitting_frames)
        views = (pair for index in chosen for pair in self._views(index, *store.read(index)))
        pairs = itertools.chain(views, self._close_ups(store))
        seen = overlapped(lambda pair: (self._view(pair[0]), pair[1]), pairs)
        count = len(chosen) * self._settings.views + self._settings.close_ups
        examples = list(tqdm(seen, "teacher", count, leave=False, disable=None))

        classes = store.class_pixels.shape[1]
        whole = sum(np.mean(labels != IGNORE) > _WHOLE_MASK_SHARE for _, labels in examples)
        self._head: Callable[[View], Tensor]
        if 2 * whole < len(examples):
            self._head = fit_to_strokes(examples, classes)
        else:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(recipe.seed)
                width, steps = self._settings.head_width, self._settings.head_steps
                self._head = fit_to_masks(examples, classes, width, steps)

    def _view(self, rgb: Pixels) -> View:
        return View.of(rgb, self._backbone(rgb))

    @torch.no_grad()
    def probabilities(self, rgb: Pixels, features: Tensor) -> Tensor:
        """Classes x rows x columns, from a picture and the backbone's features of it."""
        probabilities = self._head(View.of(rgb, features))
        if not self._settings.mirrored_pass:
            return probabilities
        order = mirrored(np.arange(len(probabilities), dtype=np.uint8), self._mirror_pairs)
        other = self._head(self._view(np.ascontiguousarray(rgb[:, ::-1])))
        return (probabilities + other[order.tolist()].flip(2)) / 2

    def _views(self, index: int, image: Pixels, labels: Pixels) -> Iterator[tuple[Pixels, Pixels]]:
        """The frame itself, then in turn its mirror image and the frame, at random after those."""
        augment, size = self._recipe.augment, size_of(image)
        random = np.random.default_rng([self._recipe.seed, index, 3])
        for number in range(self._settings.views):
            picture, ids = image, labels
            if number % 2 and augment.flip:
                picture, ids = image[:, ::-1].copy(), mirrored(labels[:, ::-1], self._mirror_pairs)
            if number > augment.flip:
                warp = random_warp(ids, size, 1, None, augment, random)
                picture, ids = warp_pair(picture, ids, warp, size)
                picture = another_camera(picture, augment, random)
            yield picture, ids

    def _close_ups(self, store: SampleStore) -> Iterator[tuple[Pixels, Pixels]]:
        """Of each class in turn. Features hold their place, so frames teach "low down is road"."""
        augment = replace(self._recipe.augment, scale=_CLOSE_UP_SCALE)
        random = np.random.default_rng([self._recipe.seed, 4])
        present = np.flatnonzero(store.class_pixels.any(axis=0)).tolist()
        for focus in itertools.islice(itertools.cycle(present), self._settings.close_ups):
            image, labels = store.read(draw(np.sqrt(store.class_pixels[:, focus]), random))
            warp = random_warp(labels, size_of(image), 1, focus, augment, random)
            picture, ids = warp_pair(image, labels, warp, size_of(image))
            yield another_camera(picture, augment, random), ids


def _covering(class_pixels: np.ndarray, wanted: int) -> list[int]:
    """Evenly spaced frames, and for each class that they lack the frame with most of it."""
    chosen = spread(len(class_pixels), wanted)
    lacking = (class_pixels[chosen].sum(axis=0) == 0) & class_pixels.any(axis=0)
    return sorted({*chosen, *class_pixels.argmax(axis=0)[lacking].tolist()})
