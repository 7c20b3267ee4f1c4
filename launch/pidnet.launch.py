"""Segment a camera topic: ros2 launch pidnet_ros pidnet.launch.py image:=/camera/image_raw."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from pidnet_ros.node.parameter_files import read_parameter_file

# Empty leaves the parameter as the parameter file has it.
PARAMETER_ARGUMENTS = {
    "model": "Path of a model file",
    "backend": "auto, tensorrt, torch or openvino",
    "precision": "auto, fp32, fp16, bf16 or int8",
    "image_transport": "raw or compressed",
}


def nodes(context: LaunchContext) -> list[Node]:
    arguments = context.launch_configurations
    config = Path(FindPackageShare("pidnet_ros").perform(context), "config")
    namespace = arguments["namespace"]
    # An including launch file may have pushed a namespace of its own.
    pushed = "" if namespace.startswith("/") else arguments.get("ros_namespace", "")
    node_name = "/" + "/".join(filter(None, f"{pushed}/{namespace}/pidnet".split("/")))

    params_file = Path(arguments["params_file"] or config / "pidnet.yaml").expanduser()
    read_parameter_file(params_file, node_name)  # to refuse one that the node would pass over
    overrides = {
        name: ParameterValue(LaunchConfiguration(name), value_type=str)
        for name in PARAMETER_ARGUMENTS
        if arguments[name]
    }
    segmentation = Node(
        package="pidnet_ros",
        executable="pidnet_node",
        name="pidnet",
        namespace=namespace,
        parameters=[str(params_file), overrides] if overrides else [str(params_file)],
        remappings=[("image", arguments["image"])],
        output="screen",
    )
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(config / "pidnet.rviz")],
        remappings=[
            (f"/pidnet/{name}", f"{node_name}/{name}")
            for name in ("overlay", "color", "boundary", "confidence")
        ],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return [segmentation, rviz]


def generate_launch_description() -> LaunchDescription:
    arguments = {
        "image": ("image", "The camera's topic"),
        "rviz": ("false", "Show the masks in RViz"),
        "namespace": ("", "The node's namespace"),
        "params_file": ("", "A parameter file like config/pidnet.yaml"),
        **{name: ("", description) for name, description in PARAMETER_ARGUMENTS.items()},
    }
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=nodes)])
