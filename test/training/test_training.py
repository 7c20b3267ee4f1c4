import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from samples import SHAPE_CLASSES, made_up_dinov2, shapes, shapes_dataset, street_dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pidnet_ros import InputError, ModelError, Segmenter
from pidnet_ros.data.datasets.discovery import open_dataset
from pidnet_ros.model.files import open_model
from pidnet_ros.model.labels import CAMVID
from pidnet_ros.model.network import normalise
from pidnet_training.__main__ import main
from pidnet_training.data.survey import survey
from pidnet_training.recipe import DataRecipe, load_recipe
from pidnet_training.starts.resnet_fit import ResNet18, _telling_channels
from pidnet_training.starts.start import make_start

QUICK = [
    "finetune",
    "epochs=4",
    "epoch_images=32",
    "batch_size=4",
    "crop=[64, 64]",
    "optimizer.rate=0.01",
]
TRAIN = ["-m", "pidnet_training"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return shapes_dataset(tmp_path_factory.mktemp("shapes"), sizes=((96, 64), (96, 64), (120, 80)))


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    subprocess.run([sys.executable, *TRAIN, *QUICK, "--data", data, "-o", output], check=True)
    return output


@pytest.fixture(scope="module")
def hints(tmp_path_factory):
    return f"hints={made_up_dinov2(tmp_path_factory.mktemp('teacher') / 'dinov2.pt')}"


def accuracy(model_path):
    image, labels = shapes(99)
    return np.mean(Segmenter(model_path, "torch")(image).labels == labels)


def test_one_command_gives_a_model_of_the_users_classes(run):
    info = open_model(run / "model.safetensors").info
    assert (info.labels.names, info.native_size) == (SHAPE_CLASSES, (96, 64))
    assert info.int8.against_truth
    assert (info.licence, info.non_commercial) == (open_model().info.licence, True)
    assert set(info.trained_on) > set(open_model().info.trained_on)
    assert accuracy(run / "model.safetensors") > 0.9
    tags = EventAccumulator(str(run / "tensorboard")).Reload().Tags()
    assert {"loss", "validation/miou", "iou/crate"} <= set(tags["scalars"])
    assert tags["images"]


def test_the_node_publishes_the_new_classes(run, robot):
    robot.start(model=run / "model.safetensors")
    assert robot.diagnostics(lambda report: "classes" in report)["classes"] == "floor, crate, ball"


def test_a_killed_run_ends_with_the_same_weights(run, data, tmp_path):
    command = [sys.executable, *TRAIN, *QUICK, "--data", data, "-o", tmp_path]
    for how, line in ((signal.SIGKILL, "epoch 2/4"), (signal.SIGINT, "epoch 3/4")):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert any(line in printed for printed in process.stderr)
            time.sleep(0.1)
            process.send_signal(how)
            assert "Traceback" not in process.stderr.read()
        assert not (tmp_path / "model.safetensors").exists()
    assert "Resuming after epoch" in subprocess.check_output(
        command, stderr=subprocess.STDOUT, text=True
    )
    for name in ("model.safetensors", "best.safetensors"):
        assert (tmp_path / name).read_bytes() == (run / name).read_bytes()
    left, right = (torch.load(f / "last.pt", weights_only=True)["learner"] for f in (run, tmp_path))
    torch.testing.assert_close(left["network"], right["network"], rtol=0, atol=0)


def test_pruning_keeps_the_accuracy_and_resumes_without_its_start(run, data, hints, tmp_path):
    start, output = tmp_path / "start.safetensors", tmp_path / "pruned"
    start.write_bytes((run / "model.safetensors").read_bytes())
    arguments = ["prune", *QUICK[1:-1], hints, f"start={start}", "--data", data, "-o", output]
    with subprocess.Popen([sys.executable, *TRAIN, *arguments], stderr=subprocess.PIPE) as process:
        assert any(b"epoch 2/4" in printed for printed in process.stderr)
        process.kill()
    size = start.stat().st_size
    start.unlink()
    assert main(list(map(str, arguments))) == 0
    assert (output / "model.safetensors").stat().st_size < 0.7 * size
    assert accuracy(output / "model.safetensors") > accuracy(run / "model.safetensors") - 0.03


def test_a_teacher_that_cannot_teach_is_refused_before_anything_is_saved(data, tmp_path, capsys):
    assert main(["prune", "--data", str(data), "-o", str(tmp_path)]) == 1
    assert "set start to a model trained on this data" in capsys.readouterr().err
    assert main([*QUICK, "hints=absent.pt", "--data", str(data), "-o", str(tmp_path)]) == 1
    assert "cannot find the DINOv2 file" in capsys.readouterr().err
    assert not (tmp_path / "last.pt").exists()


def test_a_folder_with_other_work_is_left_alone(run, data, tmp_path, capsys):
    before = (run / "last.pt").read_bytes()
    assert main([*QUICK, "epochs=9", "--data", str(data), "-o", str(run)]) == 1
    assert "differs in epochs (it was 4)" in capsys.readouterr().err
    assert (run / "last.pt").read_bytes() == before

    (tmp_path / "model.safetensors").write_text("mine")
    assert main([*QUICK, "--data", str(data), "-o", str(tmp_path)]) == 1
    assert (tmp_path / "model.safetensors").read_text() == "mine"


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_the_papers_loss_trains_from_scratch(optimizer, data, tmp_path, monkeypatch):
    monkeypatch.setattr("pidnet_training.release.calibrate", lambda model, *frames: model)
    small = [*QUICK[1:], "epochs=8", "data.native_size=null", "start=scratch"]
    arguments = ["camvid_s", *small, f"optimizer.name={optimizer}", "data.validation_split=null"]
    assert main([*arguments, "--data", str(data), "-o", str(tmp_path)]) == 0
    losses = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert losses[-1].value < 0.8 * losses[0].value


def test_a_start_keeps_the_rows_of_classes_with_the_same_name(tmp_path):
    root = shapes_dataset(tmp_path, 5)
    (root / "classes.txt").write_text("road\ncrate\nsky")
    surveyed = survey(open_dataset(root), DataRecipe())
    new = make_start(load_recipe("finetune"), surveyed).network.state_dict()
    old = open_model().network().state_dict()
    classifier = "main_head.classify.conv.weight"
    assert torch.equal(new[classifier][[0, 2]], old[classifier][[3, 0]])
    assert torch.equal(new["stem1.conv.weight"], old["stem1.conv.weight"])
    with pytest.raises(InputError, match="variant is m"):
        make_start(load_recipe("finetune", ["variant=m"]), surveyed)


def made_up_resnet18():
    generator = torch.Generator().manual_seed(0)
    layers = {("conv1", "bn1"): (64, 3, 7, 7)}
    for level in range(4):
        width, name = 64 << level, f"layer{level + 1}"
        for block, number in [(0, 1), (0, 2), (1, 1), (1, 2)]:
            inputs = max(64, width // 2) if (block, number) == (0, 1) else width
            layers[f"{name}.{block}.conv{number}", f"{name}.{block}.bn{number}"] = (
                width,
                inputs,
                3,
                3,
            )
        if level:
            layers[f"{name}.0.downsample.0", f"{name}.0.downsample.1"] = (width, width // 2, 1, 1)
    tensors = {}
    for (conv, norm), shape in layers.items():
        weight = torch.randn(shape, generator=generator) / np.prod(shape[1:]) ** 0.5
        tensors |= {f"{conv}.weight": weight}
        tensors |= {f"{norm}.{name}": torch.ones(shape[0]) for name in ("weight", "running_var")}
        tensors |= {f"{norm}.{name}": torch.zeros(shape[0]) for name in ("bias", "running_mean")}
    return tensors


def test_the_warm_start_reproduces_the_teachers_features(tmp_path, street, authors_checkpoint):
    tensors = made_up_resnet18()
    torch.save(tensors, tmp_path / "resnet18.pth")
    (tmp_path / "classes.txt").write_text("\n".join(CAMVID.names))
    surveyed = survey(open_dataset(street_dataset(tmp_path, 5, "train")), DataRecipe())
    overrides = ["crop=[96, 96]", "data.native_size=[160, 120]"]
    start = make_start(
        load_recipe("default", [f"start=resnet18:{tmp_path}/resnet18.pth", *overrides]), surveyed
    )

    images = normalise(torch.from_numpy(street[0][None, ::3, ::3].copy()), start.info)
    resnet, network = ResNet18(tensors), start.network
    with torch.no_grad():
        student = network.stem2(network.stem1(images).relu()).relu()
        student = network.trunk2(network.trunk1(student).relu()).relu()
        teacher = torch.max_pool2d(resnet.conv_norm(images, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for name, stride in [("layer1.0", 1), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)]:
            teacher = resnet.block(teacher, name, stride)[-1].relu()
    likeness = torch.corrcoef(torch.cat([student, teacher], dim=1)[0].flatten(1)).nan_to_num()
    assert (
        likeness[:64, 64:].amax(dim=1).median() > 0.85
    )  # each channel follows one of the teacher's

    with pytest.raises(ModelError, match="not a ResNet-18"):
        make_start(
            load_recipe("default", [f"start=resnet18:{authors_checkpoint()}", *overrides]), surveyed
        )


def test_a_channel_that_repeats_another_is_not_chosen():
    loud, quiet = torch.rand(2, 4, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    assert _telling_channels(torch.cat([9 * loud, 8 * loud, quiet], dim=1), 2)[1] == 2
