"""Image messages to RGB arrays. Any object with the message's fields will do."""

import re
from typing import Any, Literal

import cv2
import numpy as np

from pidnet_ros.data.cv_bridge_decoder import wide_channels, wide_to_rgb
from pidnet_ros.data.images import decode_image, open_header
from pidnet_ros.errors import InputError
from pidnet_ros.types import Pixels, check_size

# ROS names a Bayer pattern by its first row, and OpenCV by its second.
_BAYER = {
    "bayer_rggb8": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr8": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg8": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg8": cv2.COLOR_BayerGB2RGB,
}
# Bytes a pixel, and the conversion to RGB.
_ENCODINGS: dict[str, tuple[int, int | None]] = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8uc1": (1, cv2.COLOR_GRAY2RGB),
    **{name: (1, conversion) for name, conversion in _BAYER.items()},
    **dict.fromkeys(("uyvy", "yuv422"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), (2, cv2.COLOR_YUV2RGB_YUYV)),
}
# A plane of brightness, then half as many rows of colour.
_PLANAR = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_DEPTH = re.compile(r"16[us]c1|32fc1|64fc1|depth")
_VIDEO = re.compile(r"[hx]\.?26[45]|hevc|theora|vp[89]|av1")


Content = Literal["colour", "grey", "depth", "video", "unreadable"]


def _kind(message: Any) -> str:
    """An Image's encoding, or a CompressedImage's format."""
    return (message.format if hasattr(message, "format") else message.encoding).strip().lower()


def content_of(message: Any) -> Content:
    kind = _kind(message)
    if _DEPTH.search(kind):
        return "depth"
    if _VIDEO.search(kind):
        return "video"
    if kind.startswith(("mono", "8uc1")):
        return "grey"
    if hasattr(message, "format") and not kind.startswith("bayer"):
        mode = open_header(memoryview(message.data), f"the {kind or 'compressed'} frame").mode
        return "depth" if mode.startswith(("I", "F")) else "grey" if mode == "L" else "colour"
    return "colour"


def message_to_rgb(message: Any) -> Pixels:
    """From an Image or a CompressedImage. The array may be a view of the message's buffer."""
    kind, content = _kind(message), content_of(message)
    if content == "depth":
        raise InputError(
            f"this {kind} frame is depth, not a picture; use the camera's colour topic"
        )
    if content == "video":
        raise InputError(f"{kind} is a video codec; use a raw, JPEG or PNG topic")
    return (_from_compressed if hasattr(message, "format") else _from_raw)(message, kind)


def _from_raw(message: Any, encoding: str) -> Pixels:
    if channels := wide_channels(encoding):
        return wide_to_rgb(raw_pixels(message, 2 * channels), encoding, bool(message.is_bigendian))
    if encoding in _PLANAR:
        if message.width % 2 or message.height % 2:
            raise InputError(f"{encoding} needs even sides, not {message.width}x{message.height}")
        return cv2.cvtColor(raw_pixels(message, 1, message.height * 3 // 2), _PLANAR[encoding])
    if encoding not in _ENCODINGS:
        raise InputError(
            f"cannot read the encoding {encoding!r}; use a picture encoding that names its "
            "channels, such as rgb8, bgr8, mono8, bayer_rggb8, yuyv or nv12"
        )
    pixel_bytes, conversion = _ENCODINGS[encoding]
    image = raw_pixels(message, pixel_bytes)
    if pixel_bytes == 2 and message.width % 2:
        raise InputError(f"{encoding} needs an even width, not {message.width}")
    return image if conversion is None else cv2.cvtColor(image, conversion)


def raw_pixels(message: Any, pixel_bytes: int, rows: int | None = None) -> Pixels:
    """A view of an Image's buffer without the padding of its rows: rows x width x bytes."""
    width, step, rows = message.width, message.step, rows or message.height
    check_size((width, message.height), "the frame")
    data = np.frombuffer(message.data, np.uint8)
    if step < width * pixel_bytes:
        raise InputError(
            f"a step of {step} bytes is too short for {width} pixels of {message.encoding}"
        )
    if len(data) != rows * step:
        raise InputError(f"the frame has {len(data)} bytes, not {rows} rows of {step}")
    return data.reshape(rows, step)[:, : width * pixel_bytes].reshape(rows, width, pixel_bytes)


def _from_compressed(message: Any, image_format: str) -> Pixels:
    image = decode_image(memoryview(message.data), f"the {image_format or 'compressed'} frame")
    # image_transport writes "<camera's encoding>; <codec> compressed <encoding given to OpenCV>".
    original, _, stored = (part.strip() for part in image_format.partition(";"))
    if original in _BAYER and "bgr" not in stored:
        return cv2.cvtColor(image[..., 0], _BAYER[original])
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if "compressed rgb" in stored else image
