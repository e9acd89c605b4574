"""The bodies of requests about one patient."""

from typing import Annotated

from pydantic import Base64Bytes, Field, StrictFloat

from binocula.outcomes import Record

Cell = bool | str | float | None
Name = Annotated[str, Field(max_length=1000)]
_MOST_TO_SORT = 8
_HIGHEST_LEVEL = 1 - 1e-9  # nearer to 1, an interval's ends round to infinity


class Upload(Record):
    """A file, with what was measured on its eye."""

    data: Base64Bytes | None = None
    name: Name = ""
    measured: dict[str, Cell] = {}  # noqa: RUF012


class Exam(Record):
    """`confirmed` has the IDs of mix-ups that the user has looked into and found to be none."""

    views: dict[str, Upload]
    patient: Name = ""
    covariates: dict[str, Cell] = {}  # noqa: RUF012
    heat_maps: bool = False
    confirmed: list[str] = []  # noqa: RUF012


class Query(Exam):
    """A program's exam, which may ask for another level or cut-off."""

    level: Annotated[StrictFloat, Field(gt=0, le=_HIGHEST_LEVEL)] = 0.9
    cutoff: StrictFloat | None = None


class DroppedFile(Record):
    data: Base64Bytes
    name: Name = ""


class Drop(Record):
    files: Annotated[list[DroppedFile], Field(min_length=1, max_length=_MOST_TO_SORT)]
