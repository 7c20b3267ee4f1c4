"""Fitting a frame to the network's input."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2

from pidnet_ros.model.architecture import OUTPUT_STRIDE
from pidnet_ros.types import MAX_SIDE, Pixels, Size, size_of

MAX_INPUT_PIXELS = 4096 * 4096


def fit_size(shape: Size, pixels: int) -> Size:
    """The aspect ratio of `shape` at about `pixels` pixels, in multiples of 8."""
    scale = (pixels / (shape[0] * shape[1])) ** 0.5
    width, height = (
        min(MAX_SIDE, OUTPUT_STRIDE * max(1, round(side * scale / OUTPUT_STRIDE))) for side in shape
    )
    return width, height


@dataclass(frozen=True)
class Framing:
    """Bilinear resizing to `picture`, then padding by repeating its edges."""

    picture: Size
    padding: tuple[int, int, int, int]  # left, right, top, bottom

    @classmethod
    def of(cls, input_size: Size, margin: int) -> "Framing":
        """With a margin, the picture spans the outermost output cells."""
        (left, right), (top, bottom) = (_margins(side, margin) for side in input_size)
        picture = input_size[0] - left - right, input_size[1] - top - bottom
        return cls(picture, (left, right, top, bottom))

    def resizes(self, size: Size) -> Iterator[Size]:
        """Bilinear resizing aliases past a factor of two, so a large frame is halved first."""
        while size[0] >= 2 * self.picture[0] and size[1] >= 2 * self.picture[1]:
            size = size[0] // 2, size[1] // 2
            yield size
        if size != self.picture:
            yield self.picture


def network_input(rgb: Pixels, size: Size, margin: int) -> Pixels:
    """A new image of `size`."""
    framing = Framing.of(size, margin)
    for step in framing.resizes(size_of(rgb)):
        rgb = cv2.resize(rgb, step)
    left, right, top, bottom = framing.padding
    return cv2.copyMakeBorder(rgb, top, bottom, left, right, cv2.BORDER_REPLICATE)


def _margins(side: int, margin: int) -> tuple[int, int]:
    if not margin or side <= 2 * OUTPUT_STRIDE:
        return 0, 0
    last_cell = OUTPUT_STRIDE * (math.ceil(side / OUTPUT_STRIDE) - 1) + margin
    return margin, max(0, side - last_cell)
