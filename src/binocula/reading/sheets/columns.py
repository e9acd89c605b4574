"""What each column stands for. What the user names wins, and a guess needs cells that fit it."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from binocula.data import numbers
from binocula.data.eyes import SPELLINGS, parse_eye, split_eye
from binocula.data.fields import (
    BRACKETS,
    CLEAR_NAMES,
    POSSIBLE_NAMES,
    REFRACTION,
    UNITS,
    field_of,
    key_of,
    letters_of,
    words_of,
)
from binocula.data.images.memory import names_held_image
from binocula.data.images.preparation import IMAGE_SUFFIXES
from binocula.outcomes import AL, QUANTITIES, SE
from binocula.reading.options import ReadingOptions
from binocula.reading.sheets.worksheets import column_letters

_METHOD = re.compile(r"(non)?cyclo(plegic)?|manifest|subjective|objective|auto(ref)?|dry|wet|散瞳")
_OF_ONE_EYE = ("eye", AL, *REFRACTION)


class Claim(IntEnum):
    """Why a column is taken for a field. Of several columns, the lowest claim wins."""

    JOINED = -1  # one of the pieces in `--column patient=site+number`
    CHOSEN_EXACTLY = 0
    CHOSEN = 1
    OWN_NAME = 2
    SYNONYM = 3
    GUESS = 4
    HEADER = 5  # whatever else it stands for, every column can be asked for by its header


@dataclass(frozen=True)
class Column:
    index: int
    header: str
    field: str
    claim: Claim
    eye: str | None = None

    @property
    def letter(self) -> str:
        return column_letters(self.index)


@dataclass(frozen=True)
class _Heading:
    """A column's headers, without the eye if it is one eye's, and some of its cells."""

    index: int
    header: str
    parts: tuple[str, ...]
    cells: list[str]
    eye: str | None = None

    @property
    def key(self) -> str:
        keys = [key_of(part) for part in reversed(self.parts)]
        return next((key for key in keys if key not in UNITS), keys[0] if keys else "")

    @property
    def whole_key(self) -> str:
        return "".join(map(key_of, self.parts))


def read_columns(
    stacks: list[list[str]],
    sample: list[list[str]],
    targets: Collection[str],
    options: ReadingOptions,
) -> list[Column]:
    """Every meaning of every column. `stacks` are the headers, and `sample` some rows of data."""
    plain = [
        _Heading(i, " ".join(parts), tuple(parts), _filled(sample, i))
        for i, parts in enumerate(stacks)
        if parts
    ]
    long = _meanings(plain, targets, options)
    wide = _meanings(_with_eyes(plain, options), targets, options)
    eyes = {column.eye for column in wide} - {None}
    claims = [column.claim for column in long if column.field in ("eye", "view")]
    if not eyes or (claims and (min(claims) < Claim.GUESS or len(eyes) < 2)):
        return long if claims else wide
    # Beside both eyes' columns, these can be neither eye's: `Side`, or one `SE` for the row.
    return [column for column in wide if column.eye or column.field not in _OF_ONE_EYE]


def _filled(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and not numbers.is_missing(row[index])]


def _with_eyes(plain: list[_Heading], options: ReadingOptions) -> list[_Heading]:
    """A header names an eye if the fellow eye has the same one, or what it measures is known."""
    candidates = [list(_sided(heading)) for heading in plain]
    found = {(c.key, c.eye) for choices in candidates for c in choices}
    chosen = {letters_of(header) for _, header in options.chosen_headers}

    def holds(heading: _Heading, sided: _Heading) -> bool:
        if not sided.key:  # `RT` and `LT` may be two thicknesses
            return _are_files(sided.cells)
        if (sided.key, "OS" if sided.eye == "OD" else "OD") in found:
            return True
        field = CLEAR_NAMES.get(sided.key) or POSSIBLE_NAMES.get(sided.key)
        known = field not in (None, "patient", "visit") or letters_of(heading.header) in chosen
        return known and any(split_eye(part)[0] for part in heading.parts)

    return [
        next((sided for sided in choices if holds(heading, sided)), heading)
        for heading, choices in zip(plain, candidates, strict=True)
    ]


def _sided(heading: _Heading) -> Iterator[_Heading]:
    """The ways to read a header as one eye's: `SE_OD`, and also `ODSE` or `SER`."""
    split = [split_eye(part) for part in heading.parts]
    if eye := next((eye for eye, _ in split if eye), None):
        yield replace(heading, parts=tuple(rest for _, rest in split), eye=eye)
    for word, eye in SPELLINGS.items():
        for rest in (heading.key.removeprefix(word), heading.key.removesuffix(word)):
            if rest != heading.key and rest and (rest in CLEAR_NAMES or word in ("od", "os")):
                yield replace(heading, parts=(rest,), eye=eye)


