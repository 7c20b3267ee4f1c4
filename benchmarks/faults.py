"""The soak's faults: a planner drives through the watchdog while the camera fails in every way."""

import array
import itertools
import signal
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from geometry_msgs.msg import Twist
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from robots import robot_with
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image
from timing import frames, print_table

from pidnet_ros.model.files import DEFAULT_MODEL
from pidnet_ros.node.watchdog.gate import WatchdogParameters
from pidnet_ros.types import Pixels

from ros_harness import BEST_EFFORT, Robot, frame

# In seconds.
FRAME_PERIOD = 0.1
COMMAND_PERIOD = 0.02
MASK_LATENCY = 0.1  # from the last frame that earns a heartbeat to that heartbeat
RECOVERY = 2.5  # docs/node.md has 2 s for the slowest
HEALTHY = 4.0

SETUPS = {
    "raw": {},
    "jpeg": {"image_transport": "compressed"},
    "simulated": {"use_sim_time": True},
}
SIZE = (320, 240)
SCENES = frames(None, SIZE)
_chance = np.random.default_rng(0)


def noisy(picture: Pixels | int, deviation: float = 2) -> Pixels:
    noise = _chance.normal(0, deviation, (*SIZE[::-1], 3))
    return np.clip(picture + noise, 0, 255).astype(np.uint8)


class Drive:
    """The camera, the planner and the base. Times are of `time.monotonic`."""

    def __init__(self, robot: Robot, setup: str) -> None:
        self.robot, self._setup = robot, setup
        self._topic = ("image/compressed", CompressedImage) if setup == "jpeg" else ("image", Image)
        self.camera, self.second = robot.camera(*self._topic), robot.camera(*self._topic)
        self._clock = robot.node.create_publisher(Clock, "/clock", 1)
        self._scenes = itertools.cycle(SCENES)
        self.passed: list[float] = []  # when each command that passed was sent
        self.stops: list[float] = []
        robot.node.create_subscription(Twist, "cmd_vel", self._on_command, 100)
        self._plan = robot.stream(robot.camera("cmd_vel_in", Twist), _command, COMMAND_PERIOD)

    def _on_command(self, command: Twist) -> None:
        if command.linear.x:
            self.passed.append(command.linear.y)
        else:
            self.stops.append(time.monotonic())

    def send(
        self,
        picture: Pixels | None = None,
        delay: float = 0,
        stamp: float | None = None,
        damage: Callable[[bytes], bytes] = bytes,
        second: bool = False,
        tick: bool = True,
    ) -> None:
        """A healthy frame by default. The camera's clock is far from the node's, and drifts."""
        message = frame(noisy(next(self._scenes)) if picture is None else picture)
        now = time.monotonic()
        if self._setup == "simulated" and tick:
            clock = Clock()
            clock.clock.sec, clock.clock.nanosec = divmod(int(now * 1e9), 10**9)
            self._clock.publish(clock)
        nanoseconds = int(1e9 * (1000 + (stamp or now - delay) * (1 - 200e-6)))
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(nanoseconds, 10**9)
        if self._setup == "jpeg":
            bgr = np.frombuffer(message.data, np.uint8).reshape(*SIZE[::-1], 3)[..., ::-1]
            data = array.array("B", damage(cv2.imencode(".jpg", bgr)[1].tobytes()))
            message = CompressedImage(header=message.header, format="jpeg", data=data)
        (self.second if second else self.camera).publish(message)

    def run(self, seconds: float, each_frame: "Step") -> float:
        """Returns when it began."""
        start = time.monotonic()
        for index in range(round(seconds / FRAME_PERIOD)):
            each_frame(self, start, time.monotonic() - start)
            self.robot.wait(start + (index + 1) * FRAME_PERIOD - time.monotonic(), self._plan)
        return start

    def restart_camera(self) -> None:
        old, self.camera = self.camera, self.robot.node.create_publisher(*self._topic[::-1], 1)
        self.robot.node.destroy_publisher(old)


# Called once a frame, with when the stretch began and the seconds since.
Step = Callable[[Drive, float, float], object]


@dataclass(frozen=True)
class Fault:
    step: Step
    detection: float = 0  # as docs/node.md gives it
    seconds: float = 4
    setup: str = "raw"


def _command() -> Twist:
    command = Twist()
    command.linear.x, command.linear.y = 1.0, time.monotonic()
    return command


def healthy(drive: Drive, *_: float) -> None:
    drive.send()


def _late_with_backward_stamps(drive: Drive, _: float, elapsed: float) -> None:
    drive.send(delay=3.25 if round(elapsed / FRAME_PERIOD) % 10 == 5 else 3)


def _suspended(drive: Drive, *_: float) -> None:
    drive.robot.process.send_signal(signal.SIGSTOP)


