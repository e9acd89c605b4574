"""All that a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.data.problems import Problem
from binocula.evaluation.results import Result
from binocula.evaluation.subgroups import Groups
from binocula.model.prediction import identified


@dataclass(frozen=True)
class Design:
    """How the test patients were kept apart.

    Attributes:
        kind: `holdout` and `folds` are drawn at random; `test` and `split` are the user's own.
            `validation` is a frozen model's, and `apparent` the same on its training patients.
        parts: the cohort's rows in each named part, such as Development and Test, or each site.
        covariates: the columns that the model read beside the images.
        given: the targets whose measurements the predictions rest on. They are not scored.
        compared: the methods are whole studies, whose own reports say who took part.
    """

    kind: Literal["holdout", "test", "folds", "split", "validation", "apparent"]
    parts: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    covariates: Sequence[str] = ()
    given: Sequence[str] = ()
    compared: bool = False


@dataclass(frozen=True)
class StudyResults:
    """`used` are the cohort's rows that took part, and `main` is the method to feature."""

    title: str
    cohort: Cohort
    used: NDArray[np.int64]
    problems: Sequence[Problem]
    results: Sequence[Result]
    main: str
    methods_text: str
    groups: Groups
    design: Design
    learning_curve: pd.DataFrame | None = None

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(result.method for result in self.results))

    @property
    def folds(self) -> int:
        return max(result.fold for result in self.results)

    @property
    def unscored(self) -> list[str]:
        """The given targets, and the events that their measurements settle."""
        given = self.design.given
        return [*given, *(e.name for e in self.cohort.layout.derived if e.target in given)]

    @cached_property
    def cases(self) -> pd.DataFrame:
        """Every prediction, with `NAME_threshold` and `NAME_truth` (NaN if it does not count)."""
        frames = []
        for result in (result for result in self.results if result.rows):
            keys = {"method": result.method, "repeat": result.repeat, "fold": result.fold}
            thresholds = {f"{name}_threshold": value for name, value in result.thresholds.items()}
            likelihood = np.full(len(result.rows), np.nan)
            likelihood[result.first] = np.array(result.log_likelihood, float)
            own = {"_row": result.rows, "_first": result.first, "_log_likelihood": likelihood}
            own |= {"_status": result.statuses or "ok"}
            frames.append(pd.DataFrame(keys | own | result.columns | thresholds))
        cases = pd.concat(frames, ignore_index=True)
        for target in self.cohort.layout.reported:
            exact = self.cohort.censored(target.name) == 0  # a limit has no error to measure
            exact &= target.name not in self.unscored
            truth = np.where(exact, self.cohort.label(target.name), np.nan)[cases["_row"]]
            if not target.per_view:  # a patient's outcome counts once an exam
                truth = pd.Series(truth).groupby(cases["_first"].cumsum()).transform("first")
                truth = truth.where(cases["_first"]).to_numpy()
            cases[f"{target.name}_truth"] = truth
        return cases

    @cached_property
    def refused(self) -> pd.DataFrame:
        """The test images that each method refused, which are not among the `cases`."""
        records = [
            (result.method, result.repeat, result.fold, row, f"refused: {reason}")
            for result in self.results
            for row, reason in result.refusals.items()
        ]
        return pd.DataFrame(records, columns=["method", "repeat", "fold", "_row", "_status"])

    def predictions(self) -> pd.DataFrame:
        """A row an image: an eye's further photographs, then refused ones, come last."""
        keys = ["method", "repeat", "fold"]
        further = pd.DataFrame(
            [
                (r.method, r.repeat, r.fold, first, row, r.repeat_statuses[row])
                for r in self.results
                for row, first in r.repeats.items()
            ],
            columns=[*keys, "_row", "_own_row", "_own_status"],
        )
        parts = [self.cases]
        if len(further):
            shared = further.merge(self.cases, on=[*keys, "_row"])
            parts.append(shared.assign(_row=shared["_own_row"], _status=shared["_own_status"]))
        cases = pd.concat(parts + [self.refused] * bool(len(self.refused)), ignore_index=True)
        values = cases[list(self.results[0].columns)].assign(status=cases["_status"])
        rows, cutoff = cases["_row"].to_numpy(), self.cohort.layout.myopia_cutoff
        return pd.concat([cases[keys], identified(self.cohort, rows, values, cutoff)], axis=1)