def _meanings(
    headings: list[_Heading], targets: Collection[str], options: ReadingOptions
) -> list[Column]:
    columns, counts = [], Counter((heading.key, heading.eye) for heading in headings)
    for heading in headings:
        chosen = list(_chosen(heading, options))
        field, claim = _known_field(heading, options)
        named = bool(chosen) or (claim == Claim.GUESS and heading.key in map(key_of, targets))
        # File names can be the IDs as well.
        shared = field == "image" and any(c.field in ("patient", "visit") for c in chosen)
        if field and (shared or not named) and options.columns.get(field) != "":
            chosen.append(Column(heading.index, heading.header, field, claim, heading.eye))
        distinct = counts[heading.key, heading.eye] == 1 and not heading.key.isdigit()
        own = heading.key if distinct else heading.whole_key
        # The space keeps it apart from the field, which another column may have won.
        own += " " * (own in CLEAR_NAMES)
        columns += [*chosen, Column(heading.index, heading.header, own, Claim.HEADER, heading.eye)]
    if not any(column.field == "cylinder" for column in columns):
        columns = [c for c in columns if (c.field, c.claim) != ("sphere", Claim.GUESS)]
    return [column for column in columns if column.field]


def _chosen(heading: _Heading, options: ReadingOptions) -> Iterator[Column]:
    spellings = {*map(key_of, heading.parts), *map(letters_of, heading.parts)} - {""}
    for name, header in options.chosen_headers:
        if header.startswith(":"):  # by its letter, for headers that are alike
            exact = matches = header[1:].upper() == column_letters(heading.index)
        else:
            exact = bool(header) and letters_of(header) == letters_of(heading.header)
            matches = exact or letters_of(header) in spellings
        joined = not matches and letters_of(heading.header) in map(letters_of, header.split("+"))
        if matches or (joined and header):
            eye, rest = split_eye(name)
            eye, field = (eye, rest) if letters_of(rest) else (None, name)
            claim = Claim.JOINED if joined else Claim.CHOSEN_EXACTLY if exact else Claim.CHOSEN
            yield Column(heading.index, heading.header, field_of(field), claim, eye or heading.eye)


def _known_field(heading: _Heading, options: ReadingOptions) -> tuple[str, Claim]:
    for key in (heading.key, heading.whole_key):
        if field := CLEAR_NAMES.get(key):
            return field, Claim.OWN_NAME if key == field else Claim.SYNONYM
    text = " ".join(heading.parts)
    bare = _METHOD.sub("", letters_of(BRACKETS.sub("", numbers.tidy(text))))
    guesses = [
        POSSIBLE_NAMES.get(heading.key) or POSSIBLE_NAMES.get(heading.whole_key),
        None if split_eye(text)[0] else CLEAR_NAMES.get(bare),  # as `SE (cycloplegic)`
        "eye" if options.eyes_by_code and "eye" in words_of(text) else None,
        "image" if not heading.key and heading.eye else None,
    ]
    fitting = (field for field in guesses if field and _fits(field, heading.cells, options))
    return next(fitting, ""), Claim.GUESS


def _fits(field: str, cells: list[str], options: ReadingOptions) -> bool:
    if field == "eye":
        return mostly(cells, lambda cell: parse_eye(cell, options.eyes_by_code))
    if field == "image":
        return _are_files(cells) or len(set(cells)) > max(2, len(cells) / 4)
    if field == AL:
        return are_lengths(cells)
    return field not in REFRACTION or are_dioptres(cells)


def mostly(cells: Sequence[str], test: Callable[[str], object]) -> bool:
    return bool(cells) and sum(bool(test(cell)) for cell in cells) >= 0.8 * len(cells)


def _are_files(cells: Sequence[str]) -> bool:
    suffixes = (*IMAGE_SUFFIXES, ".dcm")
    return mostly(cells, lambda cell: cell.lower().endswith(suffixes) or names_held_image(cell))


def are_lengths(cells: Sequence[str]) -> bool:
    return bool(_within(cells, AL, lambda cell: numbers.parse_number(cell, "mm")))


def are_dioptres(cells: Sequence[str]) -> bool:
    """Powers have a sign or come in quarters, which flags, grades and thicknesses do not."""
    powers = _within(cells, SE, numbers.parse_refraction)
    fractions = [power % 1 for power in powers if power % 1]
    signed = any(power < 0 for power in powers) and bool(fractions or len(set(powers)) > 3)
    return signed or (bool(fractions) and all(fraction % 0.125 == 0 for fraction in fractions))


def _within(cells: Sequence[str], name: str, parser: numbers.Parser) -> list[float]:
    """The cells' values, if most are possible for this quantity."""
    quantity, values = QUANTITIES[name], numbers.parse_each(cells, parser)[0]
    possible = {c: v for c, v in values.items() if quantity.low <= v <= quantity.high}
    return list(possible.values()) if mostly(cells, possible.__contains__) else []
