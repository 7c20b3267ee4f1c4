import json
import os
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
from samples import shapes_dataset, street_dataset, street_video

from pidnet_ros import Segmenter
from pidnet_ros.data.images import read_image, write_image
from pidnet_ros.model.files import open_model

SMALL = ("--input-size", "160x120")


def read_map(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def run_process(*arguments, **options):
    command = [sys.executable, "-m", "pidnet_ros.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


def test_segment_writes_what_the_segmenter_gives(pidnet, tmp_path, street):
    write_image(tmp_path / "straße 1.png", street[0])
    pidnet("segment", tmp_path / "straße 1.png", "-o", tmp_path / "out")
    result = Segmenter()(street[0])
    assert np.array_equal(read_map(tmp_path / "out/labels/straße 1.png"), result.labels)
    assert np.array_equal(read_map(tmp_path / "out/boundary/straße 1.png"), result.boundary)
    assert read_image(tmp_path / "out/overlay/straße 1.jpg").shape == street[0].shape


def test_segment_finishes_a_folder_despite_a_bad_file(pidnet, tmp_path, street):
    for name in ("a.png", "a.jpg", "deeper/b.JPG"):
        write_image(tmp_path / name, street[0])
    (tmp_path / "broken.png").write_text("no picture")
    (tmp_path / "._a.png").write_text("left by macOS")
    for _ in range(2):  # the second run must not take the first one's output for input
        error = pidnet("segment", tmp_path, "-o", tmp_path, *SMALL, fails=True)
        assert "1 of 4 files" in error
    labels = tmp_path / "labels"
    written = {path.relative_to(labels).as_posix() for path in labels.rglob("*.png")}
    assert written == {"a.png.png", "a.jpg.png", "deeper/b.png"}


def test_segment_numbers_a_videos_frames(pidnet, tmp_path):
    pidnet("segment", street_video(tmp_path / "clip.avi"), "-o", tmp_path / "out", *SMALL)
    assert sorted(os.listdir(tmp_path / "out/labels")) == [f"{n:06}.png" for n in range(5)]


def test_segment_never_replaces_a_users_files(pidnet, tmp_path):
    data = shapes_dataset(tmp_path, 1)
    (data / "masks").rename(data / "labels")
    before = (data / "labels/frame_0.png").read_bytes()
    assert "not written by" in pidnet("segment", data / "images", "-o", data, fails=True)
    assert "would replace" in pidnet("segment", data / "labels", "-o", data, fails=True)
    assert (data / "labels/frame_0.png").read_bytes() == before


def test_eval_reports_the_public_keys(pidnet, tmp_path):
    printed = pidnet("eval", street_dataset(tmp_path), "--json", tmp_path / "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["frames"] == 4
    assert list(scores["iou"]) == Segmenter().class_names
    assert all(0.5 < scores[key] <= 1 for key in ("miou", "pixel_accuracy", "boundary_f1"))
    assert re.search(rf"mIoU +{100 * scores['miou']:.1f}", printed)


def test_eval_joins_classes_by_name(pidnet, tmp_path):
    data = street_dataset(tmp_path, 1)
    expected = pidnet("eval", data)
    write_image(data / "testannot/0.png", 10 - read_map(data / "testannot/0.png"))
    (data / "classes.txt").write_text("\n".join(Segmenter().class_names[::-1]))
    assert pidnet("eval", data) == expected


def test_eval_refuses_what_it_cannot_score(pidnet, tmp_path):
    assert "lacks: floor" in pidnet("eval", shapes_dataset(tmp_path / "shapes", 1), fails=True)
    data = street_dataset(tmp_path / "street", 2)
    assert "it has test" in pidnet("eval", data, "--split", "val", fails=True)
    assert "exists already" in pidnet("eval", data, "--json", data / "test/0.png", fails=True)
    (data / "testannot/1.png").unlink()
    assert "1.png has no mask" in pidnet("eval", data, fails=True)


def test_convert_keeps_every_tensor(pidnet, tmp_path, authors_checkpoint):
    output, classes = tmp_path / "model.safetensors", tmp_path / "classes.txt"
    pidnet("convert", authors_checkpoint(), "-o", output)
    assert open_model(output).digest == open_model(authors_checkpoint()).digest
    assert "would replace the input" in pidnet("convert", output, fails=True)

    classes.write_text("\n".join("abcdefghijklmnopqrs"))
    options = ("--classes", classes, "--input-size", "800x600", "--fp16")
    pidnet("convert", output, "-o", tmp_path / "named.safetensors", *options)
    info = open_model(tmp_path / "named.safetensors").info
    assert (info.labels.names[1], info.native_size) == ("b", (800, 600))


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "segment absent.png -o out",
        "segment notes.txt -o out",
        "segment picture.png -o out --model notes.txt",
        "segment picture.png -o out --input-size big",
        "segment picture.png -o notes.txt",
        "eval .",
        "convert notes.txt",
    ],
)
def test_a_mistake_gets_one_line(arguments, tmp_path, street):
    (tmp_path / "notes.txt").write_text("text")
    write_image(tmp_path / "picture.png", street[0])
    finished = run_process(*arguments.split(), cwd=tmp_path)
    assert finished.returncode != 0
    assert len(finished.stderr.splitlines()) == 1, finished.stderr


def test_help_imports_nothing_heavy():
    code = "import sys, pidnet_ros.cli.__main__; print({'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_only_the_node_needs_ros(pidnet, tmp_path, street, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    write_image(tmp_path / "picture.png", street[0])
    pidnet("segment", tmp_path / "picture.png", "-o", tmp_path / "out")
    assert "needs ROS 2" in pidnet("demo", fails=True)


@pytest.mark.usefixtures("_rclpy")
@pytest.mark.parametrize("source", [None, "clip.avi"])
def test_the_demo_prints_its_rate_and_saves_pictures(source, tmp_path):
    street_video(tmp_path / "clip.avi")
    options = ("--source", source) if source else ()
    finished = run_process("demo", "--seconds", "1", *options, cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert re.search(r"at [\d.]+ Hz\nLatency .* [\d.]+ ms", finished.stdout)
    assert "Traceback" not in finished.stderr
    assert read_image(tmp_path / "demo_output/overlay_0.png").shape[1] == (320 if source else 640)
    assert 0.05 < np.mean(read_map(tmp_path / "demo_output/boundary_0.png") > 0) < 0.3
    above = read_image(tmp_path / "demo_output/above_0.png")
    assert (above == (128, 64, 128)).all(axis=2).mean() > 0.05  # the road


def test_bench_reports_every_stage_and_what_auto_takes(pidnet, tmp_path, street):
    write_image(tmp_path / "street.png", street[0])
    options = ("--source", tmp_path / "street.png", "--seconds", 0.01, *SMALL)
    printed = pidnet("bench", *options, "--json", tmp_path / "times.json")
    report = json.loads((tmp_path / "times.json").read_text())
    assert (report["camera_size"], report["input_size"]) == ([480, 360], [160, 120])
    runs, auto = {(run["backend"], run["precision"]): run for run in report["runs"]}, Segmenter()
    assert [key for key, run in runs.items() if run["chosen"]] == [(auto.backend, auto.precision)]
    assert f"* {auto.backend} {auto.precision}" in printed
    assert ("torch", "fp32") in runs
    for run in runs.values():
        stages = ["resize", "network", "labels", "boundary", "confidence"] * (
            run["device"] == "CPU"
        )
        assert list(run["milliseconds"]) == [*stages, "total"]
        assert all(times["median"] <= times["p99"] for times in run["milliseconds"].values())

    assert "openvino" not in pidnet("bench", *options, "--backend", "torch", "--precision", "fp32")
    assert "the input" in pidnet("bench", *options, "--json", tmp_path / "street.png", fails=True)


def test_the_fast_model_scores_what_its_card_says(camvid, pidnet, tmp_path):
    pidnet("eval", camvid, "--split", "test", "--model", "fast", "--json", tmp_path / "scores.json")
    assert json.loads((tmp_path / "scores.json").read_text())["miou"] >= 0.665
