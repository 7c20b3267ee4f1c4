"""What a process needs before it can use ROS."""

import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path

from pidnet_ros.errors import PidnetError

PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
_WAYS_OFF_LOOPBACK = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    *PROFILE_VARIABLES,
    "CYCLONEDDS_URI",
)


def require_ros() -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise PidnetError(
            "this needs ROS 2, and rclpy is not installed; source /opt/ros/<distro>/setup.bash, "
            "or run `make setup` in the checkout"
        )


def large_frame_environment(environment: Mapping[str, str], config: Path) -> dict[str, str]:
    """The variables that apply our Fast DDS profile, or none where the user has their own."""
    own_files = (Path(f"DEFAULT_{name}_PROFILES.xml") for name in ("FASTDDS", "FASTRTPS"))
    own_variables = (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")
    if any(map(environment.get, own_variables)) or any(file.exists() for file in own_files):
        return {}
    # Humble adds its loopback transport to a profile's own, so ours must not open the network.
    local = "_local" * (environment.get("ROS_LOCALHOST_ONLY") == "1")
    # Kilted renamed the variable, and warns of the old name.
    distro = environment.get("ROS_DISTRO")
    names = [PROFILE_VARIABLES[distro < "kilted"]] if distro else PROFILE_VARIABLES
    return dict.fromkeys(names, str(config / f"fastdds_large_frames{local}.xml"))


def isolate_on_loopback(domain_id: int) -> None:
    """Keep this process's DDS traffic, and its children's, on this machine and in one domain."""
    for name in _WAYS_OFF_LOOPBACK:
        os.environ.pop(name, None)
    os.environ["ROS_DOMAIN_ID"] = str(domain_id)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":  # later releases warn about this name
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
