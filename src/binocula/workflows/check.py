"""`binocula check`: what is usable in a cohort, what is not, and why."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from binocula.data.cache_folder import cache_folder
from binocula.data.cohort import Cohort, censoring_of
from binocula.data.fields import IDENTIFYING, POSSIBLE_NAMES, REFRACTION, field_of, key_of
from binocula.data.images.cache import ImageStack, load_images
from binocula.data.problems import Problem
from binocula.errors import printable
from binocula.files import PathLike, write_csv, write_text
from binocula.outputs.claims import claim, reading
from binocula.outputs.kinds import CHECK
from binocula.phrases import counted
from binocula.quality.checks import audit
from binocula.ranks import ranks
from binocula.reading.ages import AGE
from binocula.settings import Settings
from binocula.workflows.check_page import check_page

PAGE = CHECK.marker
_LISTED_NOTES = 10


@dataclass(frozen=True, repr=False)
class Checkup:
    columns: list[str]
    counts: list[str]
    problems: list[Problem]

    @property
    def ok(self) -> bool:
        """False where training would stop."""
        return not any(problem.stops for problem in self.problems)

    def __repr__(self) -> str:
        stops = [str(problem) for problem in self.problems if problem.stops]
        notes: dict[str, list[str]] = {}
        for problem in self.problems:
            if not problem.stops:
                notes.setdefault(problem.kind, []).append(str(problem))
        sections = {"Columns": self.columns, "Found": self.counts}
        for kind, found in notes.items():
            shown = found if kind == "invalid label" else found[:_LISTED_NOTES]
            more = [f"and {len(found) - len(shown)} more; the page from --out lists them all"]
            sections[f"Note: {kind} ({len(found)})"] = shown + more * (len(found) > len(shown))
        sections[f"Problems that stop training ({len(stops)})" if stops else "Ready to train."] = (
            stops
        )
        return printable(
            "\n".join("\n  ".join([title, *lines]) for title, lines in sections.items())
        )


def check(
    cohort: Cohort, *, out: PathLike | None = None, size: int = 224, overwrite: bool = False
) -> Checkup:
    """Makes training's checks, and caches the images for it. Read the cohort with `strict=False`.

    `out` gets the cleaned plain sheet, and a page of the labels and of the images at `size`.
    """
    Settings.of(size=size)
    with reading(*cohort.files), claim(out, CHECK, overwrite) as output:
        images = load_images(cohort.images, size, cohort.bit_depth, cohort.layout.may_be_eyes)
        cohort = audit(cohort, images)
        checkup = Checkup(
            list(_columns(cohort)), list(_counts(cohort, images)), list(cohort.problems)
        )
        if output and ranks().leads:
            with output.writing() as draft:
                write_csv(_plain_sheet(cohort), draft / "cleaned.csv")
                write_text(draft / PAGE, check_page(cohort, images, checkup))
    return checkup


def _columns(cohort: Cohort) -> Iterator[str]:
    for source in cohort.origins.sources:
        taken = [
            f"{field.strip()} = {header!r} (column {letter})"
            for field, (letter, header) in source.columns.items()
            if field in (*IDENTIFYING, *cohort.fields)
        ]
        yield f"{source.label}{f' ({source.eye})' if source.eye else ''}: {', '.join(taken)}"


def _counts(cohort: Cohort, images: ImageStack) -> Iterator[str]:
    rows, readable = cohort.rows[cohort.has_image], sum(map(bool, images.digests))
    eyes = rows.drop_duplicates(["patient", "view"])["view"].value_counts().sort_index()
    sides = ", ".join(f"{count} {view}" for view, count in eyes.items() if view)
    sides = f"{counted(eyes.sum(), 'eye')} ({sides}), " if cohort.layout.eyes and sides else ""
    yield (
        f"usable: {counted(len(set(rows['patient']) - {''}), 'patient')}, {sides}"
        f"{counted(len(rows), 'image')} in {counted(rows['exam'].nunique(), 'exam')}"
    )
    if unusable := len(cohort.rows) - len(rows):
        yield f"{unusable} of {len(cohort.rows)} rows have no usable image"
    for gone in cohort.exclusions:
        yield (
            f"excluded by {gone.reason}: {counted(gone.rows, 'row')}, "
            f"{counted(gone.images, 'image')}, {counted(gone.patients, 'whole patient')}"
        )
    if cohort.in_memory:
        yield f"{len(cohort.in_memory)} images are in memory: no cache or cleaned sheet holds them"
    if images.bit_depth:
        yield f"16-bit files are read as {images.bit_depth}-bit; --bit-depth sets this"
    for target in cohort.layout.reported:
        values = pd.Series(cohort.label(target.name)[cohort.has_image]).dropna()
        summary = f"{values.min():g} to {values.max():g} {target.unit}".strip()
        summary = f"binary, {values.sum():.0f} positive" if target.binary else summary
        summary = summary if len(values) else "none usable"
        summary += f", in {len(target.grades)} grades" * bool(target.grades)
        if limits := np.count_nonzero(cohort.censored(target.name)[cohort.has_image]):
            summary += f", {limits} censored"
        level = "" if target.per_view else ", one value a patient"
        yield (
            f"{target.name}: {counted(len(values), 'label')}, {len(rows) - len(values)} "
            f"missing; {summary}{level}"
        )
    if AGE in cohort.cells and AGE not in cohort.headers:
        yield "age is worked out from the dates of birth and visit"
    yield (
        f"{counted(images.decoded, 'image')} decoded now, {readable - images.decoded} from the "
        f"cache in {cache_folder()}"
    )


def _plain_sheet(cohort: Cohort) -> pd.DataFrame:
    """Paths are absolute, so that the sheet works from wherever it is written."""
    rows, view = cohort.rows, cohort.layout.view_column
    columns: dict[str, pd.Series] = {
        "patient": rows["patient"],
        **({str(view): rows["view"]} if view else {}),
        "image": rows["path"],
    }
    if rows["visit"].any():
        columns["visit"] = rows["visit"]
    for name in (name for name in cohort.values if name not in map(censoring_of, cohort.values)):
        columns[name] = _as_written(cohort, name)
    taken = {*IDENTIFYING, *REFRACTION, *map(field_of, cohort.values)}
    for field in cohort.others:
        header = cohort.headers[field]
        name = header if key_of(header) == field.strip() else field.strip()
        # A column that lost its field to another must not win it in the cleaned sheet.
        rival = field_of(name) in taken or POSSIBLE_NAMES.get(key_of(name)) in IDENTIFYING
        columns[f"other {name}" if rival else name] = cohort.cells[field]
    return pd.DataFrame(columns)


def _as_written(cohort: Cohort, name: str) -> pd.Series:
    values, sides = cohort.values[name], pd.Series(cohort.censored(name))
    if not sides.any():
        return values
    text = sides.map({-1: "<", 0: "", 1: ">"}) + values.map("{:.8g}".format)
    return text.where(values.notna(), "")
