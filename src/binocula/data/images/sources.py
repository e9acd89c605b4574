"""Where pixels come from. A new kind of source is one class with the methods of `ImageSource`."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import BinaryIO, Protocol, runtime_checkable

from PIL import Image, UnidentifiedImageError

from binocula.data.images import dicom, dicom_pixels, formats
from binocula.data.images.depth import Samples
from binocula.errors import BinoculaError

MAX_BYTES = 500_000_000
Picture = Image.Image | Samples


@runtime_checkable
class ImageSource(Protocol):
    """One picture. Each method raises BinoculaError with the reason if it cannot be used."""

    def picture(self, size: int) -> Picture:
        """Upright. It may be reduced, as long as both sides keep `size` pixels."""

    def may_need_depth(self) -> bool:
        """False if it is known, without decoding, that no bit depth has to be assumed."""

    def identity(self) -> str | None:
        """Text that changes whenever the picture may have; None keeps it out of the cache."""


@dataclass(frozen=True)
class EncodedImage:
    """A file of any supported format: its path, its bytes, or the open file."""

    file: str | os.PathLike[str] | bytes | BinaryIO

    def picture(self, size: int) -> Picture:
        with self._opened() as file:
            return (dicom_pixels if dicom.is_dicom(file) else formats).decode(file, size)

    def may_need_depth(self) -> bool:
        with self._opened() as file:
            return (dicom_pixels if dicom.is_dicom(file) else formats).may_need_depth(file)

    def identity(self) -> str | None:
        if not isinstance(self.file, str | os.PathLike):
            return None
        state: tuple[int, ...] = ()
        with suppress(OSError, ValueError):
            stat = os.stat(self.file)
            state = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
        return repr((os.path.abspath(self.file), state))

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        given = io.BytesIO(self.file) if isinstance(self.file, bytes) else self.file
        with (
            explaining_failure(),
            open(given, "rb")
            if isinstance(given, str | os.PathLike)
            else nullcontext(given) as file,
        ):
            length = file.seek(0, os.SEEK_END)
            if not length:
                raise BinoculaError("the file is empty")
            if length > MAX_BYTES:
                raise BinoculaError(f"it is over the limit of {MAX_BYTES // 10**6} MB")
            yield file


@contextmanager
def explaining_failure() -> Iterator[None]:
    """Whatever goes wrong in decoding becomes a BinoculaError."""
    try:
        yield
    except BinoculaError:
        raise
    except FileNotFoundError:
        raise BinoculaError("the file does not exist") from None
    except UnidentifiedImageError:
        raise BinoculaError("it is not a JPEG, PNG, TIFF, BMP, WebP or DICOM image") from None
    except Image.DecompressionBombError:
        raise BinoculaError(formats.TOO_MANY_PIXELS) from None
    except Exception as error:  # decoders fail on damaged files in many ways
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        raise BinoculaError(f"it cannot be read: {cause}") from error
