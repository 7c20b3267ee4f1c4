"""What the launch files start, as plain data, so that it can be tested without `launch`."""

import difflib
import logging
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pidnet_ros.errors import InputError
from pidnet_ros.inference.parameter_files import read_parameter_file
from pidnet_ros.node.environment import large_frame_environment
from pidnet_ros.node.projector import projector_name
from pidnet_ros.resources import config_folder
from pidnet_ros.settings import parse_settings

# Each argument's default and description. A default of None makes it required.
Declarations = dict[str, tuple[str | None, str]]
Arguments = Mapping[str, str]

# Empty leaves the parameter as the parameter file has it.
_PARAMETER_ARGUMENTS = {
    "model": "default, fast, or the path of a model file",
    "backend": "auto, tensorrt, torch or openvino",
    "precision": "auto, fp32, fp16, bf16 or int8",
    "image_transport": "raw or compressed",
}
_PROJECTOR_PARAMETERS = {
    "drivable": "Classes to drive on, such as road,sidewalk. It starts the projector",
    "camera_pose": "x,y,z,roll,pitch,yaw of the camera's body, if tf2 does not have it",
    "lidar_pose": "The same for the lidar",
    "base_frame": "The scan's frame",
    "ground_height": "The ground's z in that frame",
    "max_range": "The scan's reach in metres",
    "rectified": "Whether the image is rectified. By default, whether its topic has `rect` in it",
    "source": "ground, depth or lidar. By default it follows `depth` and `points`",
}
_PROJECTOR_TOPICS = {
    "camera_info": "The image's CameraInfo. By default it is beside the image",
    "depth": "A depth image that is aligned to the image",
    "points": "A lidar's PointCloud2",
}
_PROJECTOR_ARGUMENTS = _PROJECTOR_PARAMETERS | _PROJECTOR_TOPICS
NODE_ARGUMENTS: Declarations = {
    "image": ("image", "The camera's topic"),
    "cameras": ("", "Several cameras, as front=TOPIC,rear=TOPIC"),
    "rviz": ("false", "Show the masks in RViz"),
    "namespace": ("", "The node's namespace"),
    "params_file": ("", "A parameter file like config/pidnet.yaml"),
    **{name: ("", description) for name, description in _PARAMETER_ARGUMENTS.items()},
    **{name: ("", description) for name, description in _PROJECTOR_ARGUMENTS.items()},
}
BAG_ARGUMENTS: Declarations = {
    "bag": (None, "A ROS 2 bag"),
    "image": (None, "The camera's topic in the bag"),
    "rviz": ("true", "Show the masks in RViz"),
    "rate": ("1.0", "Speed of playing"),
    "loop": ("false", "Play for ever"),
    "delay": ("3", "Seconds before playing"),
}
_RVIZ_TOPICS = ("overlay", "color", "boundary", "confidence")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class NodePlan:
    package: str
    executable: str
    name: str | None = None
    namespace: str | None = None
    parameter_files: list[Path] = field(default_factory=list)
    parameters: dict[str, object] = field(default_factory=dict)  # over the files'
    remappings: list[tuple[str, str]] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


def plan_nodes(
    arguments: Arguments, environment: Mapping[str, str], packages: Collection[str]
) -> list[NodePlan]:
    """`packages` are the installed ones. Our own nodes apply the DDS profile themselves."""
    _warn_of_misspelt(arguments)
    namespace = arguments["namespace"]
    # An including launch file may have pushed a namespace of its own.
    pushed = "" if namespace.startswith("/") else arguments.get("ros_namespace", "")
    node_name = _absolute_name(pushed, namespace, "pidnet")

    params_file = Path(arguments["params_file"] or config_folder() / "pidnet.yaml").expanduser()
    from_file = read_parameter_file(params_file, node_name)  # refuses one for another node
    parameters: dict[str, object] = {
        name: arguments[name] for name in _PARAMETER_ARGUMENTS if arguments[name]
    }
    cameras = camera_topics(arguments["cameras"])
    if cameras:
        parameters["cameras"] = list(cameras)
    remappings = [(f"{name}/image", topic) for name, topic in cameras.items()]
    plans = [
        NodePlan(
            "pidnet_ros",
            "pidnet_node",
            name="pidnet",
            namespace=namespace,
            parameter_files=[params_file],
            parameters=parameters,
            remappings=[("image", arguments["image"]), *remappings],
        )
    ]
    names = list(cameras) or from_file.camera_names
    if arguments["drivable"]:
        images = {name: f"{name}/image" if name else arguments["image"] for name in names} | cameras
        plans += [_plan_projector(arguments, name, images) for name in names]
    elif arguments["camera_pose"]:
        logger.warning("camera_pose is not used, since only drivable:=CLASSES starts the projector")
    if _flag(arguments, "rviz"):
        if "rviz2" in packages:
            outputs = _absolute_name(node_name, names[0])
            projector = _absolute_name(pushed, namespace, projector_name(names[0]))
            plans.append(_plan_rviz(outputs, projector, arguments["base_frame"], environment))
        else:  # launch would crash, and orphan the node
            logger.warning("RViz is not installed; apt install ros-$ROS_DISTRO-rviz2")
    return plans


