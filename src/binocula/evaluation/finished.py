"""Finished studies, read from their folders and lined up case by case."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from binocula.data.cohort import Cohort
from binocula.errors import BinoculaError
from binocula.evaluation.results import Result
from binocula.evaluation.saved_folds import SavedFolds, read_identity
from binocula.evaluation.saved_labels import read_labels
from binocula.learners.methods import METHODS, featured
from binocula.outputs.kinds import STUDY


@dataclass(frozen=True)
class FinishedStudy:
    """`results` are those of its main method and of its mean."""

    folder: Path
    identity: dict[str, Any]
    cohort: Cohort
    main: str
    results: list[Result]

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not STUDY.recognises(folder):
            raise BinoculaError(f"{folder} is not a study. `binocula cv --out` makes one.")
        cohort = read_labels(folder)
        identity = read_identity(folder, cohort.layout)
        saved = SavedFolds(folder, identity)
        if not saved.finished():
            raise BinoculaError(f"{folder} is not finished. Run its cv command again.")
        places = product(*(range(1, 1 + identity[key]) for key in ("repeats", "folds")))
        results = [result for place in places for result in saved.read(*place) or []]
        main = featured([METHODS[name] for name in identity["methods"]]).name
        return cls(
            folder, identity, cohort, main, [r for r in results if r.method in (main, "mean")]
        )

    def lined_up_with(self, first: "FinishedStudy") -> Self:
        """Under the rows of `first`, which must have had the same cases, labels and folds."""
        if self.cohort.layout != first.cohort.layout:
            raise _unlike(first, self, "they differ in their targets, events, cut-off or eyes")
        own, theirs = self._tested(), first._tested()
        if apart := len(own.index.symmetric_difference(theirs.index)):
            cause = f"they tested different patients or images ({apart:,} are in one study only)"
            raise _unlike(first, self, cause)
        theirs = theirs.loc[own.index]
        moved = np.full(len(self.cohort.rows), -1)
        moved[own] = theirs
        for name in self.cohort.layout.names:
            for of in (Cohort.label, Cohort.censored):
                ours, others = of(self.cohort, name)[own], of(first.cohort, name)[theirs]
                if not np.allclose(ours, others, rtol=1e-9, atol=1e-9, equal_nan=True):
                    raise _unlike(first, self, f"their labels for {name} differ")
        lined_up = replace(
            self, results=[_moved(result, moved.tolist()) for result in self.results]
        )
        if lined_up._folds() != first._folds():
            cause = (
                "their folds differ. Run both on one sheet, with the same --split, or the same "
                "--seed, --folds and --repeats"
            )
            raise _unlike(first, self, cause)
        return lined_up

    def _folds(self) -> set[tuple[int, frozenset[int]]]:
        return {(r.repeat, frozenset(_rows(r))) for r in self.results if r.method == self.main}

    def _tested(self) -> pd.Series:
        """The position of each tested row, by patient, visit, eye and order among their like."""
        positions = sorted(set().union(*(rows for _, rows in self._folds())))
        keys = self.cohort.rows.iloc[positions][["patient", "visit", "view"]]
        keys["order"] = keys.groupby(list(keys)).cumcount()
        return pd.Series(positions, pd.MultiIndex.from_frame(keys))


def _rows(result: Result) -> list[int]:
    return [*result.rows, *result.repeats, *result.refusals]


def _moved(result: Result, moved: list[int]) -> Result:
    changes = {
        "rows": [moved[row] for row in result.rows],
        "repeats": {moved[row]: moved[first] for row, first in result.repeats.items()},
        "repeat_statuses": {moved[row]: text for row, text in result.repeat_statuses.items()},
        "refusals": {moved[row]: reason for row, reason in result.refusals.items()},
        "mistakes": [],
    }
    return result.model_copy(update=changes)


def _unlike(first: FinishedStudy, other: FinishedStudy, cause: str) -> BinoculaError:
    return BinoculaError(f"{first.folder} and {other.folder} cannot be compared: {cause}.")
