import collections
import json
import os
import re
import subprocess
import sys
import types
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from reference.checkpoint import made_up_checkpoint, made_up_input

from pidnet_ros import ModelError, Segmenter
from pidnet_ros.inference.decode import label_edges
from pidnet_ros.model.architecture import Architecture
from pidnet_ros.model.files import DEFAULT_MODEL, PACKAGED_MODELS, Model, open_model
from pidnet_ros.model.labels import AUTHORS_CAMVID, CAMVID, CITYSCAPES
from pidnet_ros.model.network import PIDNet


@pytest.fixture(scope="module")
def state():
    return made_up_checkpoint("s")


def reopened(tmp_path, checkpoint, **options):
    torch.save(checkpoint, tmp_path / "checkpoint.pt", **options)
    return open_model(tmp_path / "checkpoint.pt")


@pytest.mark.parametrize("name", PACKAGED_MODELS)
def test_a_packaged_model_is_an_fp16_pidnet_s_for_camvid(name):
    model = open_model(name)
    assert model.info.non_commercial
    assert model.info.familiarity
    assert model.info.int8.unsigned.share_of_limits <= 1
    assert model.info.int8.symmetric.share_of_limits <= 1
    assert (model.info.architecture.variant, model.info.labels) == ("s", CAMVID)
    assert {tensor.dtype for tensor in model.tensors.values()} == {np.dtype(np.float16)}
    assert PACKAGED_MODELS[name].stat().st_size < 15 * 2**20


def test_a_saved_model_opens_unchanged(tmp_path):
    model = open_model()
    model.save(tmp_path / "copy.safetensors")
    copy = open_model(tmp_path / "copy.safetensors")
    assert (copy.info, copy.digest) == (model.info, model.digest)
    assert os.listdir(tmp_path) == ["copy.safetensors"]


def test_format_version_1_still_opens(tmp_path, float_model):
    stored = """{"format_version": 1, "architecture": {"variant": "s", "width": 32,
        "pyramid_width": 96, "head_width": 128, "auxiliary_head": true, "boundary_head": true,
        "heads_before_relu": false}, "labels": {"names": NAMES, "colors": COLORS},
        "native_size": [640, 480], "mean": [0.485, 0.456, 0.406],
        "deviation": [0.229, 0.224, 0.225], "boundary_threshold": 0.7, "input_margin": 4,
        "int8": {"ranges": {"stem2": [0.0, 5.5]}, "unsigned": {"miou": 0.1, "worst_class": 0.4,
        "agreement": 0.99}, "symmetric": {"miou": 0.2, "worst_class": 0.7, "agreement": 0.98},
        "against_truth": true}}"""
    stored = stored.replace("NAMES", json.dumps(CAMVID.names))
    stored = stored.replace("COLORS", json.dumps(CAMVID.colors))
    tensors = Model.from_network(float_model.info, PIDNet(Architecture.of("s"), 11)).tensors
    safetensors.numpy.save_file(tensors, tmp_path / "v1", {"pidnet_ros": stored})
    model = open_model(tmp_path / "v1")
    model.network()
    fields = json.loads(model.info.identity())
    assert (fields["architecture"].pop("inner_widths"), fields["int8"].pop("narrow")) == ({}, None)
    assert fields == json.loads(stored)


