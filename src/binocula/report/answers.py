"""How many were tested, refused or warned of, in words that name what is counted."""

from collections.abc import Iterator

import pandas as pd

from binocula.evaluation.scores import counted_cases
from binocula.evaluation.study_results import StudyResults
from binocula.outcomes import Target
from binocula.phrases import counted
from binocula.report.numbers import share

_REASONS_SHOWN = 5


def tested(study: StudyResults, target: Target) -> tuple[str, str]:
    """What one case of this target is, and how many there were: `eye`, `8 eyes of 4 patients`."""
    rows = study.cohort.rows.iloc[_featured(study, counted_cases(study, target))["_row"]]
    patients = counted(rows["patient"].nunique(), "patient")
    if not target.per_view and rows["patient"].is_unique:
        return "patient", patients
    if not (target.per_view and study.cohort.layout.eyes):
        noun = "image" if target.per_view else "exam"
        return noun, f"{counted(len(rows), noun)} of {patients}"
    eyes = len(rows.drop_duplicates(["patient", "view"]))
    text = f"{counted(eyes, 'eye')} of {patients}"
    if eyes == len(rows):
        return "eye", text
    return "eye exam", f"{counted(len(rows), 'eye exam')} ({text})"


def statuses_of(study: StudyResults) -> Iterator[str]:
    refused, answered = (_featured(study, one)["_status"] for one in (study.refused, study.cases))
    repeat = " in the first repeat" * any(result.repeat > 1 for result in study.results)
    if len(refused):
        own = [r for r in study.results if r.method == study.main and r.repeat == 1]
        images = len(refused) + len(answered) + sum(len(result.repeats) for result in own)
        yield (
            f"The model refused {len(refused):,} of {images:,} test images "
            f"({share(len(refused) / images)}){repeat}, which the figures leave out: "
            f"{_by_reason(refused.str.removeprefix('refused: '))}."
        )
    if len(warned := answered[answered.str.startswith("warning: ")]):
        reasons = warned.str.removeprefix("warning: ").str.split("; ").explode()
        # A patient's own values stand in brackets, and a report is passed on.
        reasons = reasons.str.replace(r" \([^()]*\d[^()]*\)", "", regex=True)
        yield (
            f"The figures include {len(warned):,} of {len(answered):,} predictions{repeat} that "
            f"came with a warning: {_by_reason(reasons)}."
        )


def _featured(study: StudyResults, cases: pd.DataFrame) -> pd.DataFrame:
    """Of the main method's first repeat, so that each case appears once."""
    return cases[(cases["method"] == study.main) & (cases["repeat"] == 1)]


def _by_reason(reasons: pd.Series) -> str:
    counts = reasons.str.rstrip(".").value_counts()
    parts = [f"{reason} ({count:,})" for reason, count in counts.iloc[:_REASONS_SHOWN].items()]
    rest = counts.iloc[_REASONS_SHOWN:].sum()
    return "; ".join(parts + [f"other reasons ({rest:,})"] * bool(rest))
