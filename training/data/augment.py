"""Random views of a labelled image."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pidnet_ros.model.labels import IGNORE
from pidnet_ros.types import Pixels, Size, size_of
from pidnet_training.recipe import AugmentRecipe

Warp = NDArray[np.float64]  # 2 x 3, from pixels of the image to pixels of the crop

_PADDING_GREY = (124, 116, 104)


def draw(weights: NDArray[np.float64], random: np.random.Generator) -> int:
    """An index, with a chance in proportion to its weight."""
    return int(random.choice(len(weights), p=weights / weights.sum()))


def random_warp(
    labels: Pixels,
    crop: Size,
    zoom: float,
    focus_class: int | None,
    recipe: AugmentRecipe,
    random: np.random.Generator,
) -> Warp:
    """A scale, a turn and a crop. The crop contains `focus_class` if one is given."""
    stretch = np.exp(random.uniform(-1, 1) * recipe.stretch)
    scale = zoom * np.exp(random.uniform(*np.log(recipe.scale))) * np.array([stretch, 1 / stretch])
    size, view = np.array(size_of(labels)), np.array(crop) / scale
    slack = np.abs(size - view) / 2
    middle = (size - 1) / 2
    places: Any = np.flatnonzero(labels == focus_class) if focus_class is not None else []
    if not len(places):  # a speck may not survive shrinking
        centre = middle + random.uniform(-1, 1, 2) * slack
    else:
        row, column = divmod(int(random.choice(places)), size[0])
        centre = np.array([column, row]) + random.uniform(-0.4, 0.4, 2) * view
        centre = np.clip(centre, middle - slack, middle + slack)

    angle = np.radians(random.uniform(-1, 1) * recipe.rotation_degrees)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale
    return np.column_stack([linear, (np.array(crop) - 1) / 2 - linear @ centre])


def warp_pair(image: Pixels, labels: Pixels, warp: Warp, crop: Size) -> tuple[Pixels, Pixels]:
    scale = np.linalg.norm(warp[:, 1])
    if scale < 0.5:  # a warp reads only four pixels, so it would alias
        image = cv2.blur(image, (int(1 / scale) | 1,) * 2)
    return (
        cv2.warpAffine(image, warp, crop, flags=cv2.INTER_LINEAR, borderValue=_PADDING_GREY),
        cv2.warpAffine(labels, warp, crop, flags=cv2.INTER_NEAREST, borderValue=(IGNORE,)),
    )


def mirrored(labels: Pixels, pairs: tuple[tuple[int, int], ...]) -> Pixels:
    """The ids that these become in a mirror."""
    ids = np.arange(256, dtype=np.uint8)
    for left, right in pairs:
        ids[left], ids[right] = right, left
    return ids[labels] if pairs else np.ascontiguousarray(labels)


def another_camera(image: Pixels, recipe: AugmentRecipe, random: np.random.Generator) -> Pixels:
    """The same scene with other exposure, colour, focus, noise and compression."""

    def factor(strength: float, count: int = 1) -> Pixels:
        return np.exp(random.uniform(-strength, strength, count))

    levels = np.linspace(0, 1, 256)[:, None] ** factor(recipe.exposure)
    levels = (levels - 0.4) * factor(recipe.exposure / 2) + 0.4
    levels = levels * factor(recipe.exposure) * factor(recipe.tint, 3)
    image = cv2.LUT(image, np.clip(255 * levels + 0.5, 0, 255).astype(np.uint8)[None])
    saturation = factor(recipe.saturation)
    to_grey = np.tile([0.299, 0.587, 0.114], (3, 1))
    image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * to_grey)

    if random.random() < recipe.degradation:
        image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.4, 1.4))
    if random.random() < recipe.degradation:
        noise = random.standard_normal(image.shape, np.float32) * random.uniform(2, 9)
        image = cv2.add(image, noise, dtype=cv2.CV_8U)
    if random.random() < recipe.degradation:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(30, 90))]
        decoded = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
        assert decoded is not None
        image = decoded
    return image
