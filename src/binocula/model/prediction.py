"""Predictions for a cohort's rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.measurements import weigh_measurements
from binocula.calibration.summaries import Measured, Question, column_names, summarise
from binocula.data.cohort import Cohort
from binocula.data.covariates import encode_covariates
from binocula.data.problems import raise_stops
from binocula.model.description import Description
from binocula.model.photographs import Watcher, run_photographs
from binocula.model.pooling import Pool, Slots, photograph_table
from binocula.networks.network import Network
from binocula.outcomes import CUTOFF_COLUMN, HIGH_MYOPIA
from binocula.quality.appearance import Appearance


@dataclass(frozen=True)
class CohortOutputs:
    """A cohort after the networks, by exam. Notes and digests are by row.

    `slots` has one row for each eye, and `appearance` is of that photograph; `inputs` are of all
    the eye's. `repeats` and `stating` are as in `Pool`.
    """

    cohort: Cohort
    slots: Slots
    inputs: CalibrationInputs
    appearance: Appearance
    refusals: dict[int, str]
    warnings: dict[int, list[str]]
    digests: list[str]
    repeats: dict[int, int]
    stating: Slots

    def __getitem__(self, exams: Slots) -> Self:
        by_exam = ("slots", "inputs", "appearance", "stating")
        return replace(self, **{name: getattr(self, name)[exams] for name in by_exam})

    @property
    def answered(self) -> Slots:
        """`slots`, with -1 for a refused image."""
        return np.where(self.inputs.mask.numpy(), self.slots, -1)


def run_networks(
    description: Description,
    networks: Sequence[Sequence[Network]],
    cohort: Cohort,
    refusing: bool = True,
    watcher: Watcher | None = None,
) -> CohortOutputs:
    """Runs each photograph, and gathers those of one eye. `watcher` sees each batch."""
    covariates = description.covariates
    _, ignored, invalid = encode_covariates(covariates, cohort, cohort.exams())
    raise_stops(invalid)
    seen = run_photographs(description, networks, cohort, refusing, watcher)
    table = photograph_table(seen.cohort, [c.name for c in covariates], seen.digests)
    pool = Pool.of(table, seen.takes, seen.accepted, seen.warnings)
    inputs = pool.inputs(seen.outputs, seen.appearance.difficulty, covariates, seen.cohort)
    for row, note in ignored.items():
        seen.warnings[row].append(note)
    return CohortOutputs(
        seen.cohort,
        pool.slots,
        inputs,
        seen.appearance.map(pool.representative),
        seen.refusals,
        pool.warnings(description, seen.outputs, inputs, seen.warnings),
        seen.digests,
        pool.repeats,
        pool.stating,
    )


def measurements(
    description: Description, seen: CohortOutputs, given: Sequence[str]
) -> tuple[Measured | None, dict[int, list[str]]]:
    """The credible values of the `given` targets, and each row's warnings with those on them."""
    cohort, layout, warnings = seen.cohort, description.layout, defaultdict(list, seen.warnings)
    if not given:
        return None, warnings
    faultless = np.append(cohort.rows["fault"] == "", False)
    trusted = np.where(faultless[seen.stating], seen.stating, -1)
    labels = torch.from_numpy(cohort.outcomes(trusted, list(given)))
    censored = torch.from_numpy(cohort.censored_outcomes(trusted))
    credible, doubts = weigh_measurements(
        description.calibration, seen.inputs, layout, labels, censored
    )
    assert credible is not None
    for target in map(layout.target, given):
        for row, grade in cohort.unknown_grades(target).items():
            unused = f"the measured {target.name} ({grade:g}) is no known grade and was not used"
            warnings[row] = [unused, *warnings[row]]
    contradicted = {int(seen.slots[slot]): notes for slot, notes in doubts.items()}
    for row in range(len(cohort.rows)):
        warnings[row] = [*contradicted.get(seen.repeats.get(row, row), []), *warnings[row]]
    return Measured(given, credible, censored * credible.isfinite()), warnings


def prediction_table(
    description: Description, seen: CohortOutputs, question: Question, given: list[str]
) -> pd.DataFrame:
    """One row for each of the cohort's, in order."""
    cohort, mask = seen.cohort, seen.inputs.mask.numpy()
    layout = question.asked_of(description.layout)
    # The row whose answer each row shares: its own, unless it is a repeat.
    answering = [seen.repeats.get(row, row) for row in range(len(cohort.rows))]
    measured, warnings = measurements(description, seen, given)
    known = (measured.values, measured.censored) if measured else ()
    columns = summarise(description.calibration, seen.inputs, layout, question, *known)
    values = pd.DataFrame(
        {name: column[mask] for name, column in columns.items()}, seen.slots[mask]
    )
    risks = [t.name + end for t in layout.reported if t.binary for end in ("_prob", "_either_eye")]
    values = values.reindex(answering)[column_names(layout)]
    values = values.round(dict.fromkeys(risks, 9))  # a measured SE settles a risk exactly
    status = [
        status_of(description, seen.refusals.get(row, ""), warnings[row], record)
        for row, record in enumerate(values.to_dict("records"))
    ]
    values = values.assign(status=status)
    return identified(cohort, np.arange(len(values)), values, layout.myopia_cutoff)


def identified(
    cohort: Cohort, positions: Slots, values: pd.DataFrame, cutoff: float | None
) -> pd.DataFrame:
    """`values`, with a status, under the patient, eye and image of the rows at `positions`.

    The `cutoff` stands beside each risk that was made from it.
    """
    rows = cohort.rows.iloc[positions].reset_index(drop=True)
    view = "view" if cohort.layout.view_column == "view" else "eye"
    lead = rows[["patient", "view", "image"]].rename(columns={"view": view})
    values = values.reset_index(drop=True)
    table = pd.concat([lead, values["status"], values.drop(columns="status")], axis=1)
    if "visit" in cohort.cells or rows["visit"].any():
        table["visit"] = rows["visit"]
    if cutoff is not None:
        table[CUTOFF_COLUMN] = np.where(table[f"{HIGH_MYOPIA}_prob"].isna(), np.nan, cutoff)
    return table


def status_of(
    description: Description, refusal: str, warnings: Sequence[str], values: dict[str, float]
) -> str:
    if refusal:
        return f"refused: {refusal}"
    ranges = description.provenance.label_ranges
    outside = [name for name, (low, high) in ranges.items() if not low <= values[name] <= high]
    return answered(
        [
            *description.cautions,
            *warnings,
            *(f"{name} is outside the training range" for name in outside),
        ]
    )


def answered(notes: Sequence[str]) -> str:
    return f"warning: {'; '.join(notes)}" if notes else "ok"
