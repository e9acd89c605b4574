"""The one reader behind every command: from sheets, frames and folders to a cohort."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from binocula.data.cohort import Cohort
from binocula.data.fields import field_of
from binocula.data.problems import UNUSED, Exclusion, Problem, raise_stops
from binocula.errors import BinoculaError
from binocula.files import PathLike
from binocula.limits import MAX_OUTCOMES
from binocula.outcomes import EYES, HIGH_MYOPIA, QUANTITIES, Layout, Target
from binocula.outputs.kinds import SIMULATION
from binocula.reading.ages import with_ages
from binocula.reading.exclusions import as_refusals, exclude
from binocula.reading.images.row_files import table_of_images
from binocula.reading.joining import SheetJoiner
from binocula.reading.labels import LabelReader
from binocula.reading.merging import Merged, merge_rows, with_exams
from binocula.reading.options import ReadingOptions
from binocula.reading.rows import RowReader
from binocula.reading.sheets.grids import SHEET_SUFFIXES
from binocula.reading.sheets.tables import Sheet, Table, read_table
from binocula.reading.unused import unused_notes
from binocula.settings import split_names

type Sources = PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame]
_PAIRS_TO_TELL = 5
_ROW_COLUMNS = ["patient", "visit", "view", "image", "path", "fault", "exam", "stated"]


def read_cohort(
    sheets: Sources,
    targets: str | Sequence[str] | None = None,
    *,
    strict: bool = True,
    **reading: Any,
) -> Cohort:
    """Reads one or more sheets of labelled images.

    Arguments:
        sheets: CSV, TSV, xlsx, xls or ods files, or DataFrames. A frame's images may be paths,
            arrays, tensors or PIL images.
        targets: column names, each optionally with `:binary` or `:continuous`. By default SE and
            AL, or every numeric column of a sheet that has neither.
        strict: raise BinoculaError for problems that stop training; otherwise only list them.
        images: the folder of images, if the sheet does not give their paths.
        pattern: how file names give patient and eye, such as `{patient}_{eye}.jpg`.
        columns: the header to take for a field, such as `{"sphere": "dioptre_1"}`; "" for none,
            or a list if sheets differ.
        eye_codes: coded eyes, as `"1=OD,2=OS"` or a mapping.
        fill_down: an empty patient cell means the patient above.
        ranges: the values that are real, such as `{"age": (0, 240)}`.
        encoding: that of CSV files, such as `"big5"`, where it cannot be told.
        bit_depth: the bits that 16-bit images really use.
        skip_invalid: leave out invalid cells, rows and images, and list them.
        within: join photographs and further sheets to the nearest visit, up to so many days away.
        date_order: `"dmy"`, `"mdy"` or `"ymd"`, for dates that their column leaves open;
            `"biometer.csv=mdy"` for one source. May be a list.
        exclude: one or more conditions, such as `"lens=pseudophakic"`, for rows to leave out.
    """
    listed, options = _listed(sheets), ReadingOptions.of(**reading)
    requests = split_names(targets or ())
    _check_outcome_count(len(requests))
    table = read_table(listed, [request.partition(":")[0] for request in requests], options)
    reader = _identified(table, requests, options, model_has_eyes=None)
    table, rows, row_problems, exclusions = _eligible(reader)
    labels = LabelReader(table, options)
    found = labels.read(requests or labels.likely_targets())
    rows = with_exams(table, rows, labels.fields, options)
    merged = merge_rows(table, rows, labels.values, labels.fields, options)
    views = {"eye": EYES, "view": tuple(sorted(set(rows["view"]) - {""})), None: ("image",)}
    layout = Layout(
        targets=tuple(found), views=views[reader.view_column], view_column=reader.view_column
    )
    if HIGH_MYOPIA in labels.values:
        layout = layout.model_copy(update={"cutoff": None})
    cohort = _cohort(listed, table, merged, layout, labels, row_problems, exclusions)
    settled = tuple(_with_level(target, cohort) for target in found)
    cohort = replace(cohort, layout=layout.model_copy(update={"targets": settled}))
    _check_outcome_count(len(cohort.layout.outcomes))
    if strict:
        raise_stops(cohort.problems)
    return cohort


def read_inputs(
    sources: Sources, layout: Layout, given: Sequence[str] = (), **reading: Any
) -> Cohort:
    """Sheets, frames, folders or images to predict for, row for row. Only `given` is read."""
    listed, options = _listed(sources), ReadingOptions.of(**reading)
    pictures = [path for path in _paths(listed) if not _is_sheet(path)]
    if 0 < len(pictures) < len(listed):
        raise BinoculaError("Give either sheets, or folders and images. For both, use --images.")
    if given and pictures:
        raise BinoculaError("--given needs a sheet that holds the measured values.")
    table = table_of_images(pictures, options) if pictures else read_table(listed, given, options)
    reader = _identified(table, given, options, layout.eyes)
    table, rows, row_problems, exclusions = _eligible(reader)
    labels = LabelReader(table, options)
    labels.read([target.request for target in layout.targets if target.name in given])
    rows = with_exams(table, rows, labels.fields, options)
    merged = Merged(rows, labels.values, table.cells, [])
    if len({part.label for part in table.parts if part.fields}) > 1:  # sheets of further columns
        merged = merge_rows(table, rows, labels.values, labels.fields, options)
    # A row's own fault is its status, and stops no other row.
    notes = [p for p in row_problems if p.kind == "no images" or not p.stops]
    notes += _unpaired(rows, table) if layout.eyes and "patient" not in table else []
    cohort = _cohort(listed, table, merged, layout, labels, notes, exclusions)
    raise_stops(cohort.problems)
    return cohort


def check_no_options(reading: Mapping[str, Any]) -> None:
    if reading:
        raise BinoculaError(f"A cohort is read already: give {min(reading)} to read_cohort.")


def _identified(
    table: Table, requests: Sequence[str], options: ReadingOptions, model_has_eyes: bool | None
) -> RowReader:
    targets = [field_of(request.partition(":")[0]) for request in requests]
    joined = SheetJoiner(table, targets, options, training=model_has_eyes is None)
    return RowReader(joined.table, joined.keys, options, model_has_eyes)


def _eligible(
    reader: RowReader,
) -> tuple[Table, pd.DataFrame, list[Problem], tuple[Exclusion, ...]]:
    """The table with ages, its rows and their problems, after `--exclude`."""
    rows, options = reader.rows, reader.options
    table = with_ages(reader.table, rows, options)
    excluded = exclude(table, rows, options, reader.training)
    kept = excluded.reasons == ""
    problems = [problem for row, problem in reader.problems.items() if kept.iat[row]]
    if not reader.training:
        table, rows = as_refusals(table, rows, excluded.reasons)
        kept |= excluded.units | (len(set(table.sheet)) == 1)
    table, rows = table.take(np.flatnonzero(kept)), rows[kept].reset_index(drop=True)
    return table, rows, [*reader.notes, *problems, *excluded.notes], excluded.counts


def _cohort(
    sheets: Sequence[Sheet],
    table: Table,
    merged: Merged,
    layout: Layout,
    labels: LabelReader,
    row_problems: Sequence[Problem],
    exclusions: tuple[Exclusion, ...],
) -> Cohort:
    options, has_eyes = labels.options, bool((merged.rows["view"] != "").any())
    unused = unused_notes(table, labels.fields, options, has_eyes)
    problems = (*table.problems, *row_problems, *labels.problems, *merged.problems, *unused)
    paths, shown = _paths(sheets), set(merged.rows["path"])
    held = (item for part in table.parts for item in (part.in_memory or {}).items())
    return Cohort(
        rows=merged.rows[_ROW_COLUMNS].reset_index(drop=True),
        values=merged.values.reset_index(drop=True),
        layout=layout,
        cells=merged.cells.reset_index(drop=True),
        in_memory={name: source for name, source in held if name in shown},
        headers=table.headers,
        doubts=table.doubts,
        origins=table.origins[merged.rows.index],
        fields=tuple(labels.fields),
        others=tuple(table.unused(labels.fields)),
        problems=tuple(dict.fromkeys(problems)),
        sources=tuple(path.absolute() for path in paths if path.is_file()),
        ranges=options.ranges_by_field,
        bit_depth=options.bit_depth,
        skip_invalid=options.skip_invalid,
        simulated=_simulated(paths),
        exclusions=exclusions,
        within=None if options.within is None else int(options.within),
    )


def _unpaired(rows: pd.DataFrame, table: Table) -> Iterator[Problem]:
    single = rows[rows.groupby("exam")["view"].transform("nunique") == 1]
    if set(EYES) <= set(single["view"]):
        examples = " and ".join(single.groupby("view")["image"].first()[list(EYES)])
        message = (
            f"{len(single)} images, such as {examples}, are each answered alone: nothing says "
            "that they are one patient's exam. To pair eyes, give a sheet, or a --pattern such as "
            "'{patient}_{eye}_*' or '{patient}/*'."
        )
        yield Problem(UNUSED, table.parts[0].label, message, stops=False)


def _listed(sources: Any) -> list[Sheet]:
    several = isinstance(sources, Iterable) and not isinstance(sources, str | pd.DataFrame)
    listed = list(sources) if several else [sources]
    if not listed:
        raise BinoculaError("No input was given.")
    if not all(isinstance(source, str | os.PathLike | pd.DataFrame) for source in listed):
        raise BinoculaError(
            "Give paths or DataFrames. Images in memory go in a frame's column, as in "
            "pandas.DataFrame({'image': [first, second]})."
        )
    return [source if isinstance(source, pd.DataFrame) else Path(source) for source in listed]


def _paths(sheets: Sequence[Sheet]) -> list[Path]:
    return [sheet for sheet in sheets if isinstance(sheet, Path)]


def _is_sheet(path: Path) -> bool:
    return path.suffix.lower() in SHEET_SUFFIXES and not path.is_dir()


def _simulated(paths: Sequence[Path]) -> bool:
    return any((path.parent / SIMULATION.marker).exists() for path in paths)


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
