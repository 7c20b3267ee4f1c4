"""Marking a model's predictions, so that they never pass for ground truth.

A PNG carries the prediction in a private chunk, which survives copying and renaming. A labelling
tool writes new files, so frames that are sent to one also carry a tag in their names.
"""

import base64
import re
import struct
import zlib
from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from pidnet_ros.data.images import encode_image, open_header
from pidnet_ros.errors import InputError
from pidnet_ros.types import Pixels

PREDICTION_TAG = "-predicted-"

_TAG = re.compile(rf"{PREDICTION_TAG}(?P<checksum>[0-9a-f]{{8}})(?P<probes>[a-z2-7]{{48}})?")
_CHUNK = b"piDn"
_PNG_HEADER_BYTES = 33
_PROBE_ROWS, _PROBE_COLUMNS = 12, 20
_EDGE_PIXELS = 4  # CVAT's polygons move an edge by up to 3


def encode_prediction(labels: Pixels, picture: Pixels | None = None) -> bytes:
    """A marked PNG of `labels`, or of `picture`: their colours, or the frame that they label."""
    mask = encode_image(labels, ".png")
    png = mask if picture is None else encode_image(picture, ".png")
    body = _CHUNK + mask
    chunk = struct.pack(">I", len(mask)) + body + struct.pack(">I", zlib.crc32(body))
    return png[:_PNG_HEADER_BYTES] + chunk + png[_PNG_HEADER_BYTES:]


def prediction_tag(labels: Pixels) -> str:
    """A file name's ending: the points of a grid that no tool changes, and a hash of their ids."""
    probes = _at_probes(_interior(labels) & ~np.any([holes for _, holes in _holes(labels)], axis=0))
    listed = base64.b32encode(np.packbits(probes).tobytes()).decode().lower()
    return f"{PREDICTION_TAG}{_pattern_checksum(_at_probes(labels)[probes])}{listed}"


def stored_prediction(png: Image.Image) -> bytes | None:
    chunks = getattr(png, "private_chunks", ())
    return next((chunk[1] for chunk in chunks if chunk[0] == _CHUNK), None)


def refuse_prediction(
    regions: Pixels, name: str, mask: Image.Image | None = None, picture: bytes | None = None
) -> None:
    """Raise if a mask is a prediction that nobody has corrected, other than along its edges.

    `regions` is the mask with any one value for each class, and `name` holds the tag, if any.
    """
    tag = _TAG.search(name.rpartition("/")[2])
    stored = stored_prediction(mask) if mask else None
    if stored:
        remedy = "save it anew in an image editor, under a name with no -predicted- ending"
    else:
        remedy = "remove the -predicted- ending from its name and its picture's"
        if tag and picture:
            stored = stored_prediction(open_header(picture, name))
    if stored:
        unchanged = _same_but_for_edges(np.asarray(open_header(stored, name)), regions)
    else:
        unchanged = tag is not None and _fits_tag(regions, tag)
    if unchanged:
        raise InputError(
            f"{name} is still the model's own prediction, not ground truth; correct it or, "
            f"if it is right as it is, {remedy}"
        )


def _same_but_for_edges(prediction: Pixels, regions: Pixels) -> bool:
    """Whatever ids a tool gave the classes, and whatever size it gave the mask."""
    regions = np.asarray(
        cv2.resize(regions, prediction.shape[::-1], interpolation=cv2.INTER_NEAREST), regions.dtype
    )
    inside = _interior(prediction)
    # A tool whose polygons have no holes paints a class over all islands of another within it.
    for own, holes in _holes(prediction):
        value, holes = np.bincount(regions[own]).argmax(), holes & inside
        for class_id in np.unique(prediction[holes]):
            islands = holes & (prediction == class_id)
            if (regions[islands] == value).all():
                inside &= ~islands
    return _pattern_checksum(prediction[inside]) == _pattern_checksum(regions[inside])


def _fits_tag(regions: Pixels, tag: re.Match[str]) -> bool:
    if not tag["probes"]:  # the first release's tag: a checksum of the exact edges
        edges = [np.packbits(np.diff(regions, axis=axis) != 0) for axis in (0, 1)]
        return f"{zlib.crc32(np.concatenate(edges).tobytes()):08x}" == tag["checksum"]
    probes = np.unpackbits(np.frombuffer(base64.b32decode(tag["probes"].upper()), np.uint8))
    return _pattern_checksum(_at_probes(regions)[probes > 0]) == tag["checksum"]


def _interior(labels: Pixels) -> Pixels:
    """True where neither another class nor the picture's border is near."""
    window = np.ones((2 * _EDGE_PIXELS + 1,) * 2, np.uint8)
    inside = np.zeros(labels.shape, bool)
    within = np.s_[_EDGE_PIXELS:-_EDGE_PIXELS, _EDGE_PIXELS:-_EDGE_PIXELS]
    inside[within] = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, window)[within] == 0
    return inside


def _holes(labels: Pixels) -> Iterator[tuple[Pixels, Pixels]]:
    """For each class: where it is, and what it surrounds."""
    for class_id in np.unique(labels):
        own = labels == class_id
        outlines, _ = cv2.findContours(own.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        filled = np.zeros(labels.shape, np.uint8)
        cv2.drawContours(filled, outlines, -1, (1,), cv2.FILLED)
        yield own, filled.view(bool) & ~own


def _at_probes(pixels: Pixels) -> Pixels:
    rows, columns = (
        (2 * np.arange(count) + 1) * side // (2 * count)
        for side, count in zip(pixels.shape, (_PROBE_ROWS, _PROBE_COLUMNS), strict=True)
    )
    return pixels[np.ix_(rows, columns)].ravel()


def _pattern_checksum(ids: Pixels) -> str:
    """The same for any renumbering of the classes."""
    _, first_places, indices = np.unique(ids, return_index=True, return_inverse=True)
    return f"{zlib.crc32(first_places[indices].astype('<u4').tobytes()):08x}"
