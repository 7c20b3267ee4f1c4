"""Labels as pictures, for people to look at."""

from collections.abc import Sequence

import cv2
import numpy as np

from pidnet_ros.model.labels import Color
from pidnet_ros.types import Pixels

DEFAULT_OVERLAY_ALPHA = 0.5


def colorize(labels: Pixels, colors: Sequence[Color]) -> Pixels:
    """An id with no class is black."""
    table = np.zeros((256, 1, 3), np.uint8)
    table[: len(colors), 0] = colors
    return cv2.applyColorMap(labels, table)


def overlay(rgb: Pixels, colored: Pixels, alpha: float = DEFAULT_OVERLAY_ALPHA) -> Pixels:
    return cv2.addWeighted(rgb, 1 - alpha, colored, alpha, 0)
