import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from samples import made_up_dinov2, save_mask, shapes, shapes_dataset, torchrun

from pidnet_ros import InputError, ModelError, Segmenter
from pidnet_ros.data.datasets.discovery import open_dataset
from pidnet_ros.data.images import write_image
from pidnet_ros.model.files import open_model
from pidnet_ros.synthetic.street import render_street
from pidnet_training import trainer
from pidnet_training.__main__ import main
from pidnet_training.checkpoint import Checkpoint
from pidnet_training.data.store import SampleStore
from pidnet_training.data.survey import survey
from pidnet_training.recipe import load_recipe
from pidnet_training.teacher import feature_cache, teacher
from pidnet_training.teacher.backbone import Backbone
from pidnet_training.teacher.head import View, fit_to_masks, fit_to_strokes
from pidnet_training.teacher.teacher import Teacher

CPU = torch.device("cpu")
QUICK = [
    "teach",
    "epochs=4",
    "epoch_images=64",
    "batch_size=4",
    "crop=[64, 64]",
    "optimizer.rate=0.01",
]


def strokes_of(labels):
    """Every fourth row, well inside each shape."""
    kernel = np.ones((5, 5), np.uint8)
    inside = cv2.erode(labels, kernel) == cv2.dilate(labels, kernel)
    return np.where(inside & (np.arange(len(labels)) % 4 == 0)[:, None], labels, np.uint8(255))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return made_up_dinov2(tmp_path_factory.mktemp("teacher") / "dinov2.pt")


@pytest.fixture(scope="module")
def command(weights, tmp_path_factory):
    root = shapes_dataset(tmp_path_factory.mktemp("strokes"), 4)
    for index in range(4):
        save_mask(root / f"masks/frame_{index}.png", strokes_of(shapes(index)[1]))
    for index in range(3, 24):
        write_image(root / f"unlabelled/{index}.png", shapes(index)[0])
    write_image(root / "unlabelled/covered.png", np.zeros((64, 96, 3), np.uint8))
    return [*QUICK, f"teacher.backbone={weights}", "--data", str(root)]


def accuracy(model_path):
    image, labels = shapes(99)
    return np.mean(Segmenter(model_path, "torch")(image).labels == labels)


def test_strokes_and_frames_give_a_model_and_a_stopped_run_the_same_one(
    command, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("pidnet_training.release.calibrate", lambda model, *frames: model)
    fitted, fit = [], Teacher.__init__
    monkeypatch.setattr(
        Teacher, "__init__", lambda *args: fitted.append(len(args[2])) or fit(*args)
    )
    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    assert main([*command, "-o", str(whole)]) == 0
    printed = capsys.readouterr().err
    assert accuracy(whole / "model.safetensors") > 0.9
    assert fitted == [3, 4]  # the score comes from a frame that the first teacher never saw
    summary = json.loads((whole / "summary.json").read_text())
    assert (summary["scored_epoch"], summary["kept_epoch"], summary["scores"]["frames"]) == (
        2,
        4,
        1,
    )
    assert "1 blind frames" in printed
    assert "1 labelled already" in printed
    assert "non-commercial" in printed.splitlines()[-1]
    assert [cv2.imread(str(path)).shape for path in whole.glob("pictures/*")] == [(64, 192, 3)]

    save = Checkpoint.save

    def save_then_stop(checkpoint, path):
        save(checkpoint, path)
        if checkpoint.epochs_done in (1, 3):  # in each round
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer.Checkpoint, "save", save_then_stop)
    assert [main([*command, "-o", str(stopped)]) for _ in range(3)] == [130, 130, 0]
    assert (
        open_model(stopped / "model.safetensors").digest
        == open_model(whole / "model.safetensors").digest
    )


