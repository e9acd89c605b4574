"""Images that are no files: arrays, tensors and Pillow images. None of them is ever changed."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from binocula.data.images import formats
from binocula.data.images.depth import Samples
from binocula.data.images.sources import (
    MAX_BYTES,
    EncodedImage,
    ImageSource,
    Picture,
    explaining_failure,
)
from binocula.errors import BinoculaError

_CHANNELS = (1, 3, 4)
_HALF_A_LEVEL = 0.5 / 255  # what resizing may overshoot by


class HeldImages:
    """Gives each object a name that stands for it in a table, as a path does for a file."""

    def __init__(self) -> None:
        self.sources: dict[str, ImageSource] = {}
        self._names: dict[int, tuple[str, object]] = {}  # holding an object keeps its id its own

    def name_of(self, image: object) -> str:
        if id(image) not in self._names:
            name = f"<image {len(self._names) + 1}>"
            self._names[id(image)], self.sources[name] = (name, image), source_of(image)
        return self._names[id(image)][0]


def names_held_image(text: str) -> bool:
    return bool(re.fullmatch(r"<image \d+>", text))


class _InMemory:
    def may_need_depth(self) -> bool:
        return False

    def identity(self) -> None:
        return None


@dataclass(frozen=True)
class Unusable(_InMemory):
    reason: str

    def picture(self, size: int) -> Picture:
        raise BinoculaError(self.reason)


@dataclass(frozen=True, eq=False)
class ArrayImage(_InMemory):
    values: NDArray[Any]

    def may_need_depth(self) -> bool:
        return self.values.dtype.name == "uint16"

    @explaining_failure()
    def picture(self, size: int) -> Picture:
        values = _channels_last(self.values)
        formats.check_area(*values.shape[:2])
        if self.may_need_depth():
            return Samples(formats.without_alpha(values, True), None)
        return formats.upright_rgb(Image.fromarray(_eight_bit(values)))


@dataclass(frozen=True, eq=False)
class PillowImage(_InMemory):
    """An image whose pixels are loaded, so that threads may share it."""

    image: Image.Image

    def may_need_depth(self) -> bool:
        return self.image.mode.startswith("I")

    @explaining_failure()
    def picture(self, size: int) -> Picture:
        image = self.image.copy()
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if self.may_need_depth():
            return Samples(formats.sixteen_bit(np.asarray(image)), None, orientation=orientation)
        if image.mode == "F":
            image = Image.fromarray(_eight_bit(np.asarray(image)))
            image.getexif()[ExifTags.Base.Orientation] = orientation
        return formats.upright_rgb(image)


def source_of(image: Any) -> ImageSource:
    """Never raises: what is wrong with an image is told when its row is reached."""
    try:
        with explaining_failure():
            if isinstance(image, Image.Image):
                return _from_pillow(image)
            if hasattr(image, "__array__"):
                return ArrayImage(as_array(image))
    except BinoculaError as error:
        return Unusable(str(error))
    if isinstance(image, ImageSource):
        return image
    return Unusable(
        f"its type is {type(image).__name__}; give a path, an array, a tensor or a PIL image"
    )


def as_array(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # a tensor, on any device; NumPy has no bfloat16
        values = (values.float() if str(values.dtype).endswith("bfloat16") else values).detach()
        values = values.cpu()
    return np.asarray(values)


def _from_pillow(image: Any) -> ImageSource:
    formats.check_area(*image.size)
    if getattr(image, "tile", None):  # opened, and not yet decoded
        if image.fp is None:
            raise BinoculaError("its file was closed before it was read; give its path instead")
        if not image.tell() and not image.decoderconfig:  # no other frame or draft was chosen
            # As a file it keeps its 16-bit colour, and gets every check of a file.
            position = image.fp.tell()
            length = image.fp.seek(0, 2)
            image.fp.seek(0)
            data = image.fp.read(min(length, MAX_BYTES + 1))
            image.fp.seek(position)
            return EncodedImage(data)
    image.load()
    return PillowImage(image)


def _channels_last(values: NDArray[Any]) -> NDArray[Any]:
    """A side must be longer than any count of channels, so no shape can be read in two ways."""
    shape = values.shape
    if values.ndim == 3 and shape[2] not in _CHANNELS and shape[0] in _CHANNELS:
        values = np.moveaxis(values, 0, 2)
    planar = values.ndim == 2 or (values.ndim == 3 and values.shape[2] in _CHANNELS)
    if not planar or min(values.shape[:2]) <= max(_CHANNELS):
        raise BinoculaError(
            f"its shape {shape} is not that of one image; give (height, width, 3) or "
            "(3, height, width)"
        )
    return values[..., 0] if values.shape[2:] == (1,) else values


def _eight_bit(values: NDArray[Any]) -> NDArray[np.uint8]:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind != "f":
        raise BinoculaError(
            f"its type {values.dtype} does not say what white is; give uint8, uint16, or floats "
            "from 0 to 1"
        )
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise BinoculaError("it holds NaN or infinite values; give floats from 0 to 1")
    scaled_twice = 0 < high < 3 * _HALF_A_LEVEL
    if low < -_HALF_A_LEVEL or high > 1 + _HALF_A_LEVEL or scaled_twice:
        raise BinoculaError(
            f"its floats run from {low:.3g} to {high:.3g}; give the image before any "
            "normalisation, as uint8 or as floats from 0 (black) to 1 (white)"
        )
    return np.rint(values.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
