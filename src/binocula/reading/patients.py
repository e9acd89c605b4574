"""A sheet's patient IDs, and the rows whose ID may be someone else's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from unicodedata import normalize

import pandas as pd

from binocula.data.fields import field_of, letters_of, words_of
from binocula.data.numbers import is_missing, tidy
from binocula.phrases import column_option
from binocula.reading.images.file_names import parse_file_name
from binocula.reading.images.folders import ImageFile
from binocula.reading.images.identities import contradicted_ids
from binocula.reading.images.row_files import unescaped
from binocula.reading.sheets.tables import Table

Doubts = Iterator[tuple[int, str, str]]  # the row, its field and the cause

_NO_ID = re.compile(r"-|\?|#?n/a|#[a-z/0]+[!?]|unknown|anon(ymous|ymi[sz]ed)?", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_OF_THE_PERSON = re.compile(
    r"((patient|first|last|family|full) )?name|surname|sex|gender|dob|(date of )?birth ?(date|day)?"
    r"|姓名|性别|出生日期"
)
_OF_THE_PLACE = re.compile(r"(site|school|cent(re|er)|clinic|hospital)( id| name| code)?")


def identifiers(cells: pd.Series) -> list[str]:
    """IDs stay text, but `12.0` is 12 where a program wrote whole numbers as decimals."""
    names = ["" if _NO_ID.fullmatch(name) else normalize("NFC", name) for name in unescaped(cells)]
    dotted = [name for name in set(names) if re.fullmatch(r"\d+\.\d+", name)]
    if all(re.fullmatch(r"\d+\.0", name) for name in dotted):
        whole = set(dotted)
        return [name[:-2] if name in whole else name for name in names]
    return names


def split_eyes(ids: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """The patients and eyes of IDs such as `007_OD`, if all are such and some pair up."""
    names = {}
    for text in set(ids) - {""}:
        if not (name := parse_file_name(text)).eye:
            return None
        names[text] = name.patient, name.eye
    if len({patient for patient, _ in names.values()}) == len(names):
        return None
    patients, eyes = zip(*(names.get(text, ("", "")) for text in ids), strict=True)
    return list(patients), list(eyes)


def misspelt(patients: Sequence[str]) -> Doubts:
    """One person under two spellings would cross splits, and two under one would merge."""
    spellings = defaultdict(list)
    for patient in dict.fromkeys(patients):
        spellings[tidy(patient)].append(patient)
    doubtful = {name: same[0] for same in spellings.values() for name in same[1:]}
    for row, patient in enumerate(patients):
        if patient in doubtful:
            yield row, "patient", f"{patient!r} and {doubtful[patient]!r} may be one patient"
        elif _ROUNDED.fullmatch(patient):
            yield row, "patient", f"a spreadsheet rounded the ID {patient}"


def shared_by_two(table: Table, patients: Sequence[str], visits: Sequence[str]) -> Doubts:
    """Rows of one ID that differ in a name, sex or other ID; or, at one visit, in the site."""
    own, ids = table.headers.get("patient", ""), pd.Series(patients).replace("", None)
    for field, header in table.unused(()).items():
        words = " ".join(words_of(header))
        of_person = field_of(header) == "patient" or _OF_THE_PERSON.fullmatch(words)
        if not of_person and not _OF_THE_PLACE.fullmatch(words):
            continue
        cells = table.cells[field]
        facts = cells.map({c: letters_of(c) for c in cells.unique() if not is_missing(c)})
        # Sheets may spell a fact differently, so each is compared with itself.
        labels = [table.parts[part].label if of_person else "" for part in table.part]
        first = facts.groupby([ids, pd.Series(labels if of_person else visits)]).transform("first")
        cause = (
            f"this patient has another {header} in an earlier row. If both make the ID, pass "
            f"{column_option('patient', f'{header}+{own}')}; if {own} alone is right, "
            f"{column_option('patient', own)}"
        )
        for row in facts.index[facts.notna() & first.notna() & (facts != first)]:
            yield row, field, cause


def of_another(patients: Sequence[str], files: Mapping[int, ImageFile]) -> Doubts:
    """Files that are another patient's by their tag, or by their name where most names fit."""
    known, unusable = set(patients) - {""}, contradicted_ids(files.values())
    fitting = sum(file.named.patient == patients[row] for row, file in files.items())
    for row, file in files.items():
        named = file.named.patient if fitting > len(files) / 2 else ""
        tagged = "" if file.tags.patient in unusable else file.tags.patient
        for how, owner in (("tagged", tagged), ("named", named)):
            if owner in known and owner != patients[row]:
                yield row, "image", f"{file.name} is {how} as patient {owner}"
