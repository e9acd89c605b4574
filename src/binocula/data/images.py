"""The one preprocessing step: any supported image to an upright square of 8-bit RGB."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from binocula.data import dicom, dicom_pixels, pictures
from binocula.data.depth import Samples, Scale, Span, check_bit_depth
from binocula.errors import BinoculaError

Pixels = NDArray[np.uint8]
Source = str | os.PathLike[str] | BinaryIO
Found = TypeVar("Found")

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_BYTES = 500_000_000
PREPROCESSING = (
    "Turn upright by the EXIF orientation, convert to 8-bit RGB, and resize the whole frame to a "
    "square with Pillow's antialiased bilinear filter, without cropping."
)
PREPROCESSING_VERSION = 2  # part of the cache's key
_AT_ONCE = 64


def prepare(source: Source, size: int, bit_depth: int | None = None) -> Pixels:
    """(size, size, 3) uint8. Raises BinoculaError with the reason if the file cannot be used.

    `bit_depth` scales a 16-bit file that declares no smaller depth; None stands for 16.
    """
    check_bit_depth(bit_depth)
    with _reading(source) as file:
        return _square(_decode(file, size), size, bit_depth)


def prepare_or_span(source: Source, size: int) -> Pixels | Span:
    """As `prepare`, but a file that needs its cohort's depth gives its span."""
    with _reading(source) as file:
        picture = _decode(file, size)
        return _span(picture) or _square(picture, size, None)


def prepare_many(
    paths: Sequence[str], size: int, bit_depth: int | None = None
) -> Iterator[Pixels | str]:
    return read_many(partial(prepare, size=size, bit_depth=bit_depth), paths)


def find_scale(sources: Sequence[Source], named: int | None, trained: int | None) -> Scale:
    """The one scale of these files. Of an 8-bit file, only the header is read."""

    def span_of(source: Source) -> Span | None:
        with _reading(source) as file:
            reader = dicom_pixels if dicom.is_dicom(file) else pictures
            return _span(_decode(file, 1)) if reader.may_need_depth(file) else None

    found = enumerate(read_many(span_of, sources))
    return Scale.of({at: span for at, span in found if isinstance(span, Span)}, named, trained)


def read_many(read: Callable[[Source], Found], sources: Sequence[Source]) -> Iterator[Found | str]:
    """Reads in threads; the reason stands in for a bad file."""

    def attempt(source: Source) -> Found | str:
        try:
            return read(source)
        except BinoculaError as error:
            return str(error)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for start in range(0, len(sources), _AT_ONCE):
            yield from list(pool.map(attempt, sources[start : start + _AT_ONCE]))


@contextmanager
def _reading(source: Source) -> Iterator[BinaryIO]:
    """The open file. Whatever goes wrong inside becomes a BinoculaError."""
    try:
        with (
            open(source, "rb") if isinstance(source, str | os.PathLike) else nullcontext(source)
        ) as file:
            length = file.seek(0, os.SEEK_END)
            if not length:
                raise BinoculaError("the file is empty")
            if length > MAX_BYTES:
                raise BinoculaError(f"it is over the limit of {MAX_BYTES // 10**6} MB")
            yield file
    except BinoculaError:
        raise
    except FileNotFoundError:
        raise BinoculaError("the file does not exist") from None
    except UnidentifiedImageError:
        raise BinoculaError("it is not a JPEG, PNG, TIFF, BMP, WebP or DICOM image") from None
    except Image.DecompressionBombError:
        raise BinoculaError(pictures.TOO_MANY_PIXELS) from None
    except Exception as error:  # decoders fail on damaged files in many ways
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        raise BinoculaError(f"it cannot be read: {cause}") from error


def _decode(file: BinaryIO, size: int) -> Image.Image | Samples:
    return dicom_pixels.decode(file, size) if dicom.is_dicom(file) else pictures.decode(file, size)


def _span(picture: Image.Image | Samples) -> Span | None:
    return picture.span() if isinstance(picture, Samples) and picture.bits is None else None


def _square(picture: Image.Image | Samples, size: int, bit_depth: int | None) -> Pixels:
    image = picture.eight_bit(bit_depth) if isinstance(picture, Samples) else picture
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3))
