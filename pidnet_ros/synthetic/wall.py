"""A wall close ahead, which a low camera often meets and a car's never does."""

import cv2
import numpy as np

from pidnet_ros.types import Pixels, Size


def plain_surface(size: Size, colourfulness: float, random: np.random.Generator) -> Pixels:
    """One colour, unevenly lit, with a camera's grain. `colourfulness` is in levels from grey."""
    paint = random.uniform(20, 210) + random.uniform(-1, 1, 3) * random.uniform(0, colourfulness)
    light = 1 + random.uniform(-1, 1, (3, 3, 1)) * random.uniform(0, 0.4) ** 2
    picture = cv2.resize((paint * light).astype(np.float32), size)
    grain_shape = [max(1, round(side / random.uniform(1, 3))) for side in size[::-1]]
    grain = cv2.resize(random.standard_normal(grain_shape, np.float32), size)
    return (picture + random.uniform(0, 4) * grain[..., None]).clip(0, 255).astype(np.uint8)


def wall_mask(size: Size, random: np.random.Generator) -> Pixels:
    """0 and 1, with some ground left in front of the wall."""
    across, down = np.linspace(-0.5, 0.5, size[0]), np.linspace(0, 1, size[1])[:, None]
    slope, foot = random.uniform(-0.35, 0.35), random.uniform(0.2, 0.92)
    wall = down < foot + slope * across
    if random.random() < 0.15:  # low enough to see over
        wall &= down > foot * random.uniform(0.1, 0.6) + slope * across / 2
    if random.random() < 0.2:  # it ends in view
        wall &= random.choice([-1, 1]) * across < random.uniform(-0.1, 0.4)
    return wall.astype(np.uint8)
