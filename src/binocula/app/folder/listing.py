"""A folder's files as the browser lists them, with what their headers say."""

import io
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from binocula.app.requests import Name
from binocula.app.station import Station
from binocula.data.images import dicom, formats
from binocula.data.images.depth import Samples, Span
from binocula.data.images.sources import EncodedImage
from binocula.errors import BinoculaError
from binocula.outcomes import Record

MOST_FILES = 20_000
_TIFF_MARKS = (b"II", b"MM")


class Facts(Record):
    """`tags` are a DICOM file's. `span` is that of 16-bit values which declare no depth."""

    picture: bool = False
    tags: dicom.Tags | None = None
    span: Span | None = None


class ListedFile(Record):
    name: Name
    size: NonNegativeInt
    facts: Facts | None = None


class Listing(Record):
    files: Annotated[list[ListedFile], Field(max_length=MOST_FILES)]
    folder: Name = ""


def look_at(station: Station, start: bytes, size: int) -> dict[str, Any]:
    """The facts of a file of `size` bytes, and whether they need `more` than its `start`."""
    whole, file = len(start) >= size, io.BytesIO(start)
    is_dicom, source = dicom.is_dicom(file), EncodedImage(start)
    more, span = is_dicom and not whole and not _holds_header(start), None
    if not (station.reading.bit_depth or station.description.bit_depth):
        more |= not whole and start.startswith(_TIFF_MARKS)  # its header may be at its end
        with suppress(BinoculaError):  # an unreadable file is refused when its turn comes
            if source.may_need_depth():
                more, span = not whole, _span(source) if whole else None
    tags = dicom.file_tags(file) if is_dicom else None
    facts = Facts(picture=formats.is_picture(start), tags=tags, span=span)
    return {"more": more, "facts": facts.model_dump()}


def _holds_header(start: bytes) -> bool:
    """The pixels come last, so a header that gives their number of bits has given every tag."""
    with suppress(Exception):
        return "BitsStored" in dicom.read_header(io.BytesIO(start))
    return False


def _span(source: EncodedImage) -> Span | None:
    picture = source.picture(1)
    return picture.span() if isinstance(picture, Samples) and picture.bits is None else None
