"""`pidnet_watchdog`: passes velocity commands on only while fresh masks keep coming.

It is a process of its own, so that it outlives the node that it watches.
"""

import math
import time
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Header

from pidnet_ros.node.process import ros_process, spin

_STOP_SECONDS = 0.05


class Watchdog(Node):
    def __init__(self) -> None:
        super().__init__("pidnet_watchdog")
        self.declare_parameter("timeout", 0.5)
        self._stamped = self.declare_parameter("stamped", False).value
        self._last_heartbeat = -math.inf
        self._stopping = False
        kind = TwistStamped if self._stamped else Twist
        self._output = self.create_publisher(kind, "cmd_vel", 1)
        self.create_subscription(kind, "cmd_vel_in", self._on_command, 1)
        self.create_subscription(
            Header, "pidnet/heartbeat", self._on_heartbeat, qos_profile_sensor_data
        )
        self.create_timer(_STOP_SECONDS, self._check, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _on_heartbeat(self, _: Header) -> None:
        self._last_heartbeat = time.monotonic()

    def _is_stale(self) -> bool:
        return time.monotonic() - self._last_heartbeat > self.get_parameter("timeout").value

    def _on_command(self, command: Any) -> None:
        if not self._is_stale():
            self._output.publish(command)

    def _check(self) -> None:
        stale = self._is_stale()
        if stale and not self._stopping:
            self.get_logger().warning("No fresh masks, so the robot is held still")
        self._stopping = stale
        if stale and self._stamped:
            self._output.publish(TwistStamped(header=Header(stamp=self.get_clock().now().to_msg())))
        elif stale:
            self._output.publish(Twist())


def main() -> None:
    with ros_process():
        spin(Watchdog())


if __name__ == "__main__":
    main()
