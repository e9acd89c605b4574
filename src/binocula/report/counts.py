"""Patients, eyes, exams and images, each counted under its own name."""

from collections.abc import Collection

import pandas as pd

from binocula.data.cohort import Cohort
from binocula.outcomes import Target
from binocula.phrases import counted


def counts_of(cohort: Cohort, rows: Collection[int]) -> dict[str, int]:
    """An eye is counted once however often it was seen. Only exams with an image count."""
    chosen = cohort.rows.iloc[list(rows)]
    pictured = chosen[chosen["path"] != ""]
    eyes = {"eye": len(chosen[["patient", "view"]].drop_duplicates())} if cohort.layout.eyes else {}
    exams = len(pictured[["patient", "exam"]].drop_duplicates())
    return {"patient": chosen["patient"].nunique(), **eyes, "exam": exams, "image": len(pictured)}


def in_words(cohort: Cohort, rows: Collection[int]) -> str:
    return ", ".join(counted(count, noun) for noun, count in counts_of(cohort, rows).items())


def case_noun(cohort: Cohort, target: Target | None) -> str:
    """What one label of the target belongs to; without a target, what a likelihood does."""
    if not (target and target.per_view and cohort.layout.view_column):
        return "exam"
    return "eye exam" if cohort.layout.eyes else "view"


def case_keys(cohort: Cohort, target: Target) -> list[pd.Series]:
    """The rows that agree in these share one label of the target."""
    return [cohort.rows[name] for name in ("patient", "exam", *["view"] * target.per_view)]
