"""The subscription to the camera."""

from collections.abc import Callable
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

_CHECK_SECONDS = 0.2


class CameraInput:
    """Matches the camera's reliability.

    Best effort loses most large frames, but a reliable subscriber hears no best-effort camera.
    """

    def __init__(self, node: Node, transport: str, on_frame: Callable[[Any], None]) -> None:
        self._node, self._on_frame = node, on_frame
        compressed = transport == "compressed"
        self._type = CompressedImage if compressed else Image
        self.topic: str = node.resolve_topic_name("image")  # first, or a remapping would miss it
        if compressed and not self.topic.endswith("/compressed"):
            self.topic += "/compressed"
        self._subscription: Any = None
        self._reliability = None
        self._match_camera()
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        self._timer = node.create_timer(_CHECK_SECONDS, self._match_camera, clock=steady)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._node.destroy_subscription(self._subscription)

    def _match_camera(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offered = {publisher.qos_profile.reliability for publisher in publishers}
        best_effort = ReliabilityPolicy.BEST_EFFORT
        reliability = best_effort if best_effort in offered else ReliabilityPolicy.RELIABLE
        if reliability == self._reliability:
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._reliability = reliability
        self._subscription = self._node.create_subscription(
            self._type,
            self.topic,
            self._on_frame,
            QoSProfile(depth=1, reliability=reliability),
            # The default callback warns of a mismatch that the next check mends.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )
        self._node.get_logger().info(f"Listening to {self.topic} ({reliability.name.lower()})")
