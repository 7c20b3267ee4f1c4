"""What a process needs before it can use ROS."""

import importlib.util
import os

from pidnet_ros.errors import PidnetError

_WAYS_OFF_LOOPBACK = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "CYCLONEDDS_URI",
)


def require_ros() -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise PidnetError(
            "this needs ROS 2, and rclpy is not installed; source /opt/ros/<distro>/setup.bash, "
            "or run `make setup` in the checkout"
        )


def isolate_on_loopback(domain_id: int) -> None:
    """Keep this process's DDS traffic, and its children's, on this machine and in one domain."""
    for name in _WAYS_OFF_LOOPBACK:
        os.environ.pop(name, None)
    os.environ["ROS_DOMAIN_ID"] = str(domain_id)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":  # later releases warn about this name
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
