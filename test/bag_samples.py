"""Writing bags in the forms that recorders do."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from pidnet_ros.data.images import encode_image

SECOND = 10**9
EPOCH = 1_700_000_000 * SECOND
_STORES = {True: get_typestore(Stores.ROS1_NOETIC), False: get_typestore(Stores.ROS2_HUMBLE)}


def serialised(pixels, stamp, ros1, codec):
    store = _STORES[ros1]
    time = store.types["builtin_interfaces/msg/Time"](*divmod(stamp, SECOND))
    header = store.types["std_msgs/msg/Header"](*[0] * ros1, time, "camera")
    if codec:
        data = np.frombuffer(encode_image(pixels, f".{codec}"), np.uint8)
        message = store.types["sensor_msgs/msg/CompressedImage"](header, codec, data)
    else:
        encoding = "rgb8" if pixels.ndim == 3 else "mono8" if pixels.itemsize == 1 else "16UC1"
        data = np.ascontiguousarray(pixels).view(np.uint8).ravel()
        fields = (*pixels.shape[:2], encoding, 0, len(data) // len(pixels), data)
        message = store.types["sensor_msgs/msg/Image"](header, *fields)
    serialise = store.serialize_ros1 if ros1 else store.serialize_cdr
    return message.__msgtype__, serialise(message, message.__msgtype__)


def write_bag(path, messages, storage="mcap", compression="NONE", codec=None, start=EPOCH):
    """`messages` are (topic, stamp, pixels), recorded a tenth of a second apart."""
    ros1 = storage == "ros1"
    if ros1:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 1
        if compression != "NONE":
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(
            path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()]
        )
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for index, (topic, stamp, pixels) in enumerate(messages):
            kind, data = serialised(pixels, stamp, ros1, codec)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=_STORES[ros1])
            writer.write(connections[topic], start + index * SECOND // 10, data)
    return path
