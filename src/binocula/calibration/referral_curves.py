"""The risk at which to refer a patient, for a wanted sensitivity. Only aggregates are kept.

A patient's risk is that of either eye. A model keeps a curve for each binary target and event, and
for a grid of limits on every other target, so that it can serve an event named after training.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit
from torch import Tensor

from binocula.calibration.calibration import Calibration, CalibrationInputs
from binocula.calibration.summaries import either_eye, marginal_summaries
from binocula.calibration.weights import exam_weights
from binocula.outcomes import Event, Layout, Record, Target

SENSITIVITIES = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.97, 0.98, 0.99)
FEWEST_CASES = 10
_GRID = 12
_MARGIN = 0.5  # standard errors, since finding too few is worse than referring a few more
_LEAST_RISK = 1e-6
Array = NDArray[np.float64]


class ReferralCurve(Record):
    """For labels (or ranks) `above` the `limit`, or else at most it; by `SENSITIVITIES`."""

    target: str
    above: bool
    limit: float
    patients: int
    prevalence: float
    thresholds: list[float]
    referred: list[float]


@dataclass(frozen=True)
class OperatingPoint:
    """`referred` and `prevalence` are shares of the held-out `patients`."""

    threshold: float
    sensitivity: float
    referred: float
    prevalence: float
    patients: int


def definition(name: str, layout: Layout) -> tuple[str, bool, float]:
    """A binary target or an event, as a curve's target, side and limit."""
    for event in layout.derived:
        if event.name == name:
            return event.target, event.above, event.limit(layout.target(event.target))
    return name, True, 0.5


def operating_point(
    curves: Sequence[ReferralCurve], name: str, layout: Layout, sensitivity: float
) -> OperatingPoint | None:
    """Between the two nearest limits. None if too few held-out patients had the event."""
    target, above, limit = definition(name, layout)
    own = sorted(
        (c for c in curves if (c.target, c.above) == (target, above)), key=lambda c: c.limit
    )
    limits = [curve.limit for curve in own]
    if not own or not limits[0] - 1e-6 <= limit <= limits[-1] + 1e-6:
        return None

    def at(by_curve: Sequence[Sequence[float] | Array]) -> float:
        found = [np.interp(sensitivity, SENSITIVITIES, values) for values in by_curve]
        return float(np.interp(limit, limits, found))

    return OperatingPoint(
        float(expit(at([logit(curve.thresholds) for curve in own]))),
        sensitivity,
        at([curve.referred for curve in own]),
        float(np.interp(limit, limits, [curve.prevalence for curve in own])),
        own[0].patients,
    )


def fit_curves(
    calibration: Calibration,
    inputs: CalibrationInputs,
    means: Tensor,
    labels: Tensor,
    patients: NDArray[np.int64],
    layout: Layout,
) -> list[ReferralCurve]:
    """On the calibration patients, whose held-out outputs are `means`."""
    by_target = {name: labels[:, layout.columns_of(name)].numpy() for name in layout.names}
    grid = [e for t in layout.targets for e in _grid(t, by_target[t.name], patients)]
    layout = layout.model_copy(update={"events": (*layout.events, *grid)})
    curves = {}
    for name, risks in _exam_risks(calibration, inputs, means, layout).items():
        key = target, above, limit = definition(name, layout)
        known = np.isfinite(by_target[target])
        positive = (known & ((by_target[target] > limit) == above)).any(axis=1)
        labelled = known.any(axis=1)
        cases, controls = (len(set(patients[labelled & side])) for side in (positive, ~positive))
        if cases >= FEWEST_CASES and controls:
            weights = exam_weights(patients, labelled[:, None])
            thresholds, referred = _curve(risks[labelled], positive[labelled], weights[labelled])
            curves[key] = ReferralCurve(
                target=target,
                above=above,
                limit=limit,
                patients=len(set(patients[labelled])),
                prevalence=round(float(np.average(positive, weights=weights)), 3),
                thresholds=[float(f"{value:.4g}") for value in thresholds],
                referred=referred.round(3).tolist(),
            )
    return list(curves.values())


def _grid(target: Target, labels: Array, patients: NDArray[np.int64]) -> Iterator[Event]:
    """Round limits, which are nobody's own measurement."""
    if target.binary:
        return
    limits: Sequence[float] = target.grades[:-1]
    if not target.grades:
        tail = min(0.25, FEWEST_CASES / len(set(patients)))
        low, high = np.nanquantile(labels, [tail, 1 - tail])
        unit = 10 ** np.floor(np.log10(max(high - low, 1e-9) / _GRID))
        limits = (np.unique(np.round(np.linspace(low, high, _GRID) / unit)) * unit).tolist()
    for limit in limits:
        for comparison in ("<=", ">"):
            name = f"{target.name}{comparison}{limit}"
            yield Event(name=name, target=target.name, comparison=comparison, value=limit)


def _exam_risks(
    calibration: Calibration, inputs: CalibrationInputs, means: Tensor, layout: Layout
) -> dict[str, Array]:
    risks = {t.name: torch.zeros(len(means)).double() for t in layout.reported if t.binary}
    for exams, joint in calibration.joints(inputs, layout, means):
        found = marginal_summaries(joint, layout) | either_eye(joint, layout)
        for name, values in risks.items():
            by_view = found.get(f"{name}_either_eye", found[f"{name}_prob"])
            values[exams] = (by_view * inputs.mask[exams]).amax(1)
    return {name: values.numpy() for name, values in risks.items()}


def _curve(risks: Array, positive: NDArray[np.bool_], weights: Array) -> tuple[Array, Array]:
    """A patient counts as a case by the mean of label and risk: labels alone make a rough curve."""
    order = np.argsort(-risks, kind="stable")
    cases = (weights * (positive + risks) / 2)[order]
    found = (cases.cumsum() - cases / 2) / cases.sum()
    logits = logit(risks[order].clip(_LEAST_RISK, 0.999))
    referred = weights[order].cumsum() / weights.sum()
    wanted = np.array(SENSITIVITIES)
    aims = wanted + _MARGIN * np.sqrt(wanted * (1 - wanted) / cases.sum())
    return expit(np.interp(aims, found, logits)), np.interp(aims, found, referred)
