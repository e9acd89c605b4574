"""JPEG streams: what their headers say, and whether they are whole."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from binocula.errors import BinoculaError

TRUNCATED = "it cannot be read: image file is truncated"
_JFIF, _ADOBE, _SCAN = 0xE0, 0xEE, 0xDA
_LOSSY_FRAMES, _LOSSLESS_FRAME, _LS_FRAME = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA), 0xC3, 0xF7


@dataclass(frozen=True)
class Frame:
    """`marked` is the colour space that the stream claims: RGB, YCbCr, or "" for none."""

    shape: tuple[int, int]
    precision: int
    lossy: bool
    subsampled: bool
    marked: str


def read_frame(stream: bytes) -> Frame:
    """Of JPEG or JPEG-LS."""
    segments = _segments(stream)
    kinds = segments.keys() & {*_LOSSY_FRAMES, _LOSSLESS_FRAME, _LS_FRAME}
    if not kinds:
        raise BinoculaError("its JPEG data are damaged or of an unknown kind")
    kind = kinds.pop()
    precision, rows, columns = struct.unpack_from(">BHH", segments[kind])
    names, sampling = segments[kind][6::3], segments[kind][7::3]
    adobe = segments.get(_ADOBE, b"")
    transform = adobe[11] if adobe.startswith(b"Adobe") else None
    if names.upper() == b"RGB" or transform == 0:
        marked = "RGB"
    else:
        marked = "YCbCr" if transform == 1 or segments.get(_JFIF, b"")[:4] == b"JFIF" else ""
    return Frame((rows, columns), precision, kind in _LOSSY_FRAMES, len(set(sampling)) > 1, marked)


def drafted(image: Image.Image, size: int) -> Image.Image:
    """Has a large JPEG decoded at a fraction of its size, which is several times faster."""
    image.draft("RGB", (size * 3 // 2,) * 2)
    return image


def check_closed(stream: bytes) -> None:
    """JPEG, JPEG-LS and JPEG 2000 all close their last scan with the same marker."""
    if stream.rfind(b"\xff\xd9") <= stream.rfind(b"\xff\xda"):
        raise BinoculaError(TRUNCATED)


def check_filled(image: Image.Image) -> None:
    first, last = (image.crop((0, y, image.width, y + 1)) for y in (0, image.height - 1))
    check_rows(np.asarray(first), np.asarray(last), 8)


def check_rows(first: NDArray[np.integer], last: NDArray[np.integer], precision: int) -> None:
    """A decoder fills what a closed but incomplete JPEG lacks with exactly mid-grey."""
    grey = 2 ** (precision - 1)
    if (last == grey).all() and not (first == grey).all():
        raise BinoculaError(TRUNCATED)


def _segments(stream: bytes) -> dict[int, bytes]:
    """The first of each kind before the scan."""
    segments: dict[int, bytes] = {}
    at = 2
    while at + 4 <= len(stream) and stream[at] == 0xFF and stream[at + 1] != _SCAN:
        if stream[at + 1] == 0xFF:  # padding
            at += 1
            continue
        end = at + 2 + int.from_bytes(stream[at + 2 : at + 4])
        segments.setdefault(stream[at + 1], stream[at + 4 : end])
        at = end
    return segments
