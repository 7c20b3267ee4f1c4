"""How like a model's training scenes a frame is."""

import numpy as np
from numpy.typing import NDArray

from pidnet_ros.model.info import FamiliarityStatistics
from pidnet_ros.types import Floats

UNFAMILIAR_BELOW = 0.5


def signature(features: Floats) -> NDArray[np.float64]:
    """Square roots, at unit length. Otherwise a few strong features hide all the rest."""
    roots = np.sqrt(np.maximum(features, 0), dtype=np.float64)
    return roots / (np.linalg.norm(roots, axis=-1, keepdims=True) + 1e-12)


class Familiarity:
    """From a frame's features: near 1 at half the model's limit, 0.5 at it, near 0 at twice it."""

    def __init__(self, statistics: FamiliarityStatistics) -> None:
        self._mean, self._limit = np.array(statistics.mean), statistics.limit
        self._axes = np.array(statistics.axes).reshape(-1, len(self._mean))

    def __call__(self, features: Floats) -> float:
        ratio = min(self.distance(features) / self._limit, 1e6)  # its power must not overflow
        return 1 / (1 + ratio**4)

    def distance(self, features: Floats) -> float:
        """Mahalanobis's, up to a factor: each axis shrinks a direction in which frames varied."""
        offset = signature(features) - self._mean
        return float(np.linalg.norm(offset - self._axes @ offset @ self._axes))
