"""The one preprocessing step: any supported image to an upright square of 8-bit RGB."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from binocula.data.images.close_views import with_close_views
from binocula.data.images.depth import Samples, Scale, Span, check_bit_depth
from binocula.data.images.large import among_others
from binocula.data.images.sources import EncodedImage, ImageSource, Picture, explaining_failure
from binocula.errors import BinoculaError
from binocula.threads import in_order, one_blas_thread

Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
PREPROCESSING = (
    "Turn upright by the EXIF orientation, convert to 8-bit RGB, and resize the whole frame to a "
    "square with Pillow's antialiased bilinear filter, without cropping."
)
CLOSE_VIEWS = (
    " Beside it go two close views of the optic disc: use binocula.data.images.prepare(path, size, "
    "bit_depth, close_views=True)."
)
PREPROCESSING_VERSION = 3  # part of the cache's key
_AT_ONCE, _THREADS = 64, 8


def prepare(
    source: str | os.PathLike[str] | BinaryIO | ImageSource,
    size: int,
    bit_depth: int | None = None,
    close_views: bool = False,
) -> Pixels:
    """(size, size, 3) uint8. Raises BinoculaError with the reason if the file cannot be used.

    `bit_depth` scales a 16-bit file that declares no smaller depth; None stands for 16.
    `close_views` adds `size // 2 + 1` columns, which the pretrained recipes' models need.
    """
    check_bit_depth(bit_depth)
    source = source if isinstance(source, ImageSource) else EncodedImage(source)
    return _prepared(source.picture(size * (1 + close_views)), size, bit_depth, close_views)


def prepare_or_span(source: ImageSource, size: int, close_views: bool) -> Pixels | Span:
    """As `prepare`, but a picture that needs its cohort's depth gives its span."""
    picture = source.picture(size * (1 + close_views))
    return _span(picture) or _prepared(picture, size, None, close_views)


def prepare_many(
    sources: Sequence[ImageSource | None],
    size: int,
    bit_depth: int | None,
    close_views: bool,
    overlap: bool = True,
) -> Iterator[Pixels | str]:
    read = partial(prepare, size=size, bit_depth=bit_depth, close_views=close_views)
    return read_many(read, sources, overlap)


def find_scale(
    sources: Sequence[ImageSource | None], named: int | None, trained: int | None
) -> Scale:
    """The one scale of these pictures. Of an 8-bit file, only the header is read."""

    def span_of(source: ImageSource) -> Span | None:
        return _span(source.picture(1)) if source.may_need_depth() else None

    found = enumerate(read_many(span_of, sources))
    return Scale.of({at: span for at, span in found if isinstance(span, Span)}, named, trained)


def read_many[Found](
    read: Callable[[ImageSource], Found],
    sources: Sequence[ImageSource | None],
    overlap: bool = True,
) -> Iterator[Found | str]:
    """Reads in threads; the reason stands in for a bad picture.

    Without `overlap` they rest while the caller works, who may need every core at once.
    """

    def attempt(source: ImageSource | None) -> Found | str:
        try:
            return among_others(partial(read, source)) if source else "no image"
        except BinoculaError as error:
            return str(error)

    with one_blas_thread(), ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as pool:
        if overlap:
            yield from in_order(pool, attempt, sources, _AT_ONCE)
            return
        for start in range(0, len(sources), _AT_ONCE):
            yield from list(pool.map(attempt, sources[start : start + _AT_ONCE]))


def _span(picture: Picture) -> Span | None:
    return picture.span() if isinstance(picture, Samples) and picture.bits is None else None


@explaining_failure()
def _prepared(picture: Picture, size: int, bit_depth: int | None, close_views: bool) -> Pixels:
    image = picture.eight_bit(bit_depth) if isinstance(picture, Samples) else picture
    whole = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3))
    return with_close_views(image, whole) if close_views else whole
