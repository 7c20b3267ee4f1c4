"""The node's publishers."""

import array
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from pidnet_ros.data.images import encode_image
from pidnet_ros.data.pictures import colorize, overlay
from pidnet_ros.inference.result import Result
from pidnet_ros.model.labels import LabelSet
from pidnet_ros.types import Pixels

# In publishing order: what a robot steers by goes first.
_MAPS = ("labels", "boundary", "confidence", "color", "overlay")
_CODECS = {"labels": "png", "color": "png", "overlay": "jpeg"}


def image_message(header: Header, pixels: Pixels) -> Image:
    height, width = pixels.shape[:2]
    encoding = "mono8" if pixels.ndim == 2 else "rgb8"
    message = Image(header=header, height=height, width=width, encoding=encoding)
    message.step = pixels.size // height
    message.data = _byte_array(np.ascontiguousarray(pixels).reshape(-1).data)
    return message


def _compressed_message(header: Header, pixels: Pixels, codec: str) -> CompressedImage:
    original, stored = ("mono8", "mono8") if pixels.ndim == 2 else ("rgb8", "bgr8")
    message = CompressedImage(header=header, format=f"{original}; {codec} compressed {stored}")
    message.data = _byte_array(encode_image(pixels, ".png" if codec == "png" else ".jpg"))
    return message


def _byte_array(content: bytes | memoryview) -> "array.array[int]":
    """Older releases check any other type byte by byte."""
    data = array.array("B")
    data.frombytes(content)
    return data


class Outputs:
    def __init__(self, node: Node, labels: LabelSet) -> None:
        self._node, self._labels = node, labels
        # Reliable, so that RViz hears it too; one deep, so that a slow listener cannot stall it.
        newest = QoSProfile(depth=1)
        self._publishers: dict[tuple[str, str | None], Any] = {}
        for name in _MAPS:
            self._publishers[name, None] = node.create_publisher(Image, f"~/{name}", newest)
            if name in _CODECS:
                publisher = node.create_publisher(CompressedImage, f"~/{name}/compressed", newest)
                self._publishers[name, _CODECS[name]] = publisher
        self._label_info = self._publish_label_info()

    def has_listeners(self) -> bool:
        return any(publisher.get_subscription_count() for publisher in self._publishers.values())

    def publish(self, header: Header, rgb: Pixels, result: Result, overlay_alpha: float) -> None:
        """Compute and publish only what has a listener."""
        colored = cache(lambda: colorize(result.labels, self._labels.colors))
        pictures: dict[str, Callable[[], Pixels]] = {
            "labels": lambda: result.labels,
            "boundary": lambda: result.boundary,
            "confidence": lambda: result.confidence,
            "color": colored,
            "overlay": cache(lambda: overlay(rgb, colored(), overlay_alpha)),
        }
        for (name, codec), publisher in self._publishers.items():
            if not publisher.get_subscription_count():
                continue
            if codec is None:
                publisher.publish(image_message(header, pictures[name]()))
            else:
                publisher.publish(_compressed_message(header, pictures[name](), codec))

    def close(self) -> None:
        for publisher in filter(None, [*self._publishers.values(), self._label_info]):
            self._node.destroy_publisher(publisher)

    def _publish_label_info(self) -> Any:
        try:
            from vision_msgs.msg import LabelInfo, VisionClass
        except ImportError:
            self._node.get_logger().info(
                "vision_msgs is not installed, so there is no ~/label_info"
            )
            return None
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        publisher = self._node.create_publisher(LabelInfo, "~/label_info", latched)
        classes = [
            VisionClass(class_id=index, class_name=name)
            for index, name in enumerate(self._labels.names)
        ]
        header = Header(stamp=self._node.get_clock().now().to_msg())
        publisher.publish(LabelInfo(header=header, class_map=classes))
        return publisher