def test_two_processes_teach_one_model(command, tmp_path):
    finished = torchrun("pidnet_training", *command, "-o", tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert finished.stderr.count("epoch 4/4: loss") == 1
    assert accuracy(tmp_path / "model.safetensors") > 0.85
    assert not open_model(tmp_path / "model.safetensors").info.int8.against_truth


def test_dinov2_itself_learns_a_street_from_strokes_and_from_masks():
    try:
        backbone = Backbone("facebook/dinov2-small", "teacher.backbone", CPU, 336 * 252)
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    frames = [render_street((320, 240), metres) for metres in (0, 40, 80)]
    *examples, (view, truth) = [(View.of(rgb, backbone(rgb)), ids) for rgb, ids in frames]
    from_strokes = fit_to_strokes([(seen, strokes_of(ids)) for seen, ids in examples], 11)
    for head in (from_strokes, fit_to_masks(examples, 11, width=16, steps=30)):
        expected = cv2.resize(truth, view.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        assert np.mean(head(view).argmax(dim=0).numpy() == expected) > 0.85


def test_edges_follow_the_picture_within_a_patch_and_an_unpainted_class_never_wins(weights):
    image = np.zeros((112, 140, 3), np.uint8)
    image[:, :60], image[:, 60:] = (200, 30, 30), (30, 30, 200)  # a patch spans 56 to 70
    strokes = np.full((112, 140), 255, np.uint8)
    strokes[50:54, 10:40], strokes[50:54, 90:130] = 0, 2
    view = View.of(image, Backbone(str(weights), "hints", CPU, 112 * 140)(image))
    labels = fit_to_strokes([(view, strokes)], 3)(view).argmax(dim=0)
    assert labels.tolist() == [[0] * 15 + [2] * 20] * 28


def test_a_folder_gives_the_features_of_its_file(weights, tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "MAX_BYTES", 0)
    from_file = Backbone(str(weights), "hints", CPU, 5000)
    from_file._network.save_pretrained(tmp_path)
    image = shapes(500)[0]
    assert torch.equal(Backbone(str(tmp_path), "hints", CPU, 5000)(image), from_file(image))
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match=r"lacks model\.safetensors"):
        Backbone(str(tmp_path), "hints", CPU)


def test_the_cache_keeps_to_its_bound_and_gives_up_old_runs_first(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(feature_cache, "MAX_BYTES", 7000)
    features = np.ones(1000, np.float16)

    def kept_after_writing(*keys):
        cache = feature_cache.FeatureCache()
        for key in keys:
            cache.write(key, features)
        return sorted(path.stem for path in tmp_path.rglob("*.npy"))

    assert kept_after_writing("a1", "a2", "a3", "a4") == ["a1", "a2", "a3"]
    for age, path in enumerate(sorted(tmp_path.rglob("*.npy"))):
        os.utime(path, (age, age))
    assert kept_after_writing("b1") == ["a2", "a3", "b1"]
    next(tmp_path.rglob("a2.npy")).write_bytes(b"")
    assert feature_cache.FeatureCache().read("a2") is None
    assert np.array_equal(feature_cache.FeatureCache().read("b1"), features)


def test_with_no_network_one_line_says_what_to_bring(command, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    arguments = ["teach", "--data", command[-1], "-o", tmp_path / "run"]
    finished = subprocess.run(
        [sys.executable, "-m", "pidnet_training", *arguments],
        env=offline,
        capture_output=True,
        text=True,
    )
    for words in ("config.json and model.safetensors", "dinov2-small", "teacher.backbone=FOLDER"):
        assert words in finished.stderr.splitlines()[-1]
    assert not (tmp_path / "run/last.pt").exists()


def test_close_ups_enlarge_each_class_in_turn(weights, tmp_path, monkeypatch):
    settings = [f"teacher.backbone={weights}", "teacher.views=1", "teacher.close_ups=9"]
    recipe = load_recipe("teach", [*settings, "data.validation_split=null"])
    store = SampleStore(survey(open_dataset(shapes_dataset(tmp_path, 4)), recipe.data), (96, 64), 1)
    seen = []
    monkeypatch.setattr(teacher, "fit_to_masks", lambda examples, *_: seen.extend(examples))
    Teacher(Backbone(str(weights), "teacher.backbone", CPU, 96 * 64), store, recipe)
    assert len(seen) == 4 + 9
    for focus in (1, 2):
        shares = [np.mean(labels == focus) for _, labels in seen[4 + focus :: 3]]
        assert np.mean(shares) > 2 * store.class_shares[focus]