def test_reading_metadata_imports_no_torch():
    code = (
        "import sys; from pidnet_ros.model.files import open_model; "
        "print(len(open_model().info.labels), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "11 False\n"


@pytest.mark.parametrize("form", ["resume", "parallel", "bare", "legacy", "safetensors"])
def test_the_authors_checkpoints_load_in_every_wrapping(form, state, tmp_path, authors_checkpoint):
    stray = {"sem_loss.criterion.weight": torch.ones(19)}
    if form == "safetensors":
        safetensors.torch.save_file(state, tmp_path / "weights.safetensors")
        model = open_model(tmp_path / "weights.safetensors")
    else:
        checkpoint = {
            "resume": {"epoch": 3, "best_mIoU": np.float64(0.7), "state_dict": state | stray},
            "parallel": {f"module.{key}": value for key, value in (state | stray).items()},
            "bare": collections.OrderedDict((key[6:], value) for key, value in state.items()),
            "legacy": state,
        }[form]
        model = reopened(tmp_path, checkpoint, _use_new_zipfile_serialization=form != "legacy")
    assert model.digest == open_model(authors_checkpoint()).digest
    assert model.info.labels == CITYSCAPES


def test_the_class_count_is_read_from_the_tensors(state, tmp_path):
    def with_classes(count):
        classifier = re.compile(r"(final_layer|seghead_p)\.conv2")
        return {k: v[:count] if classifier.search(k) else v for k, v in state.items()}

    assert reopened(tmp_path, with_classes(11)).info.labels == AUTHORS_CAMVID
    assert len(reopened(tmp_path, with_classes(4)).info.labels) == 4


def test_with_no_boundary_head_the_mask_is_the_labels_edges(state, tmp_path, street, caplog):
    model = reopened(tmp_path, {k: v for k, v in state.items() if "seghead" not in k})
    result = Segmenter(model, "torch", "fp32", (96, 64))(street[0])
    assert np.array_equal(result.boundary, label_edges(result.labels))
    assert "no boundary head" in caplog.text


def as_mmsegmentation(key):
    """Written from the authors' names, apart from the importer, which starts from ours."""
    conv_bn = {"0": "conv", "1": "bn"}
    head = {"final_layer": "i", "seghead_p": "p", "seghead_d": "d"}
    top, *rest, leaf = key.split(".")[1:]
    if top in head:
        classifier = "conv_seg" if top == "final_layer" else f"{head[top]}_cls_seg"
        parts = {"bn1": "conv.bn", "conv1": "conv.conv", "bn2": "norm"}
        name = f"{head[top]}_head.{parts[rest[0]]}" if rest[0] in parts else classifier
        return f"decode_head.{name}.{leaf}"
    if top == "conv1":
        name = f"stem.{int(rest[0]) // 3}.{conv_bn[str(int(rest[0]) % 3)]}"
    elif top.startswith("layer"):
        stage, branch = int(top[5]), {"": "i", "_": "p", "_d": "d"}[top[6:]]
        prefix = f"stem.{2 * stage}" if stage < 3 else f"{branch}_branch_layers.{stage - 3}"
        inner = re.sub(r"^(conv|bn)(\d)", r"conv\2.\1", conv_bn.get(rest[-1], rest[-1]))
        name = ".".join([prefix, *rest[:-1], inner])
    elif top[:-1] in ("compression", "diff", "pag"):
        embedding = [{"f_x": "f_p", "f_y": "f_i"}[part] for part in rest[:-1]]
        name = ".".join([f"{top[:-1]}_{int(top[-1]) - 2}", *embedding, conv_bn[rest[-1]]])
    elif rest[0] in ("conv_p", "conv_i"):
        name = f"dfm.f_{rest[0][-1]}.{conv_bn[rest[1]]}"
    else:
        unit = re.sub(r"scale([1-4])", r"scales.\1.1", rest[0]).replace("scale0", "scales.0")
        unit = re.sub(r"process(\d)", lambda m: f"processes.{int(m[1]) - 1}", unit)
        unit = unit.replace("scale_process", "processes")
        name = f"{top}.{unit}.{'bn' if int(rest[1]) < 2 else 'conv'}"
    return f"backbone.{name}.{leaf}"


@pytest.mark.parametrize("variant", "sl")
def test_mmsegmentation_checkpoints_load_without_mmengine(variant, tmp_path, monkeypatch):
    state = made_up_checkpoint(variant)
    biases = ("model.conv1.0.bias", "model.conv1.3.bias")
    authors = reopened(tmp_path, state | {key: torch.zeros_like(state[key]) for key in biases})

    mmengine = types.ModuleType("mmengine")
    mmengine.HistoryBuffer = type("HistoryBuffer", (), {"__module__": "mmengine"})
    history = mmengine.HistoryBuffer()
    history.values = np.arange(3.0)
    names = [f"thing {index}" for index in range(19)]
    checkpoint = {
        "state_dict": {as_mmsegmentation(k): v for k, v in state.items() if k not in biases},
        "meta": {"dataset_meta": {"classes": names, "palette": [[1, 2, 3]] * 19}},
        "message_hub": {"loss": history},
    }
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "mmengine", mmengine)
        torch.save(checkpoint, tmp_path / "mmseg.pth")
    model = open_model(tmp_path / "mmseg.pth")

    assert list(model.info.labels.names) == names
    with torch.no_grad():
        ours, theirs = (m.network()(made_up_input(64, 64)) for m in (model, authors))
    assert torch.equal(ours.main, theirs.main)
    assert not torch.allclose(ours.boundary, theirs.boundary)  # read before the ReLU


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoints_code_never_runs(zipped, state, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    checkpoint = {"state_dict": state, "hook": MakesFolder()}
    reopened(tmp_path, checkpoint, _use_new_zipfile_serialization=zipped).network()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.layer3.1.conv2.weight": None}, "1 missing tensor: layer3.1.conv2.weight"),
        ({"model.conv1.0.weight": None}, "1 missing tensor: conv1.0.weight"),
        ({"model.seghead_d.conv2.weight": None}, "1 missing tensor: seghead_d.conv2.weight"),
        ({"model.final_layer.conv2.weight": None}, "final_layer.conv2.weight is missing"),
        ({"model.layer9.weight": torch.ones(2)}, "1 extra tensor: layer9.weight"),
        ({"model.diff3.1.bias": torch.ones(5)}, r"diff3.1.bias has shape \(5,\), not \(32,\)"),
        ({"model.diff3.1.bias": torch.full((32,), torch.nan)}, "NaN or infinite tensor: diff3"),
    ],
)
def test_a_faulty_tensor_is_named(change, message, state, tmp_path):
    with pytest.raises(ModelError, match=message):
        reopened(tmp_path, {k: v for k, v in (state | change).items() if v is not None})


