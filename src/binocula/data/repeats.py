"""Which photographs of one eye are of one exam. Nothing is joined on a guess."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.data.eyes import parse_eye
from binocula.data.fields import field_of
from binocula.outcomes import AL, SE

# `predict` reads no labels, but a sheet's cells still show that two rows are of different days.
_MEASURED = (SE, AL, "sphere", "cylinder")
_TOKEN = re.compile(r"[^\W\d_]+|\d+")
_COUNTING = re.compile(r"im|img|image|dsc|photo|fundus|take|shot|rep|repeat|retake|copy|field")
_LETTER_AT_END = re.compile(r"(^|[\W_])[a-f]$")
_YEAR = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])?")


def joined_exams(cohort: Cohort, covariates: Sequence[str] = ()) -> pd.DataFrame:
    """By row: its `exam`, in which an eye's rows are repeats, and the `facts` that it states.

    The reader's exam is parted where an eye's photographs differ in age or a covariate or, if no
    visit is stated, in more of their names than a count. Where they differ in a label, nothing
    says which of them goes with the other eye, so each eye stands alone.
    """
    rows = cohort.rows.assign(place=cohort.view_numbers(), facts=0).reset_index(drop=True)
    repeated = rows.duplicated(["exam", "place"], keep=False)
    unfit = (rows["fault"] != "") | (rows["view"] == "") | ~cohort.has_image
    rows["exam"] = _numbered(rows["exam"], rows.index.to_series().where(repeated & unfit))
    repeating = rows["exam"].isin(rows["exam"][rows.duplicated(["exam", "place"])])
    if repeating.any():
        parts, facts = _parts(cohort, rows[repeating], covariates)
        rows["exam"] = _numbered(rows["exam"], parts.reindex(rows.index))
        rows["facts"] = facts.reindex(rows.index, fill_value=0)
    return rows[["exam", "facts"]]


def _parts(
    cohort: Cohort, rows: pd.DataFrame, covariates: Sequence[str]
) -> tuple[pd.Series, pd.Series]:
    """A number for each part of the exams in `rows`, and how many facts each row states."""
    labels = _cells(cohort, rows, [*_MEASURED, *cohort.layout.names, *cohort.fields])
    values = cohort.values.iloc[rows.index].set_axis(rows.index)
    of_visit = _cells(cohort, rows, ["age", *covariates])
    stated = pd.concat([of_visit, labels, values], axis=1, ignore_index=True)
    facts = [column for _, column in _completed(stated, rows).items()]
    names = [
        "" if visit or path in cohort.in_memory else name_without_count(path, view)
        for visit, path, view in zip(rows["visit"], rows["path"], rows["view"], strict=True)
    ]
    visit = _numbered(pd.Series(names, rows.index), *facts[: of_visit.shape[1]])
    eye = _numbered(rows["view"], *facts[of_visit.shape[1] :])
    exams = _parted(_parted(rows["exam"], rows["place"], visit), rows["place"], eye)
    return exams, stated.notna().sum(axis=1)


def name_without_count(path: str, view: str) -> str:
    """The same for `007_OD_1`, `007_OD (2)` and `007_OS_b`; not for `007_OD_year5`."""

    def telling(text: str) -> list[str]:
        tokens = _TOKEN.findall(text)
        sides = {token for token in tokens if not token.isdigit() and parse_eye(token)}
        return ["" if token in sides or token == view.lower() else token for token in tokens]

    file = PurePath(path.lower())
    tokens = telling(_LETTER_AT_END.sub("", file.stem))
    tokens = ["" if _COUNTING.fullmatch(token) else token for token in tokens]
    kept = []
    for at, token in enumerate(tokens):
        # A short number beside a word may say when, as in `v2` and `6_months`.
        beside_word = any(other.isalpha() for other in tokens[max(at - 1, 0) : at + 2])
        if token.isalpha() or _YEAR.fullmatch(token) or (beside_word and len(token) < 4):
            kept.append(token)
    return " ".join(filter(None, [*telling(str(file.parent)), "/", *kept]))


def _cells(cohort: Cohort, rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """NaN where empty, and numbers as numbers, so that `-6` is `-6.00`."""
    fields = [field for field in dict.fromkeys(map(field_of, names)) if field in cohort.cells]
    cells = cohort.cells[fields].iloc[rows.index].set_axis(rows.index).astype(object)
    for field in fields:
        numbers = pd.to_numeric(cells[field], errors="coerce")
        cells[field] = cells[field].where(cells[field] != "").mask(numbers.notna(), numbers)
    return cells


def _completed(stated: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """At a stated visit, an eye's cells may be written on one of its rows only."""
    if not stated.shape[1]:
        return stated
    eye = _numbered(rows["exam"], rows["place"])
    first = stated.groupby(eye).transform("first")
    agrees = (stated.isna() | (stated == first)).all(axis=1).groupby(eye).transform("all")
    whole = (stated.notna() == first.notna()).all(axis=1).groupby(eye).transform("any")
    return stated.mask(agrees & whole & (rows["visit"] != ""), first, axis=0)


def _parted(exams: pd.Series, places: pd.Series, signs: pd.Series) -> pd.Series:
    """The exams, divided by `signs` where those differ within one of their views."""
    differs = signs.groupby([exams, places]).transform("nunique") > 1
    return _numbered(exams, signs.where(differs.groupby(exams).transform("any")))


def _numbered(first: pd.Series, *others: pd.Series) -> pd.Series:
    codes: list[NDArray[np.intp]] = [pd.factorize(key)[0] for key in (first, *others)]
    return first.groupby(codes, sort=False).ngroup()
