"""The projector's geometry beside the plain NumPy way."""

from pathlib import Path

import numpy as np
from timing import median_milliseconds, print_table
from traced_scenes import BOX, NAMES, POLE, Scene, boundary_of, camera_info

from pidnet_ros.geometry import Camera, Projector, body_pose, optical_pose
from pidnet_ros.geometry.cloud import POINT, Cloud, packed_colors
from pidnet_ros.geometry.poses import Pose
from pidnet_ros.model.labels import LabelSet
from pidnet_ros.types import Floats, Pixels, Size

CAMERA, LIDAR = (0.2, 0.0, 0.6, 0.0, 0.2, 0.0), (0.0, 0.0, 0.9, 0.0, 0.0, 0.0)
COLORS = packed_colors(LabelSet.named(NAMES).colors)
WALLS = [
    ((12, -13, 0), (13, 13, 5), BOX),
    ((-13, -13, 0), (-12, 13, 5), BOX),
    ((-13, 12, 0), (13, 13, 5), BOX),
    ((-13, -13, 0), (13, -12, 5), BOX),
]
YARD = Scene(
    lambda x, y: abs(y - 0.3 * np.sin(x)) < 1.2,
    [*WALLS, ((2.5, -0.9, 0), (3, -0.4, 0.5), BOX), ((3.5, 0.7, 0), (3.55, 0.75, 2), POLE)],
)


def packed(x: Floats, y: Floats, z: Floats, labels: Pixels) -> Cloud:
    cloud = np.empty(labels.shape, POINT)
    cloud["x"], cloud["y"], cloud["z"] = x, y, z
    cloud["rgb"], cloud["label"] = COLORS[labels], labels
    return cloud


def plain_depth(rays: tuple[Floats, Floats], labels: Pixels, depth: Pixels) -> Cloud:
    """It has its rays ready, and does nothing about bleeding."""
    z = depth.astype(np.float32) * np.float32(0.001)
    z[depth == 0] = np.nan
    return packed(rays[0] * z, rays[1] * z, z, labels)


def plain_lidar(camera: Camera, to_camera: Pose, labels: Pixels, points: Floats) -> Cloud:
    """It does nothing about distortion, hidden points or bleeding."""
    x, y, z = (points @ to_camera[:3, :3].T + to_camera[:3, 3]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        u, v = np.rint(camera.fx * x / z + camera.cx), np.rint(camera.fy * y / z + camera.cy)
    seen = (z > 0) & (u >= 0) & (u < camera.size[0]) & (v >= 0) & (v < camera.size[1])
    classes = np.full(len(points), 255, np.uint8)
    classes[seen] = labels[v[seen].astype(int), u[seen].astype(int)]
    return packed(*points.T, classes)


def milliseconds(size: Size) -> dict[str, float]:
    camera, pose = Camera.from_info(camera_info("pinhole", size)), optical_pose(*CAMERA)
    ours, lidar_pose = Projector(camera, pose, NAMES, ["path"]), body_pose(*LIDAR)
    labels, metres = YARD.photograph(CAMERA, size=size)
    depth = np.where(metres < 60, 1000 * metres, 0).astype(np.uint16)
    boundary = boundary_of(labels, size[0] // 160)
    points = YARD.sweep(LIDAR, 64, 2032, (-25, 15))[0].reshape(-1, 3)
    rays = camera.rays[..., 0].copy(), camera.rays[..., 1].copy()
    to_camera = (np.linalg.inv(pose) @ lidar_pose).astype(np.float32)
    jobs = {
        "Ground: scan": lambda _: ours.ground(labels).scan,
        "Ground: scan, from a camera that moves on the robot": (
            lambda _: Projector(camera, pose, NAMES, ["path"]).ground(labels).scan
        ),
        "Ground: cloud": lambda _: ours.ground(labels).cloud,
        "Depth: scan": lambda _: ours.depth(labels, depth, boundary).scan,
        "Depth: cloud": lambda _: ours.depth(labels, depth, boundary).cloud,
        "Depth: cloud, plain NumPy": lambda _: plain_depth(rays, labels, depth),
        "Lidar: scan": lambda _: ours.lidar(labels, points, lidar_pose, boundary).scan,
        "Lidar: cloud": lambda _: ours.lidar(labels, points, lidar_pose, boundary).cloud,
        "Lidar: cloud, plain NumPy": lambda _: plain_lidar(camera, to_camera, labels, points),
    }
    times = median_milliseconds(jobs, range(15), rounds=5)
    for source in ("Depth", "Lidar"):
        ratio = times[f"{source}: cloud, plain NumPy"] / times[f"{source}: cloud"]
        times[f"**{source} cloud: times plain NumPy's speed**"] = ratio
    return times


def run(_: Path | None, sizes: list[Size]) -> None:
    columns = {size: milliseconds(size) for size in sizes}
    print_table("Labels to scans and clouds, with 130,048 lidar points, median ms", columns, 2)
