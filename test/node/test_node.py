import json
import signal

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from sensor_msgs.msg import CompressedImage

from pidnet_ros import Segmenter
from pidnet_ros.data.datasets.discovery import open_dataset
from pidnet_ros.data.images import encode_image
from pidnet_ros.data.messages import message_to_rgb
from pidnet_ros.evaluation.metrics import Tally
from pidnet_ros.model.files import open_model
from pidnet_ros.model.labels import CAMVID

from ros_harness import BEST_EFFORT, LATCHED, frame, live, pixels

REQUIRED_MIOU = 0.69


def test_camvid_through_the_node_scores_as_eval_does(robot, camvid, pidnet, tmp_path):
    robot.start()
    outputs, camera = (robot.listen("labels"), robot.listen("boundary")), robot.camera()
    data, tally = open_dataset(camvid), Tally.empty(11)
    for sample in data.split("test").samples:
        image, truth = sample.read(data.scheme)
        labels, boundary = map(pixels, robot.ask(camera, frame(image), *outputs))
        assert labels.shape == boundary.shape == truth.shape
        tally += Tally.of_frame(truth, labels, boundary, 11)
    scores = tally.scores(list(CAMVID.names))
    assert scores["frames"] == 233
    assert scores["miou"] >= REQUIRED_MIOU

    pidnet("eval", camvid, "--split", "test", "--json", tmp_path / "scores.json")
    offline = json.loads((tmp_path / "scores.json").read_text())
    assert {key: offline[key] for key in scores} == scores


def test_every_output_belongs_to_its_frame(robot, street):
    robot.start(overlay_alpha=0.25)
    raw = ("labels", "boundary", "confidence", "color", "overlay")
    names = (*raw, "labels/compressed", "color/compressed", "overlay/compressed")
    outputs, camera = [robot.listen(name) for name in names], robot.camera()
    segmenter = Segmenter()
    for image in (street[0], street[0][:171, :223]):
        answers = dict(zip(names, robot.ask(camera, frame(image), *outputs), strict=True))
        result = segmenter(image)
        color = np.uint8(CAMVID.colors)[result.labels]
        for name in raw[:3]:
            assert (answers[name].encoding, answers[name].step) == ("mono8", image.shape[1])
            assert np.array_equal(pixels(answers[name]), getattr(result, name))
        assert answers["color"].encoding == answers["overlay"].encoding == "rgb8"
        assert np.array_equal(pixels(answers["color"]), color)
        blend = 0.75 * image + 0.25 * color
        assert np.abs(pixels(answers["overlay"]) - blend).max() <= 1
        png = np.frombuffer(answers["labels/compressed"].data, np.uint8)
        assert np.array_equal(cv2.imdecode(png, cv2.IMREAD_UNCHANGED), result.labels)
        assert np.array_equal(message_to_rgb(answers["color/compressed"]), color)
        assert np.abs(message_to_rgb(answers["overlay/compressed"]) - blend).mean() < 4

    report = robot.diagnostics(
        lambda report: report["message"] == "Segmenting", robot.stream(camera, live(street[0]))
    )
    assert report["model_hash"] == open_model().digest
    assert (report["backend"], report["precision"]) == (segmenter.backend, segmenter.precision)
    assert float(report["latency_ms"]) > 0


def test_label_info_is_latched(robot):
    vision_msgs = pytest.importorskip("vision_msgs.msg", reason="vision_msgs is not installed")
    robot.start()
    robot.camera()
    received = robot.listen("label_info", LATCHED, vision_msgs.LabelInfo)
    classes = robot.until(lambda: received)[0].class_map
    assert [(c.class_id, c.class_name) for c in classes] == list(enumerate(CAMVID.names))


def test_a_remapped_compressed_best_effort_camera_is_heard(robot, street):
    robot.start("-r", "image:=front/image_raw", image_transport="compressed")
    labels = robot.listen("labels", BEST_EFFORT)
    camera = robot.camera("front/image_raw/compressed", CompressedImage, BEST_EFFORT)
    message = CompressedImage(header=frame(street[0]).header, format="jpeg")
    message.data = encode_image(street[0], ".jpg")
    assert np.mean(pixels(robot.ask(camera, message, labels)[0]) == street[1]) > 0.9


