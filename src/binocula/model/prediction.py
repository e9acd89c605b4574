"""Predictions for a cohort's rows, decoded and run a few exams at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.measurements import weigh_measurements
from binocula.calibration.summaries import Question, column_names, summarise
from binocula.data.cohort import Cohort
from binocula.data.covariates import encode_covariates
from binocula.data.images.cache import pixel_digest
from binocula.data.images.preparation import Pixels, find_scale, prepare_many
from binocula.data.problems import raise_stops
from binocula.model.description import Description
from binocula.model.inference import BatchOutputs, run_batch
from binocula.networks.batches import batch_size
from binocula.networks.network import Network, as_input
from binocula.outcomes import CUTOFF_COLUMN, EYES, HIGH_MYOPIA
from binocula.progress import track
from binocula.quality.appearance import Appearance
from binocula.ranks import gather, share

Slots = NDArray[np.int64]
Watcher = Callable[[BatchOutputs, Slots], None]


@dataclass(frozen=True)
class CohortOutputs:
    """A cohort after the networks: `slots` are its rows, and notes are by row."""

    cohort: Cohort
    slots: Slots
    inputs: CalibrationInputs
    appearance: Appearance
    refusals: dict[int, str]
    warnings: dict[int, list[str]]
    digests: list[str]


def run_networks(
    description: Description,
    networks: Sequence[Sequence[Network]],
    cohort: Cohort,
    refusing: bool = True,
    watcher: Watcher | None = None,
) -> CohortOutputs:
    """Nothing is cached, so prediction leaves no image behind. `watcher` sees each batch."""
    refusals: dict[int, str] = {}
    warnings: dict[int, list[str]] = defaultdict(list)
    cohort = _with_scale(description, cohort, refusals, warnings)
    cohort = _with_eyes(description, cohort, refusals, warnings)
    slots, sources = cohort.exams(), cohort.images
    covariates, ignored, invalid = encode_covariates(description.covariates, cohort, slots)
    raise_stops(invalid)
    for row, (fault, source) in enumerate(zip(cohort.rows["fault"], sources, strict=True)):
        if fault or not source:
            refusals[row] = fault or "no image"
    for row in np.setdiff1d(np.arange(len(sources)), slots).tolist():
        refusals.setdefault(row, f"its view is not one of {', '.join(description.layout.views)}")
    wanted = np.where(np.isin(slots, list(refusals)), -1, slots)[share(range(len(slots)))]
    step = batch_size(description.size, networks[0][0].head.offset.device)
    blocks = np.array_split(wanted, range(step, len(wanted), step))
    decoded = prepare_many(
        [sources[row] for row in wanted[wanted >= 0]],
        description.size,
        cohort.bit_depth,
        description.close_views,
    )
    found = []
    digests: dict[int, str] = {}
    for rows in track(blocks, "Predicting", len(blocks)):
        images = {(exam, view): next(decoded) for exam, view in np.argwhere(rows >= 0).tolist()}
        seen = run_batch(description, networks, len(rows), images, refusing)
        digests |= {rows[s]: pixel_digest(p) for s, p in images.items() if not isinstance(p, str)}
        if watcher:
            watcher(seen, rows)
        found.append((rows, replace(seen, batch=None)))
    found, digests = list(gather(found)), dict(gather(digests.items()))
    for rows, seen in found:
        refusals |= {int(rows[slot]): reason for slot, reason in seen.refusals.items()}
        for slot, notes in seen.warnings.items():
            warnings[int(rows[slot])] += notes
    outputs, mask = map(torch.cat, zip(*((s.outputs, s.mask) for _, s in found), strict=True))
    for row, note in ignored.items():
        warnings[row].append(note)
    appearance = Appearance.joined([seen.appearance for _, seen in found])
    difficulty = appearance.difficulty * mask[..., None]
    inputs = CalibrationInputs(outputs, mask, torch.from_numpy(covariates), difficulty)
    by_row = [digests.get(row, "") for row in range(len(sources))]
    return CohortOutputs(cohort, slots, inputs, appearance, refusals, warnings, by_row)


def prediction_table(
    description: Description, seen: CohortOutputs, question: Question, given: list[str]
) -> pd.DataFrame:
    """One row for each of the cohort's, in order."""
    cohort, mask = seen.cohort, seen.inputs.mask.numpy()
    layout = question.asked_of(description.layout)
    trusted = np.where(np.append(cohort.rows["fault"] == "", False)[seen.slots], seen.slots, -1)
    labels = torch.from_numpy(cohort.outcomes(trusted, given))
    censored = torch.from_numpy(cohort.censored_outcomes(trusted))
    measured, doubts = weigh_measurements(
        description.calibration, seen.inputs, layout, labels if given else None, censored
    )
    censored = censored * (labels if measured is None else measured).isfinite()
    warnings = defaultdict(list, seen.warnings)
    for target in (target for target in layout.targets if target.name in given):
        for row, grade in cohort.unknown_grades(target).items():
            unused = f"the measured {target.name} ({grade:g}) is no known grade and was not used"
            warnings[row] = [unused, *warnings[row]]
    for slot, notes in doubts.items():
        row = int(seen.slots[slot])
        warnings[row] = [*notes, *warnings[row]]
    columns = summarise(description.calibration, seen.inputs, layout, question, measured, censored)
    values = pd.DataFrame(
        {name: column[mask] for name, column in columns.items()}, seen.slots[mask]
    )
    risks = [t.name + end for t in layout.reported if t.binary for end in ("_prob", "_either_eye")]
    values = values.reindex(range(len(cohort.rows)))[column_names(layout)]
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


def _with_scale(
    description: Description,
    cohort: Cohort,
    refusals: dict[int, str],
    warnings: dict[int, list[str]],
) -> Cohort:
    scale = find_scale(cohort.images, cohort.bit_depth, description.bit_depth)
    refusals |= scale.refusals
    warnings |= {row: [warning] for row, warning in scale.warnings.items()}
    return replace(cohort, bit_depth=scale.bit_depth)


def _with_eyes(
    description: Description,
    cohort: Cohort,
    refusals: dict[int, str],
    warnings: dict[int, list[str]],
) -> Cohort:
    """Where nothing names an image's eye it is read from the picture, and answered on its own."""
    rows = cohort.rows.copy()
    unnamed = np.flatnonzero((rows["view"] == "") & (rows["fault"] == "") & cohort.has_image)
    if not description.layout.eyes or not len(unnamed):
        return cohort
    sources = cohort.images
    decoded = prepare_many(
        [sources[row] for row in unnamed],
        description.size,
        cohort.bit_depth,
        description.close_views,
    )
    for row, pixels in zip(unnamed.tolist(), decoded, strict=True):
        if isinstance(pixels, str):
            refusals[row] = pixels
        else:
            eye = rows.iloc[row, rows.columns.get_loc("view")] = _apparent_eye(description, pixels)
            warnings[row].append(f"its eye is not named, and was taken as {eye}")
    rows.loc[unnamed, "exam"] = -1 - unnamed
    return replace(cohort, rows=rows)


def _apparent_eye(description: Description, pixels: Pixels) -> str:
    side = description.familiarity.sides(Appearance.of(as_input(torch.tensor(pixels[None])))).item()
    return EYES[side < 0] if side else max(EYES, key=description.provenance.images.__getitem__)