def _plan_projector(arguments: Arguments, camera: str, images: Mapping[str, str]) -> NodePlan:
    """`images` has every camera's topic. In a topic, `{camera}` stands for this one's name."""
    from pidnet_ros.node.projector.parameters import ProjectorParameters, comma_separated

    for name in ("camera_pose", "camera_info", "depth"):
        if len(images) > 1 and arguments[name] and "{camera}" not in arguments[name]:
            where = "tf2 or params_file" if name == "camera_pose" else "a topic with {camera} in it"
            raise InputError(f"each camera needs its own {name}; use {where}")
    folder, slash, _ = images[camera].removesuffix("/compressed").rpartition("/")
    topics = {name: arguments[name].replace("{camera}", camera) for name in _PROJECTOR_TOPICS}
    topics["camera_info"] = topics["camera_info"] or f"{folder}{slash}camera_info"
    if camera:
        outputs = ("labels", "boundary", "heartbeat")
        topics |= {f"pidnet/{name}": f"pidnet/{camera}/{name}" for name in outputs}

    given: dict[str, object] = {n: arguments[n] for n in _PROJECTOR_PARAMETERS if arguments[n]}
    if topics["depth"] and topics["points"] and "source" not in given:
        raise InputError("give depth or points, not both; or choose with source")
    if topics["depth"] or topics["points"]:
        given.setdefault("source", "depth" if topics["depth"] else "lidar")
    if re.search(r"(?<![a-z])rect(ified)?(?![a-z])", images[camera]):
        given.setdefault("rectified", "true")
    for name in given.keys() & {"drivable", "camera_pose", "lidar_pose"}:
        given[name] = list(comma_separated(arguments[name]))
    typed = parse_settings(ProjectorParameters, given)
    if not typed.drivable:
        raise InputError("drivable must name a class, as in drivable:=road,sidewalk")
    # Lists go as text, since launch would read a class named `no` or `1` as another type.
    parameters = {
        name: arguments[name] if isinstance(value, list) else getattr(typed, name)
        for name, value in given.items()
    }
    params_file = arguments["params_file"]
    return NodePlan(
        "pidnet_ros",
        "pidnet_projector",
        name=projector_name(camera),
        namespace=arguments["namespace"],
        parameter_files=[Path(params_file).expanduser()] if params_file else [],
        parameters=parameters,
        remappings=[(name, topic) for name, topic in topics.items() if topic],
    )


def _plan_rviz(
    outputs: str, projector: str, base_frame: str, environment: Mapping[str, str]
) -> NodePlan:
    remappings = [(f"/pidnet/{name}", f"{outputs}/{name}") for name in _RVIZ_TOPICS]
    for name in ("cloud", "scan", "free_scan"):
        remappings.append((f"/pidnet_projector/{name}", f"{projector}/{name}"))
    arguments = ["-d", str(config_folder() / "pidnet.rviz")]
    if base_frame:
        arguments += ["-f", base_frame]
    return NodePlan(
        "rviz2",
        "rviz2",
        arguments=arguments,
        remappings=remappings,
        environment=large_frame_environment(environment),
    )


def camera_topics(text: str) -> dict[str, str]:
    topics = {}
    for entry in filter(str.strip, text.split(",")):
        name, _, topic = (part.strip() for part in entry.partition("="))
        if not name or not topic or "=" in topic:
            raise InputError(f"cameras must look like front=/a/image,rear=/b/image, not {text}")
        if name in topics:
            raise InputError(f"cameras names {name} twice")
        topics[name] = topic
    return topics


def bag_node_arguments(arguments: Arguments) -> dict[str, str]:
    """What the node must be told, over `arguments`, to hear the player."""
    image = _absolute_name(arguments["image"])
    if image.endswith("/compressed") and not arguments.get("image_transport"):
        return {"image": image, "image_transport": "compressed"}
    return {"image": image}


def player_command(arguments: Arguments) -> list[str]:
    bag = Path(arguments["bag"]).expanduser().resolve()
    if not bag.exists():
        raise InputError(f"the bag {bag} does not exist")
    if bag.is_file() and bag.suffix == ".bag":
        raise InputError(f"ROS 2 cannot play the ROS 1 bag {bag}; `pidnet bag` reads it")
    rate, delay = _number(arguments, "rate"), _number(arguments, "delay")
    if rate == 0:
        raise InputError("rate must be above 0")
    command = ["ros2", "bag", "play", str(bag), "--clock", "100", "--rate", str(rate)]
    if delay > 0:  # the player refuses --delay 0
        command += ["--delay", str(delay)]
    if _flag(arguments, "loop"):
        command.append("--loop")
    # Only the camera: a recorded /cmd_vel must not drive a robot that happens to be listening.
    camera = _absolute_name(arguments["image"]).removesuffix("/compressed")
    return [*command, "--topics", camera, f"{camera}/compressed"]


def _warn_of_misspelt(arguments: Arguments) -> None:
    """`ros2 launch` takes any name in silence. No error, as an including file's come here too."""
    for name in arguments.keys() - NODE_ARGUMENTS.keys():
        unset = [ours for ours, (value, _) in NODE_ARGUMENTS.items() if arguments[ours] == value]
        if not arguments["drivable"]:  # then the projector's other names mean nothing to us
            unset = [ours for ours in unset if ours not in _PROJECTOR_ARGUMENTS] + ["drivable"]
        close = difflib.get_close_matches(name, unset, n=1, cutoff=0.85)
        close += [ours for ours in unset if name.startswith(f"{ours}_")]
        if close:
            logger.warning(f"pidnet does not use the argument {name}; did you mean {close[0]}?")


def _absolute_name(*parts: str) -> str:
    return "/" + "/".join(word for part in parts for word in part.split("/") if word)


def _flag(arguments: Arguments, name: str) -> bool:
    """The spellings of launch's own conditions."""
    value = arguments[name].lower()
    if value not in ("true", "1", "false", "0"):
        raise InputError(f"{name} must be true or false, not {arguments[name]!r}")
    return value in ("true", "1")


def _number(arguments: Arguments, name: str) -> float:
    try:
        value = float(arguments[name])
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"{name} must be a number that is not negative, not {arguments[name]!r}")
    return value
