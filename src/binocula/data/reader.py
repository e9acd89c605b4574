"""The one reader behind every command: from sheets and folders to a cohort."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from binocula.data.cohort import Cohort
from binocula.data.folders import Finder
from binocula.data.labels import LabelReader
from binocula.data.problems import Problem, raise_stops
from binocula.data.rows import RowReader, table_of_images
from binocula.data.sheets import SHEET_SUFFIXES
from binocula.data.tables import Table, read_table
from binocula.errors import BinoculaError
from binocula.files import PathLike
from binocula.outcomes import EYES, HIGH_MYOPIA, MAX_OUTCOMES, QUANTITIES, Layout, Target
from binocula.settings import split_names

Sources = PathLike | Sequence[PathLike]
SIMULATION_MARKER = "simulation.json"
_PAIRS_TO_TELL = 5


def read_cohort(
    sheets: Sources,
    targets: str | Sequence[str] | None = None,
    *,
    images: PathLike | None = None,
    pattern: str | None = None,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
    strict: bool = True,
) -> Cohort:
    """Reads one or more sheets of labelled images.

    Arguments:
        sheets: CSV, TSV, xlsx, xls or ods files.
        targets: column names, each optionally with `:binary` or `:continuous`. By default SE and
            AL, or every numeric column of a sheet that has neither.
        images: the folder of images, if the sheet does not give their paths.
        pattern: how file names there give patient and eye, such as `{patient}_{eye}.jpg`.
        columns: the header to take for a field, such as `{"sphere": "dioptre_1"}`.
        skip_invalid: treat invalid labels as missing, and list them.
        strict: raise BinoculaError for problems that stop training; otherwise only list them.
    """
    paths, requests = _paths(sheets), split_names(targets or ())
    _check_outcome_count(len(requests))
    table = read_table(paths, [request.partition(":")[0] for request in requests], columns or {})
    labels = LabelReader(table, skip_invalid)
    found = labels.read(requests or labels.likely_targets())
    reader = RowReader(table, Path(images) if images else None, Finder(pattern), False, True)
    rows, values, repeats = _merge_repeats(table, reader.rows, labels.values)
    views = {"eye": EYES, "view": tuple(sorted(set(rows["view"]) - {""})), None: ("image",)}
    layout = Layout(
        targets=tuple(found), views=views[reader.view_column], view_column=reader.view_column
    )
    if HIGH_MYOPIA in values:
        layout = layout.model_copy(update={"cutoff": None})
    problems = (*table.problems, *reader.problems, *labels.problems, *repeats)
    cohort = Cohort(rows, values, layout, table, tuple(labels.fields), problems, _simulated(paths))
    settled = tuple(_with_level(target, cohort) for target in found)
    cohort = replace(cohort, layout=layout.model_copy(update={"targets": settled}))
    _check_outcome_count(len(cohort.layout.outcomes))
    if strict:
        raise_stops(problems)
    return cohort


def read_inputs(
    sources: Sources,
    layout: Layout,
    given: Sequence[str] = (),
    *,
    images: PathLike | None = None,
    pattern: str | None = None,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> Cohort:
    """Sheets, folders or images to predict for, row for row. Only `given` labels are read."""
    paths, finder = _paths(sources), Finder(pattern)
    sheets = [path for path in paths if path.suffix.lower() in SHEET_SUFFIXES and not path.is_dir()]
    if sheets and len(sheets) < len(paths):
        raise BinoculaError("Give either sheets, or folders and images. For both, use --images.")
    if given and not sheets:
        raise BinoculaError("--given needs a sheet that holds the measured values.")
    table = read_table(paths, given, columns or {}) if sheets else table_of_images(paths, finder)
    table.origin["kept"] = table.origin.index
    labels = LabelReader(table, skip_invalid)
    labels.read([target.request for target in layout.targets if target.name in given])
    reader = RowReader(table, Path(images) if images else None, finder, layout.eyes, False)
    rows, values, repeats = reader.rows, labels.values, list[Problem]()
    if any(part.fields and "image" not in part.fields for part in table.parts) and "image" in table:
        rows, values, repeats = _merge_repeats(table, rows, values)  # a sheet of further columns
    raise_stops(
        [*labels.problems, *repeats, *(p for p in reader.problems if p.kind == "no images")]
    )
    notes = (*table.problems, *labels.problems, *(p for p in reader.problems if not p.stops))
    return Cohort(rows, values, layout, table, (), notes, _simulated(paths))


def _paths(sources: Sources) -> list[Path]:
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    if not listed:
        raise BinoculaError("No input was given.")
    return [Path(source) for source in listed]


def _simulated(paths: Sequence[Path]) -> bool:
    return any((path.parent / SIMULATION_MARKER).exists() for path in paths)


def _check_outcome_count(count: int) -> None:
    if count > MAX_OUTCOMES:
        raise BinoculaError(
            f"{count} outcomes are over the limit of {MAX_OUTCOMES}; a target of the eye counts "
            "once an eye. Choose fewer with --targets."
        )


def _with_level(target: Target, cohort: Cohort) -> Target:
    """A target that never differs between the views of an exam is the patient's."""
    if target.name in (*QUANTITIES, HIGH_MYOPIA):
        return target
    by_view = np.append(cohort.label(target.name), np.nan)[cohort.exams()]
    pairs = by_view[np.isfinite(by_view).sum(axis=1) > 1]
    same = len(pairs) >= _PAIRS_TO_TELL and (np.nanmax(pairs, 1) == np.nanmin(pairs, 1)).all()
    return target.model_copy(update={"per_view": not same})


def _first_of(values: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    return values.groupby(groups).transform("first") if len(values.columns) else values


def _merge_repeats(
    table: Table, rows: pd.DataFrame, values: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, list[Problem]]:
    """Joins the rows of one eye and visit. Their labels must agree; each photograph is kept."""
    # Without an eye column, a patient's images are separate things with labels of their own.
    keys = rows[["patient", "visit", "view"]].assign(
        path=rows["path"].where(rows["view"] == "", "")
    )
    keys["alone"] = np.where(
        (rows["fault"] != "") | (keys["view"] + keys["path"] == ""), rows.index, -1
    )
    group = keys.groupby(list(keys), sort=False).ngroup()
    table.origin["kept"] = table.origin.index
    if group.is_unique:
        return rows, values, []
    index = rows.index.to_series()
    first = index.groupby(group).transform("first")
    merged = _first_of(values, group)
    problems = []
    for row in index[((values - merged).abs() > 1e-9).any(axis=1)]:
        message = (
            f"repeats the patient, visit and eye of {table.where(first[row])} with different "
            "labels. Correct or delete one, or tell them apart in a visit column."
        )
        problems.append(Problem("conflicting labels", table.where(row), message))
    pictured = rows["path"] != ""
    holder = index.where(pictured).groupby(group).transform("first").fillna(first).astype(int)
    kept = index.groupby([group, rows["path"]]).transform("first").where(pictured, holder)
    table.origin["kept"] = kept
    for row in index[
        (kept != index) & (table.origin["part"] == table.origin["part"][kept].to_numpy())
    ]:
        message = f"repeats {table.where(kept[row])}, and counts once."
        problems.append(Problem("repeated row", table.where(row), message, stops=False))
    # Another photograph's labels are not borrowed: it may be of another day.
    own = _first_of(values, kept).fillna(_first_of(values.where(~pictured, axis=0), group))
    return rows[kept == index], own[kept == index], problems
