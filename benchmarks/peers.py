"""What a user could set up without this package, from the same weights. They give labels only."""

import io
import os
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from pidnet_ros.model.files import Model
from pidnet_ros.model.network import PIDNet
from pidnet_ros.types import Pixels, Size

Peer = Callable[[Pixels], Pixels]


def inference_network(model: Model) -> PIDNet:
    """As the authors deploy it, with neither side head."""
    network = model.network()
    network.auxiliary_head = network.boundary_head = None
    return network


def upsampled_labels(logits: Tensor, shape: tuple[int, ...]) -> Tensor:
    upsampled = nn.functional.interpolate(logits, shape, mode="bilinear", align_corners=True)
    return upsampled.argmax(dim=1)[0].to(torch.uint8)


def authors_way(model: Model, device: str = "cpu") -> Callable[..., Pixels]:
    network = inference_network(model).to(device)
    mean, deviation = np.array([model.info.mean, model.info.deviation], np.float32)

    @torch.no_grad()
    def run(rgb: Pixels, shape: tuple[int, ...] | None = None) -> Pixels:
        normalised = (rgb.astype(np.float32) / 255 - mean) / deviation
        batch = torch.from_numpy(normalised.transpose(2, 0, 1).copy())[None].to(device)
        return upsampled_labels(network(batch).main, shape or rgb.shape[:2]).cpu().numpy()

    return run


class WholeJob(nn.Module):
    """From a uint8 image to labels."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = inference_network(model)
        self.register_buffer("mean", 255 * torch.tensor(model.info.mean)[:, None, None])
        self.register_buffer("deviation", 255 * torch.tensor(model.info.deviation)[:, None, None])

    def forward(self, rgb: Tensor) -> Tensor:
        batch = (rgb[None].permute(0, 3, 1, 2).float() - self.mean) / self.deviation
        return upsampled_labels(self.network(batch).main, rgb.shape[:2])


def whole_job_onnx(model: Model, size: Size) -> bytes:
    stream = io.BytesIO()
    example = torch.zeros(size[1], size[0], 3, dtype=torch.uint8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            WholeJob(model).eval(),
            example,
            stream,
            input_names=["rgb"],
            opset_version=17,
            dynamo=False,
        )
    return stream.getvalue()


def onnx_runtime(graph: bytes) -> Peer:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return lambda rgb: session.run(None, {"rgb": rgb})[0]


def openvino_defaults(graph: bytes) -> Peer:
    from pidnet_ros.inference.backends.openvino import import_openvino  # the plain node needs none

    core = import_openvino().Core()
    compiled = core.compile_model(core.read_model(graph), "CPU")
    return lambda rgb: compiled(rgb)[0]
