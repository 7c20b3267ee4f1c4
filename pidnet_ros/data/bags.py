"""Image topics of ROS 1 and ROS 2 bags, read with no ROS installed."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from pidnet_ros.data.images import natural_order
from pidnet_ros.data.messages import Content, content_of, message_to_rgb
from pidnet_ros.data.sources import Frame, Source
from pidnet_ros.errors import InputError
from pidnet_ros.settings import suggestion
from pidnet_ros.types import Pixels

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_STORAGE_SUFFIXES = (".mcap", ".db3", ".bag")
_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MAX_MESSAGE_BYTES = 1 << 29


def bag_files(path: Path) -> list[Path]:
    """A bag's storage files in recording order. `metadata.yaml` is often absent or out of date."""
    candidates = sorted(path.iterdir(), key=natural_order) if path.is_dir() else [path]
    return [
        file
        for file in candidates
        if _storage_suffix(file) in _STORAGE_SUFFIXES
        and not file.name.startswith("._")
        # `ros2 bag play` leaves an unpacked copy beside a compressed file.
        and not (path.is_dir() and file.with_name(f"{file.name}.zstd").exists())
    ]


def _storage_suffix(file: Path) -> str:
    return Path(file.name.removesuffix(".zstd").removesuffix(".active")).suffix


@dataclass(frozen=True)
class Record:
    time_ns: int  # when it was recorded, which may be far from its header's stamp
    data: bytes
    message_type: str
    ros1: bool

    def message(self) -> Any:
        try:
            if self.ros1:
                return _types(Stores.ROS1_NOETIC).deserialize_ros1(self.data, self.message_type)
            data = self.data
            if data[:4] == _ZSTD_MAGIC:  # CDR starts with a zero byte
                data = zstd.ZstdDecompressor().decompress(data, _MAX_MESSAGE_BYTES)
            return _types(Stores.ROS2_HUMBLE).deserialize_cdr(data, self.message_type)
        except Exception as error:  # damaged bytes can raise anything
            raise InputError(f"the message cannot be deserialised ({error})") from error

    def rgb(self) -> Pixels:
        return message_to_rgb(self.message())


_types = cache(get_typestore)


class Bag:
    """A folder or a bare file. Open it with `with`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: dict[str, int] = {}  # messages by image topic
        self._readers: list[Any] = []
        self._stack = ExitStack()

    def __enter__(self) -> "Bag":
        if not self.path.exists():
            raise InputError(f"{self.path} does not exist")
        files = bag_files(self.path)
        if not files:
            raise InputError(f"{self.path} is not a bag: it has no .mcap, .db3 or .bag file")
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pidnet-")))
            for index, file in enumerate(files):
                reader = self._open(file, scratch / f"{index}{_storage_suffix(file)}")
                stack.callback(reader.close)
                self._readers.append(reader)
            self._stack = stack.pop_all()
        for reader in self._readers:
            for connection in reader.connections:
                if _type_of(connection) in _IMAGE_TYPES and connection.msgcount:
                    earlier = self.counts.get(connection.topic, 0)
                    self.counts[connection.topic] = earlier + connection.msgcount
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _open(self, file: Path, plain: Path) -> Any:
        try:
            if file.suffix == ".zstd":
                with zstd.open(file) as packed, plain.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            else:
                plain.symlink_to(
                    file.resolve()
                )  # rosbags puts the path in a URI without quoting it
            reader = (rosbag1 if plain.suffix == ".bag" else rosbag2).Reader(plain)
            reader.open()
        except Exception as error:  # a damaged file can raise anything
            raise InputError(f"cannot read {file}: {error}") from error
        return reader

    def records(self, topic: str) -> Iterator[Record]:
        for reader in self._readers:
            connections = [c for c in reader.connections if c.topic == topic]
            ros1 = isinstance(reader, rosbag1.Reader)
            for connection, time_ns, data in reader.messages(connections) if connections else ():
                yield Record(time_ns, data, _type_of(connection), ros1)

    def source(self, topic: str) -> Source:
        frames = (
            Frame(f"{index:06}", record.rgb) for index, record in enumerate(self.records(topic))
        )
        return Source(frames, self.counts[topic])

    def image_topic(self, name: str) -> str:
        """The bag's spelling of a topic's name."""
        for topic in self.counts:
            if topic.strip("/") == name.strip("/"):
                return topic
        hint = suggestion(name, self.counts) if self.counts else "it has none"
        raise InputError(f"{self.path} has no image topic {name}; {hint}")

    def picture_topic(self, name: str | None) -> str:
        """The named topic, or else the only colour topic, or else the only picture topic."""
        topics = [self.image_topic(name)] if name else self.counts
        contents = {topic: self._content(topic) for topic in topics}
        for wanted in ("colour", "grey"):
            fitting = [topic for topic, content in contents.items() if content == wanted]
            if len(fitting) == 1:
                return fitting[0]
            if fitting:
                break
        listing = ", ".join(f"{topic} ({content})" for topic, content in contents.items())
        if fitting:
            raise InputError(f"{self.path} has several cameras; give --image-topic, from {listing}")
        raise InputError(f"{self.path} has no pictures to segment: {listing or 'no image topic'}")

    def _content(self, topic: str) -> Content:
        for record, _ in zip(self.records(topic), range(10), strict=False):
            try:
                return content_of(record.message())
            except InputError:
                continue
        return "unreadable"


def _type_of(connection: Any) -> str:
    """Some recorders leave out the `msg`."""
    parts = connection.msgtype.split("/")
    return f"{parts[0]}/msg/{parts[-1]}"
