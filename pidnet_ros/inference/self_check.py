"""Comparing a new engine with the float network."""

import numpy as np
import torch

from pidnet_ros.data.street import render_street
from pidnet_ros.errors import BackendError
from pidnet_ros.inference.backends import Engine
from pidnet_ros.model.files import Model
from pidnet_ros.model.network import normalise
from pidnet_ros.types import Floats, Size

# Limits on the logits' RMS error over their RMS: a few times what a sound engine gives.
_TOLERANCES = {"fp32": 1e-3, "fp16": 0.02, "bf16": 0.08, "int8": 0.25}
_STREET = 7


def self_check(engine: Engine, model: Model, size: Size, precision: str) -> None:
    image, _ = render_street(size, seed=_STREET)
    outputs = engine(image)
    expected = _float_outputs(model, torch.from_numpy(image))
    for name, actual, wanted in zip(("class", "boundary"), outputs, expected, strict=False):
        if actual.shape != wanted.shape:
            raise BackendError(f"its {name} logits have shape {actual.shape}, not {wanted.shape}")
        error = _rms(actual - wanted) / max(_rms(wanted), 0.1)
        if not error <= _TOLERANCES[precision]:  # NaN fails too
            raise BackendError(
                f"it fails its self-check: the {name} logits differ from the float network's by "
                f"{error:.1%}, and the limit is {_TOLERANCES[precision]:.1%}"
            )


@torch.inference_mode()
def _float_outputs(model: Model, image: torch.Tensor) -> list[Floats]:
    """From the network as trained, so that the deploy graph is checked as well."""
    logits = model.network()(normalise(image[None], model.info))
    heads = (head for head in (logits.main, logits.boundary) if head is not None)
    return [head[0].permute(1, 2, 0).numpy() for head in heads]


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))
