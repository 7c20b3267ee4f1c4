"""Picture encodings of 16 bits, which cv_bridge converts."""

import importlib.util
import re
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np

from pidnet_ros.errors import InputError, one_line
from pidnet_ros.types import Pixels

_CHANNELS = {"mono": 1, "bayer": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
_TRIAL = """
import numpy
from cv_bridge.boost.cv_bridge_boost import cvtColor2
cvtColor2(numpy.zeros((2, 2, 3), "uint8"), "bgr8", "rgb8")
"""


def wide_channels(encoding: str) -> int | None:
    """How many 16-bit channels a picture encoding has. None for any other encoding."""
    match = re.fullmatch(r"(mono|rgba?|bgra?|bayer)(_[rgb]{4})?16", encoding)
    return _CHANNELS[match[1]] if match else None


@cache
def cv_bridge_problem() -> str | None:
    """With its fix. The trial has its own process, since beside NumPy 2 an older binary crashes."""
    if importlib.util.find_spec("cv_bridge") is None:
        return "cv_bridge is not installed; apt install ros-$ROS_DISTRO-cv-bridge"
    if subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True).returncode == 0:
        return None
    old_numpy = np.__version__.startswith("1.")
    fix = (
        "apt install --reinstall ros-$ROS_DISTRO-cv-bridge"
        if old_numpy
        else "pip install 'numpy<2'"
    )
    return f"cv_bridge fails with NumPy {np.__version__}; {fix}"


def wide_to_rgb(pixel_bytes: Pixels, encoding: str, big_endian: bool) -> Pixels:
    """`pixel_bytes` is rows x width x bytes."""
    if problem := cv_bridge_problem():
        raise InputError(f"{encoding} needs cv_bridge, but {problem}")
    from cv_bridge import CvBridge, CvBridgeError

    # Packed and in this machine's byte order: releases of cv_bridge differ on anything else.
    values = np.ascontiguousarray(pixel_bytes).view(">u2" if big_endian else "<u2").astype("=u2")
    height, width, _ = values.shape
    plain = SimpleNamespace(
        height=height, width=width, step=values.nbytes // height, data=values.data
    )
    plain.encoding, plain.is_bigendian = encoding, sys.byteorder == "big"
    try:
        return CvBridge().imgmsg_to_cv2(plain, "rgb8")
    except (CvBridgeError, RuntimeError) as error:
        raise InputError(f"cv_bridge cannot convert {encoding}: {one_line(error)}") from error
