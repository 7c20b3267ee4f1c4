import importlib.util
import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from reference.checkpoint import made_up_checkpoint

from pidnet_ros.cli.__main__ import main
from pidnet_ros.inference.graph.tracing import deploy_graph
from pidnet_ros.inference.int8.ranges import activation_ranges
from pidnet_ros.model.files import open_model
from pidnet_ros.model.info import Int8Calibration, Int8Cost
from pidnet_ros.node.environment import isolate_on_loopback
from pidnet_ros.synthetic.street import render_street

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    # Downloads are kept from run to run.
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    os.environ.setdefault("HF_HOME", str(user_cache / "huggingface"))
    if timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT"):  # the hub's client overflows at 25 days
        os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(timeout), 86_400))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["ROS_LOG_DIR"] = str(tmp_path_factory.mktemp("ros_log"))
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    isolate_on_loopback(domain_id=10 + os.getpid() % 40)


def shared_folder(name):
    if not (SHARED_DATA / name).is_dir():
        pytest.skip(f"the real data in ../shared/data/{name} is absent")
    return SHARED_DATA / name


@pytest.fixture(scope="session")
def camvid():
    return shared_folder("camvid")


@pytest.fixture(scope="session")
def real_bags():
    return shared_folder("bags")


@pytest.fixture(scope="session")
def street():
    """A rendered frame and its truth."""
    return render_street((480, 360), metres=30)


@pytest.fixture(scope="session")
def authors_checkpoint(tmp_path_factory):
    """From a variant to the path of a checkpoint in the authors' form."""
    folder = tmp_path_factory.mktemp("checkpoints")

    def path_of(variant="s"):
        path = folder / f"pidnet_{variant}.pt"
        if not path.exists():
            torch.save(made_up_checkpoint(variant), path)
        return path

    return path_of


@pytest.fixture(scope="session")
def float_model():
    """The default model with no INT8 ranges."""
    model = open_model()
    return replace(model, info=replace(model.info, int8=None))


@pytest.fixture
def pidnet(capsys):
    """Run the command in this process, and return what it printed."""

    def run(*arguments, fails=False):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert (status != 0) == fails, printed.err
        return printed.err.splitlines()[-1] if fails else printed.out

    return run


@pytest.fixture(scope="session")
def _rclpy(_isolated):
    rclpy = pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture
def robot(_rclpy, tmp_path):
    from ros_harness import Robot

    robot = Robot(tmp_path)
    yield robot
    robot.close()


@pytest.fixture(scope="session")
def openvino():
    if importlib.util.find_spec("openvino") is None:  # importing it would start its telemetry
        pytest.skip("OpenVINO is not installed")


@pytest.fixture(scope="session")
def with_ranges():
    """Give any model INT8 ranges, at a stated cost of nothing."""

    def calibrated(model):
        ranges = activation_ranges(deploy_graph(model), [render_street((160, 120), 5)[0]])
        free = Int8Cost(0, 0, 1)
        int8 = Int8Calibration(ranges, free, free, against_truth=False, narrow=free)
        return replace(model, info=replace(model.info, int8=int8))

    return calibrated