def _creep(milliseconds_a_second: float) -> Fault:
    detection = 500 / (milliseconds_a_second - 0.25)
    return Fault(
        lambda drive, _, elapsed: drive.send(delay=elapsed * milliseconds_a_second / 1000),
        detection,
        detection + 4,
    )


def _damaged(damage: Callable[[bytes], bytes]) -> Fault:
    return Fault(lambda drive, *_: drive.send(damage=damage), setup="jpeg")


FAULTS = {
    "no frames": Fault(lambda *_: None),
    "stopped stamp": Fault(lambda drive, start, _: drive.send(stamp=start - 2 * FRAME_PERIOD)),
    "cycle of old stamps": Fault(
        lambda drive, start, elapsed: drive.send(stamp=start - 1.7 + elapsed % 1.5), seconds=8
    ),
    "late, with backward stamps": Fault(_late_with_backward_stamps, seconds=8),
    "late for over a minute": Fault(lambda drive, *_: drive.send(delay=1), seconds=70),
    "delay grows 500 ms a second": _creep(500),
    "delay grows 5 ms a second": _creep(5),
    "only a second publisher's old frames": Fault(
        lambda drive, *_: drive.send(delay=30, second=True), seconds=8
    ),
    "black": Fault(lambda drive, *_: drive.send(noisy(3))),
    "white": Fault(lambda drive, *_: drive.send(noisy(254))),
    "flat": Fault(lambda drive, *_: drive.send(noisy(120, deviation=6))),
    "frozen": Fault(lambda drive, *_: drive.send(SCENES[0]), detection=1),
    "suspended node": Fault(_suspended),
    "JPEG cut short": _damaged(lambda jpeg: jpeg[: len(jpeg) // 2] + b"\xff\xd9"),
    "JPEG padded with zeros": _damaged(lambda jpeg: jpeg[: len(jpeg) // 2] + bytes(len(jpeg))),
    "JPEG with a gap": _damaged(lambda jpeg: jpeg[:2000] + jpeg[5000:]),
    "clock stops": Fault(lambda drive, *_: drive.send(tick=False), detection=1, setup="simulated"),
}


def disturbances(drive: Drive) -> list[Callable[[], object]]:
    """What a working robot meets, none of which may stop it."""
    node = drive.robot.node
    lifecycle = node.create_client(ChangeState, "pidnet/change_state")
    parameters = node.create_client(SetParameters, "pidnet/set_parameters")
    invalid = ChangeState.Request()
    invalid.transition.label = "configure"
    models = itertools.cycle([str(DEFAULT_MODEL), ""])

    def reload_model() -> None:
        model = Parameter("model", value=next(models)).to_parameter_msg()
        parameters.call_async(SetParameters.Request(parameters=[model]))

    return [
        lambda: lifecycle.call_async(invalid),
        reload_model,
        drive.restart_camera,
        lambda: drive.send(delay=30, second=True),
        lambda: drive.send(noisy(0)),
        lambda: node.create_publisher(drive.camera.msg_type, drive.camera.topic_name, BEST_EFFORT),
    ]


def soak_faults(rounds: int, names: list[str]) -> bool:
    """Whether no command passed late, and no healthy stretch had a stop."""
    late, stops, last, allowed = (defaultdict[str, float](float) for _ in range(4))
    for setup, parameters in SETUPS.items():
        faults = [(name, FAULTS[name]) for name in names if FAULTS[name].setup == setup]
        if not faults:
            continue
        with robot_with(profile=False) as robot:
            robot.start(**parameters)
            robot.also_run("-m", "pidnet_ros.node.watchdog")
            drive = Drive(robot, setup)
            disturb = itertools.cycle(disturbances(drive))
            robot.until(lambda drive=drive: drive.passed, lambda d=drive: d.run(1, healthy))
            drive.run(RECOVERY, healthy)
            for name, fault in faults * rounds:
                start = drive.run(fault.seconds, fault.step)
                robot.process.send_signal(signal.SIGCONT)
                end = drive.run(RECOVERY, healthy)
                next(disturb)()
                recovered = drive.run(HEALTHY, healthy)
                passed = [sent - start for sent in drive.passed if start <= sent < end]
                allowed[name] = fault.detection + MASK_LATENCY + WatchdogParameters().timeout
                last[name] = max([last[name], *passed])
                late[name] += sum(seconds > allowed[name] for seconds in passed)
                stops[name] += sum(at >= recovered for at in drive.stops)
                assert drive.passed[-1] > recovered or stops[name], "the watchdog is silent"
            assert "Traceback" not in robot.log, robot.log
    columns = {
        "Last command passed, ms": {name: 1000 * value for name, value in last.items()},
        "Allowed, ms": {name: 1000 * value for name, value in allowed.items()},
        "Late commands": late,
        "Stops in the healthy stretch after": stops,
    }
    print_table(f"Each fault {rounds} times", columns, digits=0)
    return not any(late.values()) and not any(stops.values())