def test_our_own_files_are_checked_as_strictly(tmp_path):
    model = open_model()
    tensors = {name: value for name, value in model.tensors.items() if name != "stem2.conv.bias"}
    replace(model, tensors=tensors).save(tmp_path / "model.safetensors")
    with pytest.raises(
        ModelError, match=r"model\.safetensors: 1 missing tensor: stem2\.conv\.bias"
    ):
        Segmenter(tmp_path / "model.safetensors")


def test_other_files_are_refused_with_the_reason(tmp_path, authors_checkpoint):
    path = tmp_path / "model"
    newer = {"pidnet_ros": json.dumps({"format_version": 99})}
    for content, message in [
        (DEFAULT_MODEL.read_bytes()[:-100], "truncated"),
        (DEFAULT_MODEL.read_bytes()[:200], "truncated"),
        (authors_checkpoint().read_bytes()[:100_000], "truncated"),
        (b"<html>Download quota exceeded</html>", "neither a safetensors file nor"),
        (safetensors.torch.save({"conv1.weight": torch.ones(1)}), "another network's"),
        (safetensors.torch.save({"a": torch.ones(1)}, newer), "format version 99.*upgrade"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ModelError, match=message):
            open_model(path)
    with pytest.raises(ModelError, match="pickled object"):
        reopened(tmp_path, torch.nn.Conv2d(1, 1, 1))
    with pytest.raises(ModelError, match="No such file"):
        open_model(tmp_path / "absent")


def test_torchscript_is_refused(tmp_path):
    torch.save({}, tmp_path / "script.pt")
    # torch no longer writes such programs, and knows one by this entry.
    with zipfile.ZipFile(tmp_path / "script.pt", "a") as archive:
        archive.writestr("script/constants.pkl", b"")
    with pytest.raises(ModelError, match="TorchScript"):
        open_model(tmp_path / "script.pt")


@pytest.mark.parametrize(
    "meta",
    [
        {"dataset_meta": {"classes": list("abcdefghijklmnopqrs")}},
        {"dataset_meta": {"classes": list("abcdefghijklmnopqrs"), "palette": [[1, 2, 3]]}},
        {"dataset_meta": {"classes": list("abcdefghijklmnopqrs"), "palette": np.ones((19, 3))}},
        {"CLASSES": tuple("abcdefghijklmnopqrs"), "PALETTE": None},
        {"CLASSES": tuple("abcdefghijklmnopqrs"), "PALETTE": [[1.0, 0.0, 0.0]] * 19},
    ],
)
def test_class_names_are_kept_with_no_usable_palette(meta, state, tmp_path):
    info = reopened(tmp_path, {"state_dict": state, "meta": meta}).info
    assert "".join(info.labels.names) == "abcdefghijklmnopqrs"
    assert (len(set(info.labels.colors)), info.licence) == (19, None)
