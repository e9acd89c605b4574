"""The one preprocessing step: any supported image to an upright square of 8-bit RGB."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, PLANAR_CONFIGURATION

from binocula.data import dicom
from binocula.errors import BinoculaError

Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 100_000_000
MAX_BYTES = 500_000_000
PREPROCESSING = (
    "Turn upright by the EXIF orientation, convert to 8-bit RGB, and resize the whole frame to a "
    "square with Pillow's antialiased bilinear filter, without cropping."
)
PREPROCESSING_VERSION = 1  # part of the cache's key
_AT_ONCE = 64
_FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP"]
_TOO_MANY_PIXELS = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"


def prepare(source: str | os.PathLike[str] | BinaryIO, size: int) -> Pixels:
    """(size, size, 3) uint8. Raises BinoculaError with the reason if the file cannot be used."""
    try:
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                return prepare(file, size)
        length = source.seek(0, os.SEEK_END)
        if not length:
            raise BinoculaError("the file is empty")
        if length > MAX_BYTES:
            raise BinoculaError(f"it is over the limit of {MAX_BYTES // 10**6} MB")
        image = _open_dicom(source) if dicom.is_dicom(source) else _open_picture(source, size)
        return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3))
    except BinoculaError:
        raise
    except FileNotFoundError:
        raise BinoculaError("the file does not exist") from None
    except UnidentifiedImageError:
        raise BinoculaError("it is not a JPEG, PNG, TIFF, BMP, WebP or DICOM image") from None
    except Image.DecompressionBombError:
        raise BinoculaError(_TOO_MANY_PIXELS) from None
    except Exception as error:  # decoders fail on damaged files in many ways
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        raise BinoculaError(f"it cannot be read: {cause}") from error


def prepare_many(paths: Sequence[str], size: int) -> Iterator[Pixels | str]:
    """Prepared images, decoded in threads; the reason stands in for a bad one."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for start in range(0, len(paths), _AT_ONCE):
            yield from list(pool.map(partial(_attempt, size=size), paths[start : start + _AT_ONCE]))


def _attempt(path: str, size: int) -> Pixels | str:
    try:
        return prepare(path, size)
    except BinoculaError as error:
        return str(error)


def _open_dicom(file: BinaryIO) -> Image.Image:
    header = dicom.read_header(file)
    dicom.check_photograph(header)
    if header.Rows * header.Columns > MAX_PIXELS:
        raise BinoculaError(_TOO_MANY_PIXELS)
    image = _eight_bit(*dicom.read_pixels(file, header))
    return ImageOps.invert(image) if header.PhotometricInterpretation == "MONOCHROME1" else image


def _open_picture(file: BinaryIO, size: int) -> Image.Image:
    opened = Image.open(file, formats=_FORMATS)
    if opened.width * opened.height > MAX_PIXELS:
        raise BinoculaError(_TOO_MANY_PIXELS)
    if opened.format != "MPO" and getattr(opened, "is_animated", False):
        first = opened.size
        opened.seek(1)
        if opened.size == first:  # a smaller second page is only a preview
            raise BinoculaError("it holds several frames")
        opened.seek(0)
    deep = len(opened.getbands()) > 1 and any(";16" in str(tile.args) for tile in opened.tile)
    tags = dict(getattr(opened, "tag_v2", {}))
    if np.max(tags.get(BITSPERSAMPLE, 8)) > 8 and (
        tags.get(PLANAR_CONFIGURATION) == 2 or tags.get(PHOTOMETRIC_INTERPRETATION) == 0
    ):
        raise BinoculaError("it is a planar or inverted 16-bit TIFF; save it as PNG")
    opened.draft("RGB", (size * 3 // 2,) * 2)
    ImageOps.exif_transpose(opened, in_place=True)
    image: Image.Image = opened
    if opened.format == "JPEG" and _ends_in_grey_fill(image):
        raise BinoculaError("it cannot be read: image file is truncated")
    if image.mode == "F":
        raise BinoculaError("it holds floating-point pixels; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        return _eight_bit(np.asarray(image), 16)
    if deep and image.format != "BMP" and np.asarray(image)[..., :3].max() < 16:
        high = np.asarray(image.convert("RGB"), dtype=np.uint16)
        return _eight_bit(high << 8 | _low_bytes(file), 16)
    if image.has_transparency_data and (colour := image.convert("RGBA")).getbbox():
        image = Image.new("RGB", image.size)
        image.paste(colour, mask=colour.getchannel("A").point(lambda alpha: 255 * (alpha > 0)))
    return image if image.mode == "RGB" else image.convert("RGB")


def _ends_in_grey_fill(image: Image.Image) -> bool:
    """A decoder fills what a closed but incomplete JPEG lacks with exactly mid-grey."""
    first, last = (
        np.asarray(image.crop((0, y, image.width, y + 1))) for y in (0, image.height - 1)
    )
    return bool((last == 128).all() and not (first == 128).all())


def _low_bytes(file: BinaryIO) -> Pixels:
    """Pillow keeps only the high bytes of 16-bit colour; the other byte order gives the rest."""

    def flipped(mode: str) -> str:
        return mode[:-1] + ("L" if mode.endswith("B") else "B")

    image = Image.open(file, formats=_FORMATS)
    image.tile = [
        tile._replace(args=(flipped(tile.args[0]), *tile.args[1:]))
        if isinstance(tile.args, tuple)
        else tile._replace(args=flipped(str(tile.args)))
        for tile in image.tile
    ]
    return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def _eight_bit(pixels: NDArray[np.integer], bits: int) -> Image.Image:
    """Scales all channels alike, by the bit depth and never by the picture's own range."""
    if bits == 16:
        bits = next(depth for depth in (8, 12, 16) if depth == 16 or pixels.max() < 1 << depth)
    scaled = (pixels.clip(0) >> max(bits - 8, 0)).astype(np.uint8)
    return Image.fromarray(scaled).convert("RGB")
