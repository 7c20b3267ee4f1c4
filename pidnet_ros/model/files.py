"""Model files. Opening one of ours imports no torch until its network is asked for."""

import hashlib
import json
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import safetensors.numpy

from pidnet_ros.atomic import write_atomically
from pidnet_ros.errors import ModelError, one_line
from pidnet_ros.model.info import CAMVID_LICENCE, ModelInfo
from pidnet_ros.model.tensors import Tensors, is_safetensors

if TYPE_CHECKING:
    from pidnet_ros.model.network import PIDNet

_WEIGHTS = Path(__file__).parents[1] / "weights"
PACKAGED_MODELS = {
    "default": _WEIGHTS / "pidnet_s_camvid.safetensors",
    "fast": _WEIGHTS / "pidnet_s_fast.safetensors",
}
DEFAULT_MODEL = PACKAGED_MODELS["default"]
MAX_FILE_BYTES = 2 << 30
_MAX_HEADER_BYTES = 100_000_000  # as in safetensors
_METADATA_KEY = "pidnet_ros"
# By digest. Format version 1 had no field for it.
_VERSION_1_LICENCES = {
    "7e9d73fb685ea4131fd2633241665df681356c5da8bb8a42073450ad3c80b257": CAMVID_LICENCE
}


@dataclass(frozen=True, eq=False)
class Model:
    info: ModelInfo
    tensors: Tensors = field(repr=False)
    name: str = "model"

    @classmethod
    def from_network(cls, info: ModelInfo, network: "PIDNet") -> "Model":
        tensors = {
            name: tensor.cpu().numpy().copy()
            for name, tensor in network.state_dict().items()
            if tensor.is_floating_point()
        }
        return cls(info, tensors)

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of all that decides the results, whatever file it came from."""
        return _sha256(self.info.identity(), self.tensors)

    def network(self) -> "PIDNet":
        """A new fp32 network in eval mode. The tensors must fit it exactly."""
        from pidnet_ros.model.strict import load_network

        try:
            return load_network(self.info, self.tensors)
        except ModelError as error:
            raise ModelError(f"cannot load {self.name}: {error}") from error

    def in_fp16(self) -> "Model":
        """Half the size. A tensor that would overflow stays as it is."""
        largest = np.finfo(np.float16).max
        tensors = {
            name: tensor.astype(np.float16) if np.abs(tensor).max() <= largest else tensor
            for name, tensor in self.tensors.items()
        }
        return Model(self.info, tensors, self.name)

    def to_bytes(self) -> bytes:
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        stored = json.loads(self.info.to_json())
        stored["checksum"] = _checksum(stored, tensors)
        return safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(stored)})

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes(), durable=True)


def model_path(model: str | os.PathLike[str] | None) -> Path:
    """The file for a path or a packaged model's name. A file called `default` is `./default`."""
    name = os.fspath(model or "default")
    # A Path drops the `./`, so there the file wins.
    if name in PACKAGED_MODELS and not (isinstance(model, os.PathLike) and os.path.isfile(model)):
        return PACKAGED_MODELS[name]
    return Path(os.path.expanduser(name))


def open_model(path: str | os.PathLike[str] | None = None) -> Model:
    """Read our format, or a checkpoint of the authors' or mmsegmentation's. None is `default`."""
    file = model_path(path)
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ModelError(f"it is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
        if not file.is_file():
            raise ModelError("it is not a file")
        info, tensors = _parse(file.read_bytes())
    except OSError as error:
        names = f"; packaged models: {', '.join(PACKAGED_MODELS)}"
        advice = "" if file.suffix else names
        raise ModelError(f"cannot read the model {file}: {error.strerror}{advice}") from error
    except ModelError as error:
        raise ModelError(f"cannot load {file}: {error}") from error
    return Model(info, tensors, str(file))


def _parse(content: bytes) -> tuple[ModelInfo, Tensors]:
    text = _stored_metadata(content) if is_safetensors(content) else None
    if text is None:
        from pidnet_ros.model.importers.conversion import import_checkpoint
        from pidnet_ros.model.importers.torch_files import read_checkpoint

        return import_checkpoint(read_checkpoint(content))

    info, tensors = ModelInfo.from_json(text), _stored_tensors(content)
    stored = json.loads(text)
    checksum = stored.pop("checksum", None)
    if checksum is None and stored["format_version"] == 1:
        _refuse_zeroed_layers(tensors)
        licence = info.licence or _VERSION_1_LICENCES.get(Model(info, tensors).digest)
        return replace(info, licence=licence), tensors
    # Keys that we do not know are in a later release's checksum, but not if a tool added them.
    candidates = (stored, json.loads(info.to_json()))
    if not any(_checksum(fields, tensors) == checksum for fields in candidates):
        raise ModelError("it is damaged or was edited: its checksum does not match; copy it again")
    return info, tensors


def _stored_metadata(content: bytes) -> str | None:
    # The library gives metadata only for a path, and a file can change between two reads.
    length = int.from_bytes(content[:8], "little")
    try:
        if length > _MAX_HEADER_BYTES:
            raise ValueError(f"it claims {length} bytes")
        header = msgspec.json.decode(content[8 : 8 + length], type=_Header)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ModelError(f"its header is truncated or damaged ({one_line(error)})") from error
    return (header.metadata or {}).get(_METADATA_KEY)


class _Header(msgspec.Struct):
    metadata: dict[str, str] | None = msgspec.field(default=None, name="__metadata__")


def _stored_tensors(content: bytes) -> Tensors:
    try:
        tensors = safetensors.numpy.load(content)
    except Exception as error:  # its own error, or NumPy's for a type or a shape
        raise ModelError(f"it is truncated or damaged ({one_line(error)})") from error
    for name, tensor in tensors.items():
        if tensor.dtype.kind != "f":
            raise ModelError(f"it is damaged: the tensor {name} holds {tensor.dtype}")
    return tensors


def _refuse_zeroed_layers(tensors: Tensors) -> None:
    """With no checksum, this still finds the zeros that an interrupted copy leaves."""
    for name in sorted(tensors):
        layer, _, part = name.rpartition(".")
        scale = tensors.get(f"{layer}.weight", 1)
        if part == "running_var" and not tensors[name].any() and not np.any(scale):
            raise ModelError(f"it is damaged: {layer} holds only zeros; copy it again")


def _checksum(fields: dict[str, Any], tensors: Tensors) -> str:
    return _sha256(json.dumps(fields, sort_keys=True), tensors)


def _sha256(text: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode())
        digest.update(np.ascontiguousarray(tensor).data)
    return digest.hexdigest()
