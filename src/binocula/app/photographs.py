"""An uploaded photograph: decoded once, for the networks and for the page alike."""

import hashlib
import io
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from PIL import Image

from binocula.app.station import Station
from binocula.data.images import dicom
from binocula.data.images.depth import Samples
from binocula.data.images.sources import EncodedImage, Picture
from binocula.data_uris import inline
from binocula.errors import BinoculaError
from binocula.reading.images.file_names import FileName, parse_file_name
from binocula.reading.images.folders import ImageFile

_SHOWN = 640  # pixels


@dataclass(eq=False, repr=False)
class Photograph:
    """An `ImageSource` that lasts for one request."""

    station: Station
    name: str
    data: bytes
    _picture: Picture | None = None

    def picture(self, size: int) -> Picture:
        """At the size that the networks need, which no caller exceeds."""
        if self._picture is None:
            self._picture = EncodedImage(self.data).picture(self.station.picture_size)
        return self._picture

    def may_need_depth(self) -> bool:
        return EncodedImage(self.data).may_need_depth()

    def identity(self) -> None:
        return None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def by_pattern(self) -> FileName | None:
        """What the user's pattern makes of the name, if it fits."""
        pattern = self.station.reading.naming
        return named if pattern and (named := pattern.read(self.name)).patient else None

    @cached_property
    def file(self) -> ImageFile:
        named, tags = self.by_pattern or parse_file_name(self.name), io.BytesIO(self.data)
        return ImageFile(f"{self.name} {self.digest}", self.name, named, dicom.file_tags(tags))

    @cached_property
    def small(self) -> Image.Image | None:
        """To look at, in its own proportions; None if the file cannot be read."""
        with suppress(BinoculaError):
            picture = self.picture(1)
            if isinstance(picture, Samples):
                picture = picture.eight_bit(picture.span().body)
            small = picture.copy()
            small.thumbnail((_SHOWN, _SHOWN), Image.Resampling.BILINEAR)
            small.info.clear()  # a JPEG's comment may name the patient
            return small
        return None

    @property
    def shown(self) -> str | None:
        return inline(self.small) if self.small else None
