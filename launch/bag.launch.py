"""Play a bag through the node: ros2 launch pidnet_ros bag.launch.py bag:=DIR image:=TOPIC."""

from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import SetParameter

from pidnet_ros.node.environment import large_frame_environment


def node_and_player(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    bag = Path(arguments["bag"]).expanduser().resolve()
    if not bag.exists():
        raise FileNotFoundError(f"the bag {bag} does not exist")
    camera = "/" + arguments["image"].strip("/").removesuffix("/compressed")
    command = ["ros2", "bag", "play", str(bag), "--clock", "100"]
    command += ["--rate", arguments["rate"], "--delay", arguments["delay"]]
    command += ["--loop"] * (arguments["loop"].lower() == "true")
    # Only the camera: a recorded /cmd_vel must not drive a robot that happens to be listening.
    command += ["--topics", camera, f"{camera}/compressed"]
    environment = large_frame_environment(context.environment, Path(__file__).parents[1] / "config")
    player = ExecuteProcess(cmd=command, additional_env=environment, output="screen")
    node = PythonLaunchDescriptionSource(str(Path(__file__).with_name("pidnet.launch.py")))
    return [IncludeLaunchDescription(node), player]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A ROS 2 bag"),
            DeclareLaunchArgument("image", description="The camera's topic in the bag"),
            DeclareLaunchArgument("rviz", default_value="true", description="Show the masks"),
            DeclareLaunchArgument("rate", default_value="1.0", description="Speed of playing"),
            DeclareLaunchArgument("loop", default_value="false", description="Play for ever"),
            DeclareLaunchArgument("delay", default_value="3", description="Seconds before playing"),
            SetParameter("use_sim_time", True),
            OpaqueFunction(function=node_and_player),
        ]
    )
