"""Scoring a model on labelled images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from pidnet_ros.data.datasets import Sample
from pidnet_ros.data.masks import MaskScheme
from pidnet_ros.errors import InputError
from pidnet_ros.evaluation.metrics import Tally
from pidnet_ros.inference.segmenter import Segmenter
from pidnet_ros.model.labels import IGNORE, LabelSet
from pidnet_ros.overlap import overlapped
from pidnet_ros.types import Pixels


def truth_to_model_ids(truth: LabelSet, model: LabelSet) -> Pixels:
    """A table from the data's class ids to the model's: by name, unless the model has no names."""
    table = np.full(256, IGNORE, np.uint8)
    if model == LabelSet.numbered(len(truth)):
        table[: len(truth)] = range(len(truth))
    elif unknown := [name for name in truth.names if name not in model.names]:
        raise InputError(
            f"the data has classes that the model lacks: {', '.join(unknown)}. The model's are "
            f"{', '.join(model.names)}; rename or ignore the others in a class file"
        )
    else:
        table[: len(truth)] = [model.names.index(name) for name in truth.names]
    return table


def score_samples(
    segmenter: Segmenter, samples: Sequence[Sample], scheme: MaskScheme
) -> dict[str, Any]:
    classes = len(segmenter.class_names)
    to_model_ids = truth_to_model_ids(scheme.labels, segmenter.model.info.labels)

    def tally(sample: Sample) -> Tally:
        image, truth = sample.read(scheme)
        result = segmenter(image)
        return Tally.of_frame(to_model_ids[truth], result.labels, result.boundary, classes)

    tallies = tqdm(overlapped(tally, samples), "scoring", len(samples), leave=False, disable=None)
    return sum(tallies, Tally.empty(classes)).scores(segmenter.class_names)
