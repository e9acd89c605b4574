"""Close views of the optic disc, cut from the source and kept beside the whole frame.

A prepared image with close views is `size` high and `size + size // 2 + 1` wide: the whole frame,
then the views one above the other, then a column that notes where they were cut. So it stays one
array through the cache, batches and ONNX.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from binocula.data.images.disc import find_disc

Crop = Literal["whole", "pole", "disc"]

# Each view's side as a share of the frame's width. It is fixed, so magnification is kept. The
# disc with its crescent fills `pole` in an ordinary photograph, and `disc` in a wide frame.
SHARES: dict[Crop, float] = {"pole": 0.36, "disc": 0.08}
WIDEST = 4  # frame, as its width over its height, that the note can hold


def prepared_width(size: int, close_views: bool) -> int:
    return size + (size // 2 + 1) * close_views


def place_of(crop: Crop, size: int) -> tuple[slice, slice]:
    """Its rows and columns in a prepared image."""
    if crop == "whole":
        return slice(size), slice(size)
    side, top = size // 2, list(SHARES).index(crop) * (size // 2)
    return slice(top, top + side), slice(size, size + side)


def with_close_views(image: Image.Image, whole: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Where no disc is found, the views are of the frame's centre."""
    size, disc = len(whole), find_disc(image)
    x, y = disc or (0.5, 0.5)
    prepared = np.zeros((size, prepared_width(size, True), 3), np.uint8)
    prepared[place_of("whole", size)] = whole
    for crop, share in SHARES.items():
        centre, side = (x * image.width, y * image.height), share * image.width
        prepared[place_of(crop, size)] = np.asarray(_cut(image, centre, side, size // 2))
    note = [(x, y, min(image.width / image.height / WIDEST, 1)), (bool(disc), 0, 0)]
    prepared[:2, -1] = np.rint(255 * np.array(note))
    return prepared


def _cut(image: Image.Image, centre: tuple[float, float], side: float, size: int) -> Image.Image:
    """A square at a fraction of a pixel; what lies outside the frame is black."""
    left, top = (place - side / 2 for place in centre)
    x, y, reach = math.floor(left) - 1, math.floor(top) - 1, math.ceil(side) + 3
    box = (left - x, top - y, left - x + side, top - y + side)
    around = image.crop((x, y, x + reach, y + reach))
    return around.resize((size, size), Image.Resampling.BILINEAR, box, reducing_gap=3)
