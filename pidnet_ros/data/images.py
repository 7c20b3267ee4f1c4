"""Image files."""

import io
import re
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pidnet_ros.atomic import write_atomically
from pidnet_ros.errors import InputError
from pidnet_ros.types import Pixels, check_size

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_JPEG_END = b"\xff\xd9"


def natural_order(path: Path) -> list[str | int]:
    """A sort key under which frame_9 comes before frame_10."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_images(folder: Path) -> list[Path]:
    """The images in a folder and below it. Hidden files, such as macOS's `._*`, are left out."""
    images = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    ]
    return sorted(images, key=natural_order)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def open_header(content: bytes | memoryview, name: str) -> Image.Image:
    """An image whose size is within the limits and whose pixels are not yet decoded."""
    try:
        header = Image.open(io.BytesIO(content))
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is too large: {error}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{name} is not an image, or is damaged") from error
    check_size(header.size, name)
    return header


def decode_image(content: bytes | memoryview, name: str, upright: bool = False) -> Pixels:
    """RGB. With `upright`, a photograph is turned as its EXIF data says."""
    header = open_header(content, name)
    if header.format in ("JPEG", "MPO") and bytes(content[-2:]) != _JPEG_END:
        # It is padded or cut off. Older OpenCV would fill in the missing rows, and say nothing.
        try:
            header.draft(None, (1, 1))
            header.load()
        except OSError as error:
            raise InputError(f"{name} is truncated or damaged") from error
    flags = cv2.IMREAD_COLOR if upright else cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if image is None:
        raise InputError(f"{name} is truncated or damaged")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)


def read_image(path: Path) -> Pixels:
    return decode_image(read_bytes(path), str(path), upright=True)


def encode_image(image: Pixels, suffix: str) -> bytes:
    """`image` is RGB or has one channel."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    options = [cv2.IMWRITE_JPEG_QUALITY, 90] if suffix == ".jpg" else []
    return cv2.imencode(suffix, image, options)[1].tobytes()


def write_image(path: Path, image: Pixels) -> None:
    write_atomically(path, encode_image(image, path.suffix))
