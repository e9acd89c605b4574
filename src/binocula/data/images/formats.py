"""The picture in a JPEG, PNG, TIFF, BMP or WebP file."""

import re
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence

from binocula.data.images import jpeg
from binocula.data.images.depth import DEPTHS, Samples
from binocula.data.images.large import before_decoding
from binocula.errors import BinoculaError

MAX_PIXELS = 100_000_000
TOO_MANY_PIXELS = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"
_FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP"]
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|BM.{4}\0{4}|RIFF.{4}WEBP", re.DOTALL
)
_SEVERAL_FRAMES = "it holds several frames"
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_PLANAR = 2
_Tag = ExifTags.Base


def check_area(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BinoculaError(TOO_MANY_PIXELS)


def is_picture(start: bytes) -> bool:
    """By its first 12 bytes, so a damaged picture is one too."""
    return bool(_SIGNATURE.match(start))


def may_need_depth(file: BinaryIO) -> bool:
    return _is_deep(_open(file))


def decode(file: BinaryIO, size: int) -> Image.Image | Samples:
    image = _open(file)
    jpeg.drafted(image, size)
    before_decoding(*image.size)
    if _is_deep(image):  # Pillow keeps only the high bytes of 16-bit colour
        file.seek(0)
        return (_deep_png if image.format == "PNG" else _deep_tiff)(file.read(), image)
    if image.format in ("JPEG", "MPO"):
        jpeg.check_filled(image)
    return upright_rgb(image)


def upright_rgb(image: Image.Image) -> Image.Image:
    """It may change `image`. What is fully transparent becomes black, unless all of it is."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        if image.getbbox():
            image.paste(0, mask=image.getchannel("A").point(lambda alpha: 255 * (alpha == 0)))
    return image if image.mode == "RGB" else image.convert("RGB")


def _open(file: BinaryIO) -> Image.Image:
    image = Image.open(file, formats=_FORMATS)
    if image.format == "TIFF":
        _seek_full_page(image)
    elif image.format != "MPO" and getattr(image, "is_animated", False):
        raise BinoculaError(_SEVERAL_FRAMES)
    check_area(*image.size)
    if image.mode == "F":
        raise BinoculaError("it holds floating-point pixels; save it with 8 or 16 bits")
    return image


def _seek_full_page(image: Image.Image) -> None:
    """A TIFF's other pages must be previews: marked as such, or at most half as large."""
    sides: dict[int, int] = {}
    for page in ImageSequence.Iterator(image):
        if not _tiff_tags(page).get(_Tag.NewSubfileType, 0) & 1:
            if max(page.size) in sides:
                raise BinoculaError(_SEVERAL_FRAMES)
            sides[max(page.size)] = page.tell()
    if not sides and _Tag.SubIFDs in _tiff_tags(image):
        raise BinoculaError("only its thumbnail can be read; save it as plain TIFF or PNG")
    full, *others = sorted(sides, reverse=True) or [0]
    if others and others[0] > (full + 1) // 2:
        raise BinoculaError(_SEVERAL_FRAMES)
    image.seek(sides.get(full, 0))


def _is_deep(image: Image.Image) -> bool:
    if image.format == "PNG":
        return any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    tags = _tiff_tags(image)
    plain = tags.get(_Tag.PhotometricInterpretation, 0) in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    return plain and max(tags.get(_Tag.BitsPerSample, [8])) > 8


def _deep_png(data: bytes, image: Image.Image) -> Samples:
    orientation = image.getexif().get(_Tag.Orientation, 1)
    values, bits = without_alpha(imagecodecs.png_decode(data), image.has_transparency_data), None
    chunk = data.find(b"sBIT", 0, data.find(b"IDAT"))
    if chunk > 0 and (significant := data[chunk + 4]) < 16:
        # The standard has such values stretched to 16 bits, but cameras also leave them be.
        bits = significant if Samples(values, None).span().body <= significant else 16
    return Samples(values, bits, orientation=orientation)


def _deep_tiff(data: bytes, image: Image.Image) -> Samples:
    tags = _tiff_tags(image)
    values = imagecodecs.tiff_decode(data, index=image.tell())
    if values.ndim == 3 and tags.get(_Tag.PlanarConfiguration) == _PLANAR:
        values = np.moveaxis(values, 0, 2)
    stored, top = max(tags[_Tag.BitsPerSample]), np.max(tags.get(_Tag.MaxSampleValue, 0))
    declared = [stored, *(depth for depth in DEPTHS if top == 2**depth - 1)]
    return Samples(
        without_alpha(sixteen_bit(values), image.has_transparency_data),
        min(declared) if min(declared) < 16 else None,
        inverted=tags.get(_Tag.PhotometricInterpretation) == _WHITE_IS_ZERO,
        orientation=tags.get(_Tag.Orientation, 1),
    )


def sixteen_bit(values: NDArray[Any]) -> NDArray[np.uint16]:
    if values.min() < 0 or values.max() >= 2**16:
        raise BinoculaError("its values are negative or exceed 16 bits; save it with 8 or 16 bits")
    return values.astype(np.uint16)


def without_alpha(values: NDArray[np.integer], transparent: bool) -> NDArray[np.integer]:
    """What is fully transparent becomes black, unless all of it is."""
    if values.ndim == 2:
        return values
    colour = values[..., :3] if values.shape[2] >= 3 else values[..., :1]
    if transparent and values.shape[2] in (2, 4) and values[..., -1].any():
        colour = colour * (values[..., -1:] > 0)
    return colour if colour.shape[2] == 3 else colour[..., 0]


def _tiff_tags(image: Image.Image) -> Any:
    return getattr(image, "tag_v2", {})
