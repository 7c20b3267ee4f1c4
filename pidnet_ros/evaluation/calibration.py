"""Giving a model INT8 ranges, and measuring what they cost."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pidnet_ros.errors import InputError
from pidnet_ros.evaluation.metrics import class_ious, confusion_matrix
from pidnet_ros.inference.decode import decode_labels
from pidnet_ros.inference.framing import fit_size, network_input
from pidnet_ros.inference.graph import Graph
from pidnet_ros.inference.quantize import quantize
from pidnet_ros.inference.ranges import Ranges, activation_ranges, most_sensitive_first
from pidnet_ros.inference.torch_graph import TorchGraph
from pidnet_ros.inference.tracing import deploy_graph
from pidnet_ros.model.files import Model
from pidnet_ros.model.info import MAX_CLASS_COST, MAX_MIOU_COST, Int8Calibration, ModelInfo
from pidnet_ros.types import Floats, Pixels, size_of

logger = logging.getLogger(__name__)

CALIBRATION_FRAMES, MEASURING_FRAMES = 32, 64
_SENSITIVITY_FRAMES = 3
_FLOAT_LAYER_COUNTS = (0, 2, 4, 8, 16)
_HEADROOM = 0.6  # aim below the limits, because other scenes will cost a little more or less
_RAREST_SHARE = 1e-4  # the estimate for a class that is hardly there would be noise


@dataclass(frozen=True)
class CalibrationFrame:
    image: Pixels  # at the network's input size
    truth: Pixels | None

    @classmethod
    def of(cls, info: ModelInfo, rgb: Pixels, truth: Pixels | None = None) -> "CalibrationFrame":
        size = fit_size(size_of(rgb), info.native_size[0] * info.native_size[1])
        return cls(network_input(rgb, size, info.input_margin), truth)


def spread(count: int, wanted: int) -> list[int]:
    """At most `wanted` of the indices below `count`, evenly spaced."""
    return np.linspace(0, count - 1, min(count, wanted)).round().astype(int).tolist()


def calibrate(
    model: Model, calibration: Sequence[CalibrationFrame], held_out: Sequence[CalibrationFrame]
) -> Model:
    """Layers that suffer most stay in float, as few as keep the accuracy on `held_out`."""
    if not calibration or not held_out:
        raise InputError("calibration needs at least two frames, and is better with a hundred")
    graph = deploy_graph(model)
    images = [frame.image for frame in calibration]
    ranges = activation_ranges(graph, images)
    run = TorchGraph(graph)
    reference = [run(frame.image)[0] for frame in held_out]

    attempts: list[Int8Calibration] = []
    sensitive: list[str] = []
    for count in _FLOAT_LAYER_COUNTS:
        if count and not sensitive:
            few = [images[index] for index in spread(len(images), _SENSITIVITY_FRAMES)]
            sensitive = most_sensitive_first(graph, ranges, few)
        kept = {name: limits for name, limits in ranges.items() if name not in sensitive[:count]}
        attempts.append(_measure(graph, kept, held_out, reference))
        if _share_of_limits(attempts[-1]) <= _HEADROOM:
            break
    int8 = min(attempts, key=_share_of_limits)
    logger.info(
        "INT8 costs %.2f mIoU and at most %.2f points in a class, %s on %d frames, with %d of %d "
        "layers in float. %.1f%% of pixels keep their label. precision=auto %s use it.",
        int8.miou_cost,
        int8.worst_class_cost,
        "measured against truth" if int8.against_truth else "estimated from fp32",
        len(held_out),
        len(ranges) - len(int8.ranges),
        len(ranges),
        100 * int8.agreement,
        "will" if int8.keeps_accuracy else "will not",
    )
    return replace(model, info=replace(model.info, int8=int8))


def _share_of_limits(int8: Int8Calibration) -> float:
    return max(int8.miou_cost / MAX_MIOU_COST, int8.worst_class_cost / MAX_CLASS_COST)


def _measure(
    graph: Graph, ranges: Ranges, frames: Sequence[CalibrationFrame], reference: list[Floats]
) -> Int8Calibration:
    run = TorchGraph(quantize(graph, ranges))
    classes = reference[0].shape[2]
    confusions = np.zeros((2, classes, classes))
    agreement = []
    for frame, exact in zip(frames, reference, strict=True):
        rounded = run(frame.image)[0]
        confusions += [_confusion(logits, frame.truth, exact) for logits in (exact, rounded)]
        agreement.append(np.mean(exact.argmax(axis=2) == rounded.argmax(axis=2)))
    present = confusions[0].sum(axis=1) >= _RAREST_SHARE * confusions[0].sum()
    before, after = (np.array([iou or 0 for iou in class_ious(c)])[present] for c in confusions)
    costs = 100 * (before - after)
    return Int8Calibration(
        ranges,
        miou_cost=float(costs.mean()),
        worst_class_cost=float(costs.max()),
        agreement=float(np.mean(agreement)),
        against_truth=frames[0].truth is not None,
    )


def _confusion(logits: Floats, truth: Pixels | None, exact: Floats) -> NDArray[Any]:
    """With no truth, fp32's probabilities stand in for it.

    Its labels would not do: they count every flipped near-tie as a loss, though half are gains.
    """
    classes = logits.shape[2]
    if truth is not None:
        return confusion_matrix(truth, decode_labels(logits, size_of(truth)), classes)
    probabilities = torch.from_numpy(exact).softmax(dim=2).flatten(0, 1).numpy()
    return probabilities.T @ np.eye(classes, dtype=np.float32)[logits.argmax(axis=2).ravel()]
