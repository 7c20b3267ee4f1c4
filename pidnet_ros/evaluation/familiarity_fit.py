"""Giving a model the statistics that `result.familiarity` is measured against."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pidnet_ros.inference.familiarity import Familiarity, signature
from pidnet_ros.inference.graph.torch_graph import TorchGraph
from pidnet_ros.inference.graph.tracing import deploy_graph
from pidnet_ros.model.files import Model
from pidnet_ros.model.info import FamiliarityStatistics
from pidnet_ros.types import Floats, Pixels

_AXES, _DECIMALS = 48, 4
_ADDED_VARIANCE = 0.05  # of the mean variance
_MARGIN = 1.1  # held-out frames are often from the same drives, and so nearer than new ones
_FEW_FRAMES_MARGIN = 4  # over their count: a few frames show little of how far others can lie
_MANY_FRAMES = 40  # so many hold a few odd ones, which must not set the limit
_SMALLEST_LIMIT = 0.08  # however alike the fitted frames: another kind of scene lies twice as far
_FULL_WIDTH = 128  # features. With fewer, less is unexplained, and all frames lie nearer


def with_familiarity(model: Model, images: Iterable[Pixels], held_out: Iterable[Pixels]) -> Model:
    """The images are at the network's input size. Neither set may be empty."""
    run = TorchGraph(deploy_graph(model))
    features = (np.array([run(image)[-1].ravel() for image in part]) for part in (images, held_out))
    return replace(model, info=replace(model.info, familiarity=fit_familiarity(*features)))


def fit_familiarity(fitted: Floats, held_out: Floats) -> FamiliarityStatistics:
    """The limit is set by frames that took no part in a fit. Then all frames are fitted.

    So the fewer the frames, the wider the limit, and a model does not doubt its own scenes.
    """
    trial, statistics = Familiarity(_fit(fitted)), _fit(np.concatenate([fitted, held_out]))
    margin = _MARGIN + _FEW_FRAMES_MARGIN / len(held_out)
    share = 0.9 if len(held_out) >= _MANY_FRAMES else 0.95
    limit = margin * np.quantile([trial.distance(features) for features in held_out], share)
    smallest = _SMALLEST_LIMIT * min(1, fitted.shape[1] / _FULL_WIDTH) ** 0.5
    return replace(statistics, limit=max(float(limit), smallest))


def _fit(features: Floats) -> FamiliarityStatistics:
    signatures = signature(features)
    mean = signatures.mean(axis=0)
    _, spreads, directions = np.linalg.svd(signatures - mean, full_matrices=False)
    variances = spreads[:_AXES] ** 2
    added = _ADDED_VARIANCE * np.sum(spreads**2) / len(mean) + 1e-12
    shrinking = 1 - np.sqrt(added / (variances + added))
    axes = (directions[:_AXES] * np.sqrt(shrinking)[:, None]).round(_DECIMALS)
    return FamiliarityStatistics(
        tuple(mean.round(_DECIMALS).tolist()), tuple(map(tuple, axes.tolist())), limit=1.0
    )
