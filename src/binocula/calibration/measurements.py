"""Which measured values a prediction may rest on.

A refraction after surgery, or a slip of the pen, lies where the errors' distribution has no data.
Conditioning on it would drag every other outcome along, so it is set aside and named.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import torch
from torch import Tensor

from binocula.calibration.calibration import Calibration, CalibrationInputs
from binocula.copula import Joint
from binocula.outcomes import Layout, Target

_TAIL = NormalDist().cdf(-3.3)
# Each value is tested once more against the others, and eyes that truly differ are not rare.
_TAIL_AMONG_VALUES = NormalDist().cdf(-4)
_BLOCK = 512
_SIDES = {-1: "below ", 0: "", 1: "above "}


@dataclass(frozen=True)
class Contradiction:
    """`expected` is a mean or a risk. `alone`: the photographs suffice to contradict the value."""

    exam: int
    outcome: int
    expected: float
    alone: bool


def weigh_measurements(
    calibration: Calibration,
    inputs: CalibrationInputs,
    layout: Layout,
    measured: Tensor | None,
    censored: Tensor | None = None,
) -> tuple[Tensor | None, dict[tuple[int, int], list[str]]]:
    """`measured` (exams, outcomes) without its contradictions, and a warning by (exam, view)."""
    warnings: dict[tuple[int, int], list[str]] = defaultdict(list)
    if measured is None:
        return None, warnings
    credible, sides = measured.clone(), torch.zeros_like(measured) if censored is None else censored
    for block in measured.isfinite().any(1).nonzero()[:, 0].split(_BLOCK):
        for members, joint in calibration.joints(inputs[block], layout):
            exams = block[members]
            for found in _contradictions(joint, measured[exams], sides[exams]):
                exam = int(exams[found.exam])
                credible[exam, found.outcome] = torch.nan
                value, shown = float(measured[exam, found.outcome]), inputs.mask[exam]
                side = _SIDES[int(sides[exam, found.outcome])]
                for view in shown.nonzero()[:, 0].tolist():
                    warnings[exam, view].append(_warning(found, side, value, view, shown, layout))
    return credible, warnings


def _contradictions(joint: Joint, measured: Tensor, sides: Tensor) -> Iterator[Contradiction]:
    """First the values that the photographs contradict; then those that the other values do."""
    far, expected = _tails(joint, measured, sides) < _TAIL, joint.mean
    alone = True
    while alone or far.any():
        for exam, outcome in far.nonzero().tolist():
            yield Contradiction(exam, outcome, float(expected[exam, outcome]), alone)
        measured, alone = measured.masked_fill(far, torch.nan), False
        far, expected = torch.zeros_like(far), expected.clone()
        testable = measured.isfinite() & (measured.isfinite().sum(1, keepdim=True) > 1)
        for outcome in testable.any(0).nonzero()[:, 0]:
            rest = measured.index_fill(1, outcome, torch.nan)
            others = joint.given(rest, sides * rest.isfinite())
            far[:, outcome] = _tails(others, measured, sides)[:, outcome] < _TAIL_AMONG_VALUES
            expected[:, outcome] = others.mean[:, outcome]


def _tails(joint: Joint, measured: Tensor, sides: Tensor) -> Tensor:
    """The chance of a value as far out on its side, or beyond a limit; 1 if none was measured."""
    values = measured.nan_to_num()
    below, above = joint.marginal_cdf(values), 1 - joint.marginal_cdf(values - 1e-9)
    below, above = below.masked_fill(sides > 0, 1), above.masked_fill(sides < 0, 1)
    return below.minimum(above).masked_fill(measured.isnan(), 1)


def _warning(
    found: Contradiction, side: str, value: float, view: int, shown: Tensor, layout: Layout
) -> str:
    owner, target = layout.outcomes[found.outcome][0], layout.outcome_targets[found.outcome]
    whose = f" of {layout.views[owner]}" if target.per_view and owner != view else ""
    source = "the photograph"
    if target.per_view and not shown[owner]:
        source = f"the photograph of {layout.views[view]}"
    if not found.alone:
        source = "the other measured values"
    expected = _amount(found.expected, target)
    if target.binary:
        expected = "a risk of " + ("under 0.1%" if value else "over 99.9%")
    return (
        f"the measured {target.name}{whose} ({side}{_amount(value, target)}) contradicts {source} "
        f"({expected} expected) and was not used"
    )


def _amount(value: float, target: Target) -> str:
    if target.binary:
        return "yes" if value else "no"
    if target.grades:
        return f"grade {target.grades[round(value)]:g}"
    return f"{value:z.2f} {target.unit}" if target.unit else f"{value:z.4g}"
