"""From coarse logits to full-size maps, without ever holding full-size logits.

It equals bilinear upsampling with `align_corners=True`. Logits are rows x columns x channels.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from pidnet_ros.compiled import kernel
from pidnet_ros.types import Floats, Pixels, Size

Spans = tuple[Pixels, Floats]  # along one axis: see `_spans`


def decode_labels(logits: Floats, size: Size) -> Pixels:
    return _upsampled(_fill_winners, logits, size)


def decode_boundary(logits: Floats, threshold: float, size: Size) -> Pixels:
    """255 where the probability is above `threshold`."""
    return _upsampled(_fill_positive, logits[..., 0] - np.float32(logit(threshold)), size)


def decode_confidence(logits: Floats, size: Size) -> Pixels:
    planes = np.ascontiguousarray(logits.transpose(2, 0, 1))  # NumPy reduces short rows slowly
    top = np.float32(255) / np.exp(planes - planes.max(axis=0)).sum(axis=0)
    return _upsampled(_fill_rounded, top, size)


def label_edges(labels: Pixels) -> Pixels:
    """255 in a band, 4 pixels wide, along the edges between ids."""
    gradient = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    return cv2.threshold(gradient, 0, 255, cv2.THRESH_BINARY)[1]


def _upsampled(fill: Callable[..., None], coarse: Floats, size: Size) -> Pixels:
    rows, columns = _spans(coarse.shape[0], size[1]), _spans(coarse.shape[1], size[0])
    output = np.empty(size[::-1], np.uint8)
    fill(coarse, rows, columns, output)
    return output


def positions(points: int, pixels: int) -> tuple[Pixels, Floats]:
    """Along one axis: each pixel's cell, and how far through that cell it lies."""
    position = np.linspace(0, points - 1, pixels)
    cell = np.minimum(position.astype(np.int32), max(points - 2, 0))
    return cell, (position - cell).astype(np.float32)


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


@lru_cache(maxsize=32)
def _spans(points: int, pixels: int) -> Spans:
    """As `positions`, but with each cell's first pixel."""
    cell, fraction = positions(points, pixels)
    return np.searchsorted(cell, np.arange(max(points, 2))), fraction


@kernel
def _winners(scores: Floats) -> Pixels:
    """NumPy's argmax is slow over short rows."""
    winners = np.empty(scores.shape[:2], np.uint8)
    for row in range(scores.shape[0]):
        for column in range(scores.shape[1]):
            best, best_score = 0, scores[row, column, 0]
            for rival in range(1, scores.shape[2]):
                if scores[row, column, rival] > best_score:
                    best, best_score = rival, scores[row, column, rival]
            winners[row, column] = best
    return winners


@kernel
def _fill_winners(scores: Floats, in_y: Spans, in_x: Spans, output: Pixels) -> None:
    (row_starts, down), (column_starts, across) = in_y, in_x
    rows, columns, classes = scores.shape
    width = output.shape[1]
    winners, line = _winners(scores), np.empty(width, np.uint8)
    rivals = np.empty(classes, np.int64)
    start = np.empty(classes, np.float32)
    slope = np.empty(classes, np.float32)
    for top in range(len(row_starts) - 1):
        bottom = min(top + 1, rows - 1)
        # Where a cell's corners agree, so do all its pixels. Paint every cell as if they did.
        for left in range(len(column_starts) - 1):
            value = winners[top, left]
            for x in range(column_starts[left], column_starts[left + 1]):
                line[x] = value
        for y in range(row_starts[top], row_starts[top + 1]):
            for x in range(width):
                output[y, x] = line[x]

        for left in range(len(column_starts) - 1):
            right = min(left + 1, columns - 1)
            corners = (
                winners[top, left],
                winners[top, right],
                winners[bottom, left],
                winners[bottom, right],
            )
            if corners[0] == corners[1] == corners[2] == corners[3]:
                continue
            # A class can win inside a cell and at no corner, unless another beats it at all four.
            count = 0
            for rival in range(classes):
                beaten = False
                for other in corners:
                    beaten |= (
                        (scores[top, left, rival] < scores[top, left, other])
                        & (scores[top, right, rival] < scores[top, right, other])
                        & (scores[bottom, left, rival] < scores[bottom, left, other])
                        & (scores[bottom, right, rival] < scores[bottom, right, other])
                    )
                if not beaten:
                    rivals[count] = rival
                    count += 1
            for y in range(row_starts[top], row_starts[top + 1]):
                for index in range(count):
                    rival = rivals[index]
                    west, east = scores[top, left, rival], scores[top, right, rival]
                    west += down[y] * (scores[bottom, left, rival] - west)
                    east += down[y] * (scores[bottom, right, rival] - east)
                    start[index], slope[index] = west, east - west
                for x in range(column_starts[left], column_starts[left + 1]):
                    best, best_score = 0, start[0] + across[x] * slope[0]
                    for index in range(1, count):
                        score = start[index] + across[x] * slope[index]
                        if score > best_score:
                            best, best_score = index, score
                    output[y, x] = rivals[best]


@kernel
def _widened(coarse: Floats, in_x: Spans) -> Floats:
    """Upsampled along the rows only."""
    column_starts, across = in_x
    rows, columns = coarse.shape
    wide = np.empty((rows, len(across)), np.float32)
    for row in range(rows):
        for left in range(len(column_starts) - 1):
            west, east = coarse[row, left], coarse[row, min(left + 1, columns - 1)]
            for x in range(column_starts[left], column_starts[left + 1]):
                wide[row, x] = west + across[x] * (east - west)
    return wide


@kernel
def _fill_rounded(coarse: Floats, in_y: Spans, in_x: Spans, output: Pixels) -> None:
    (row_starts, down), wide = in_y, _widened(coarse + np.float32(0.5), in_x)
    for top in range(len(row_starts) - 1):
        upper, lower = wide[top], wide[min(top + 1, len(wide) - 1)]
        for y in range(row_starts[top], row_starts[top + 1]):
            fraction = down[y]
            for x in range(output.shape[1]):
                output[y, x] = np.int32(upper[x] + fraction * (lower[x] - upper[x]))


@kernel
def _fill_positive(coarse: Floats, in_y: Spans, in_x: Spans, output: Pixels) -> None:
    (row_starts, down), wide = in_y, _widened(coarse, in_x)
    for top in range(len(row_starts) - 1):
        upper, lower = wide[top], wide[min(top + 1, len(wide) - 1)]
        for y in range(row_starts[top], row_starts[top + 1]):
            fraction = down[y]
            for x in range(output.shape[1]):
                output[y, x] = 255 if upper[x] + fraction * (lower[x] - upper[x]) > 0 else 0
