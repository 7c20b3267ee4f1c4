"""Fitting a frame to the network's input."""

import math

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


def network_input(rgb: Pixels, size: Size, margin: int) -> Pixels:
    """A new image of `size`. With a margin, the picture spans the outermost output cells."""
    (left, right), (top, bottom) = (_margins(side, margin) for side in size)
    width, height = size[0] - left - right, size[1] - top - bottom
    # Bilinear resizing aliases past a factor of two, and halving is far faster than INTER_AREA.
    while rgb.shape[1] >= 2 * width and rgb.shape[0] >= 2 * height:
        rgb = cv2.resize(rgb, (rgb.shape[1] // 2, rgb.shape[0] // 2))
    if size_of(rgb) != (width, height):
        rgb = cv2.resize(rgb, (width, height))
    return cv2.copyMakeBorder(rgb, top, bottom, left, right, cv2.BORDER_REPLICATE)


def _margins(side: int, margin: int) -> tuple[int, int]:
    if not margin or side <= 2 * OUTPUT_STRIDE:
        return 0, 0
    last_cell = OUTPUT_STRIDE * (math.ceil(side / OUTPUT_STRIDE) - 1) + margin
    return margin, max(0, side - last_cell)
