"""The options of reading, which every command shares."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from binocula.data.eyes import parse_eye
from binocula.data.fields import field_of
from binocula.data.images.depth import check_bit_depth
from binocula.data.problems import Problem
from binocula.errors import BinoculaError, nearest
from binocula.files import PathLike
from binocula.reading.dates import ORDERS
from binocula.reading.images.file_names import Pattern
from binocula.reading.images.folders import Finder, ImageFile


@dataclass(frozen=True)
class ReadingOptions:
    """`read_cohort` says what each one means."""

    images: PathLike | None = None
    pattern: str | None = None
    columns: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    eye_codes: str | Mapping[Any, str] = ""
    fill_down: bool = False
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    encoding: str | None = None
    bit_depth: int | None = None
    skip_invalid: bool = False
    within: int | None = None
    date_order: str | Sequence[str] = ()
    exclude: str | Sequence[str] = ()

    @classmethod
    def of(cls, **options: Any) -> Self:
        known = [option.name for option in fields(cls)]
        for name in options.keys() - known:
            raise BinoculaError(f"Unknown option {name!r}. The nearest: {nearest(name, known)}.")
        check_bit_depth(options.get("bit_depth"))
        days = options.get("within") or 0
        if isinstance(days, bool) or not isinstance(days, Integral) or days < 0:
            raise BinoculaError(f"--within takes a whole number of days, such as 14, not {days!r}.")
        return cls(**{name: value for name, value in options.items() if value is not None})

    @cached_property
    def folder(self) -> Path | None:
        if self.images and not Path(self.images).is_dir():
            raise BinoculaError(f"{self.images} is not a folder.")
        return Path(self.images).absolute() if self.images else None

    @cached_property
    def photographs(self) -> tuple[list[ImageFile], list[Problem]]:
        """Those in the folder, and notes on its other images."""
        notes: list[Problem] = []
        return Finder(self.naming).photographs(self.folder, notes) if self.folder else [], notes

    @cached_property
    def eyes_by_code(self) -> dict[str, str]:
        given = self.eye_codes
        pairs = (
            [piece.partition("=")[::2] for piece in given.split(",") if piece]
            if isinstance(given, str)
            else list(given.items())
        )
        eyes = {str(code).strip().casefold(): parse_eye(eye) or "" for code, eye in pairs}
        if len(eyes) < len(pairs) or not all([*eyes, *eyes.values()]):
            raise BinoculaError("Write --eye-codes with each code once, as in 1=OD,2=OS.")
        return eyes

    @cached_property
    def naming(self) -> Pattern | None:
        return Pattern(self.pattern, self.eyes_by_code) if self.pattern else None

    @cached_property
    def chosen_headers(self) -> list[tuple[str, str]]:
        """Each (field, header). Sheets may have different headers for one field."""
        return [(name, one) for name, given in self.columns.items() for one in _listed(given)]

    @cached_property
    def exclusions(self) -> list[str]:
        return list(dict.fromkeys(text.strip() for text in _listed(self.exclude)))

    @cached_property
    def date_orders(self) -> dict[str, str]:
        """By the name of a sheet or folder; under "" for all others."""
        pairs = [text.casefold().rpartition("=")[::2] for text in _listed(self.date_order)]
        if any(order.strip() not in ORDERS for _, order in pairs):
            raise BinoculaError("Write --date-order as dmy, mdy or ymd, or as biometer.csv=mdy.")
        return {Path(name.strip()).name: order.strip() for name, order in pairs}

    def date_order_of(self, source: str) -> str | None:
        named = (name for name in self.date_orders if names_source(name, source))
        return self.date_orders.get(max(named, key=len, default=""))

    @cached_property
    def chosen_fields(self) -> set[str]:
        return set(map(field_of, self.columns))

    @cached_property
    def ranges_by_field(self) -> dict[str, tuple[float, float]]:
        for name, (low, high) in self.ranges.items():
            if not low <= high:
                raise BinoculaError(f"--range {name}: write the lower end first, as in 0..120.")
        return {field_of(name): (low, high) for name, (low, high) in self.ranges.items()}


def names_source(name: str, source: str) -> bool:
    """A file's name, with or without its suffix, also stands for its worksheets."""
    return bool(re.match(rf"{re.escape(name)}($|[. ])", source.casefold()))


def _listed(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
