"""Rebuild the made-up checkpoints whose outputs are stored beside this file.

The tensors have the names and shapes of the PIDNet authors' checkpoints (19 classes, all three
heads). Their values come from a fixed recipe, so no weights need to be stored.

    python checkpoint.py s /tmp/pidnet_s.pt
"""

import json
import sys
import zlib
from pathlib import Path

import numpy as np
import torch


def made_up_tensor(key: str, shape: list[int], salt: str) -> torch.Tensor:
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    random = np.random.RandomState(zlib.crc32(f"{salt}{key}".encode()))
    if len(shape) == 4:
        values = random.normal(0.0, np.prod(shape[1:]) ** -0.5, shape)
        values -= values.mean(
            axis=(1, 2, 3), keepdims=True
        )  # keeps any one class from winning everywhere
    elif key.endswith(("running_var", "weight")):
        values = random.uniform(0.7, 1.4, shape)
    else:
        values = random.normal(0.0, 0.1, shape)
    return torch.from_numpy(values.astype(np.float32))


def made_up_checkpoint(variant: str, salt: str = "") -> dict[str, torch.Tensor]:
    shapes = json.loads(Path(__file__).with_name(f"pidnet_{variant}_keys.json").read_text())
    return {f"model.{key}": made_up_tensor(key, shape, salt) for key, shape in shapes.items()}


def made_up_input(height: int = 136, width: int = 200) -> torch.Tensor:
    """The network's input, already normalised: float32, 1 x 3 x height x width."""
    return torch.from_numpy(
        np.random.RandomState(0).normal(size=(1, 3, height, width)).astype(np.float32)
    )


if __name__ == "__main__":
    torch.save(made_up_checkpoint(sys.argv[1]), sys.argv[2])
