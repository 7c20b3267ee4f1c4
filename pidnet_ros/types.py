"""Array and size types shared by every layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pidnet_ros.errors import InputError

# uint8 images and maps. OpenCV's stubs do not track the element type, so neither does this.
Pixels = NDArray[Any]
Floats = NDArray[np.float32]
Size = tuple[int, int]  # width, height

MAX_SIDE = 16_384
MAX_PIXELS = 8192 * 8192


def size_of(image: Any) -> Size:
    return image.shape[1], image.shape[0]


def check_size(size: Size, what: str, max_pixels: int = MAX_PIXELS) -> None:
    width, height = size
    if not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE and width * height <= max_pixels):
        raise InputError(
            f"{what} is {width}x{height}; the limits are 1 to {MAX_SIDE} pixels a side "
            f"and {max_pixels:,} in all"
        )
