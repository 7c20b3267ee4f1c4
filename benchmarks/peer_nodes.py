"""Nodes to compare ours with: `plain MODEL` segments, and `bare` only answers."""

import array
import contextlib
import sys
from collections.abc import Callable

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import Image


def plain(path: str) -> Callable[[Image], np.ndarray]:
    """Eager torch, upsampling and argmax, with the network's input at the size that ours takes."""
    import cv2
    from peers import authors_way

    from pidnet_ros.inference.framing import fit_size
    from pidnet_ros.model.files import open_model

    model = open_model(path)
    labels_of = authors_way(model)

    def answer(message: Image) -> np.ndarray:
        # All that cv_bridge does with rgb8. The rclpy wheels come without it.
        rgb = np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3)
        size = fit_size((message.width, message.height), np.prod(model.info.native_size))
        return labels_of(cv2.resize(rgb, size), rgb.shape[:2])

    return answer


def bare(message: Image) -> np.ndarray:
    return np.zeros((message.height, message.width), np.uint8)


def main() -> None:
    answer = plain(sys.argv[2]) if sys.argv[1] == "plain" else bare
    rclpy.init()
    node = rclpy.create_node("pidnet")
    publisher = node.create_publisher(Image, "~/labels", 1)

    def on_frame(frame: Image) -> None:
        mask = Image(header=frame.header, height=frame.height, width=frame.width)
        mask.encoding, mask.step = "mono8", frame.width
        mask.data = array.array("B", answer(frame).tobytes())
        publisher.publish(mask)

    node.create_subscription(Image, "image", on_frame, 1)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
