"""Scaling to 8 bits: by the depth that a file declares, else by one depth for the whole cohort."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from binocula.errors import BinoculaError

DEPTHS = (8, 10, 12, 14, 16)
_ROWS_AT_ONCE = 256
_GLINTS = 0.005  # the share of a picture's pixels that may clip


@dataclass(frozen=True)
class Span:
    """The depth that holds a picture's values, without its glints (`body`) and with them."""

    body: int
    peak: int

    def refusal(self, depth: int, named: bool = False) -> str:
        """Why the picture is not of this depth. One that the user `named` may leave it dim."""
        if self.body > depth:
            found = f"its values need {self.body} bits"
        elif self.body < depth - 2 or (self.peak < depth and not named):
            found = f"its values fill only {self.body} bits and would be too dark"
        else:
            return ""
        return (
            f"it is read as {depth}-bit, but {found}; give the camera's depth with --bit-depth, "
            "or save files of different depths with 8 bits"
        )


@dataclass(frozen=True)
class Samples:
    """Grey or RGB values as stored. `bits` is None for 16-bit values of undeclared depth."""

    values: NDArray[np.integer]
    bits: int | None
    inverted: bool = False
    orientation: int = 1

    def span(self) -> Span:
        channels = np.moveaxis(np.atleast_3d(self.values), 2, 0)
        brightest = reduce(np.maximum, channels)
        beyond = {d: np.count_nonzero(brightest > 2**d - 1) / brightest.size for d in DEPTHS}
        return Span(
            body=min(depth for depth in DEPTHS if beyond[depth] <= _GLINTS),
            peak=min(depth for depth in DEPTHS if not beyond[depth]),
        )

    def eight_bit(self, bit_depth: int | None) -> Image.Image:
        """Upright RGB, with all channels scaled alike and never by the picture's own range."""
        bits, values = self.bits or bit_depth or 16, self.values
        if values.max() > 2**bits - 1 and (span := self.span()).body > bits:
            untrue = f"its values exceed the {bits} bits that it declares"
            raise BinoculaError(untrue if self.bits else span.refusal(bits))
        image = Image.new("RGB", values.shape[1::-1])
        for top in range(0, len(values), _ROWS_AT_ONCE):  # no second copy of a large picture
            band = values[top : top + _ROWS_AT_ONCE].clip(max=2**bits - 1)
            scaled = band >> (bits - 8) if bits >= 8 else band << (8 - bits)
            image.paste(Image.fromarray(scaled.astype(np.uint8)), (0, top))
        image.getexif()[ExifTags.Base.Orientation] = self.orientation
        ImageOps.exif_transpose(image, in_place=True)
        return ImageOps.invert(image) if self.inverted else image


@dataclass(frozen=True)
class Scale:
    """The one depth of some files, with the refusals and warnings of each by position."""

    bit_depth: int | None
    refusals: dict[int, str]
    warnings: dict[int, str]

    @classmethod
    def of(cls, spans: Mapping[int, Span], named: int | None, trained: int | None = None) -> Self:
        """The user's depth, else the model's, else the least that suits the most files."""
        check_bit_depth(named)
        if not spans:
            return cls(None, {}, {})

        def misfits(depth: int) -> dict[int, str]:
            reasons = {at: span.refusal(depth, bool(named)) for at, span in spans.items()}
            return {at: reason for at, reason in reasons.items() if reason}

        depth = named or trained or min(DEPTHS, key=lambda depth: len(misfits(depth)))
        assumed = not named and not trained and depth != 16
        warning = f"its 16-bit values were assumed to be {depth}-bit; --bit-depth sets this"
        return cls(depth, misfits(depth), dict.fromkeys(spans, warning) if assumed else {})


def check_bit_depth(bit_depth: int | None) -> None:
    if bit_depth not in (None, *DEPTHS):
        raise BinoculaError(f"--bit-depth must be 8, 10, 12, 14 or 16, not {bit_depth!r}.")