def test_a_burst_is_dropped_not_queued(robot, street):
    robot.start()
    labels, camera = robot.listen("labels"), robot.camera(qos=100)
    small = street[0][::4, ::4]
    robot.ask(camera, frame(small), labels)
    labels.clear()
    burst = [frame(small) for _ in range(100)]
    robot.process.send_signal(signal.SIGSTOP)  # however fast the node is, it now lags
    for message in burst:
        camera.publish(message)
    robot.process.send_signal(signal.SIGCONT)
    robot.until(lambda: labels and labels[-1].header == burst[-1].header)
    stamps = [(message.header.stamp.sec, message.header.stamp.nanosec) for message in labels]
    assert stamps == sorted(stamps)
    assert len(stamps) < 50


def test_nothing_is_computed_with_no_subscriber(robot, street):
    robot.start()
    camera = robot.camera()
    report = robot.diagnostics(
        lambda report: "subscriber" in report["message"], lambda: camera.publish(frame(street[0]))
    )
    assert int(report["frames_received"]) > int(report["frames_published"]) == 0


def test_a_bad_frame_is_logged_counted_and_skipped(robot, street):
    robot.start()
    labels, camera = robot.listen("labels"), robot.camera()
    robot.ask(camera, frame(street[0]), labels)
    bad = frame(street[0])
    bad.height += 1
    robot.diagnostics(lambda report: int(report["frames_bad"]) > 2, lambda: camera.publish(bad))
    robot.ask(camera, frame(street[0]), labels)
    assert bad.header not in [message.header for message in labels]
    assert "not 361 rows" in robot.diagnostics()["last_error"]
    assert 1 <= robot.log.count("Skipped a frame") <= 2


def test_parameters_are_checked_and_live_ones_apply(robot, street):
    robot.start(overlay_alpha=1)
    boundary, camera = robot.listen("boundary"), robot.camera()
    usual = pixels(robot.ask(camera, frame(street[0]), boundary)[0])
    assert robot.set("boundary_threshold", 0.1).successful
    assert pixels(robot.ask(camera, frame(street[0]), boundary)[0]).sum() > usual.sum()
    assert "out of range" in robot.set("overlay_alpha", 7.0).reason
    assert "a number" in robot.set("overlay_alpha", "high").reason
    assert "deactivate" in robot.set("image_transport", "compressed").reason


def test_the_lifecycle_can_be_driven_from_outside(robot, street):
    robot.start(autostart=False, model="/absent.safetensors")
    assert robot.diagnostics()["message"] == "Not configured"
    assert not robot.transition("configure")
    assert robot.diagnostics(lambda report: "absent" in report["message"])["level"] == "ERROR"
    assert robot.set("model", "").successful
    for _ in range(2):
        assert robot.transition("configure")
        assert robot.transition("activate")
        labels, camera = robot.listen("labels"), robot.camera()
        robot.ask(camera, frame(street[0]), labels)
        assert robot.transition("deactivate")
        robot.until(lambda camera=camera: not camera.get_subscription_count())
        assert robot.transition("cleanup")
    assert robot.transition("shutdown")


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"model": "/absent.safetensors"}, "cannot read the model"),
        ({"overlay_alpha": 2.5}, "from 0 to 1"),
        ({"backend": "trch"}, "did you mean torch"),
        ({"model_path": "/mine.safetensors"}, "did you mean model"),
        ({"input_width": 640}, "both input_width and input_height"),
    ],
)
def test_a_bad_setting_ends_the_node_with_its_cause(robot, parameters, cause):
    robot.start(**parameters)
    assert robot.process.wait(60) == 1
    assert cause in robot.log
    assert "Traceback" not in robot.log


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly(robot, street, how):
    robot.start()
    labels, camera = robot.listen("labels"), robot.camera()
    robot.ask(camera, frame(street[0]), labels)
    camera.publish(frame(street[0]))
    assert robot.stop(how) == 0
    assert "Traceback" not in robot.log
