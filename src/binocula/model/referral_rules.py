"""What a patient is referred for, from which risk on, and what that is expected to miss."""

from dataclasses import dataclass

from binocula.calibration.referral_curves import (
    FEWEST_CASES,
    SENSITIVITIES,
    OperatingPoint,
    operating_point,
)
from binocula.calibration.summaries import Question
from binocula.data.events import event_names
from binocula.errors import BinoculaError
from binocula.model.description import Description
from binocula.outcomes import HIGH_MYOPIA

SENSITIVITY = 0.9


@dataclass(frozen=True)
class Rule:
    """Without a `point`, the threshold is the model's own for one eye, of unknown sensitivity."""

    name: str
    label: str
    threshold: float
    point: OperatingPoint | None

    def __str__(self) -> str:
        text = f"{self.label}: patients are referred from a risk of {percent(self.threshold)}."
        if not (point := self.point):
            return (
                f"{text} That is the model's threshold for one eye; the share of patients that it "
                "misses has not been measured."
            )
        missed = 1 - point.sensitivity
        return (
            f"{text} Among {point.patients:,} held-out patients, of whom "
            f"{percent(point.prevalence)} had it, that refers about {percent(point.referred)} and "
            f"misses about {percent(missed)} of those who have it "
            f"({percent(missed * point.prevalence)} of all)."
        )


def percent(share: float) -> str:
    """Never 0% or 100%, which no prediction is."""
    if not 0.001 <= share <= 0.99:
        return "under 0.1%" if share < 0.001 else "over 99%"
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def referral_rules(
    description: Description, question: Question, sensitivity: float | None = None
) -> list[Rule]:
    """For the question's events; else for high myopia; else for the model's binary outcomes.

    Without a `sensitivity` it is 0.9, as far as the model has a curve. There may be no rule.
    """
    if sensitivity is not None and not SENSITIVITIES[0] <= sensitivity <= SENSITIVITIES[-1]:
        raise BinoculaError(
            f"--sensitivity is a share from {SENSITIVITIES[0]} to {SENSITIVITIES[-1]}, such as "
            f"0.9; not {sensitivity:g}."
        )
    own, layout = description.layout, question.asked_of(description.layout)
    binary = [target.name for target in layout.reported if target.binary]
    names = event_names(question.events) or [n for n in binary if n == HIGH_MYOPIA] or binary
    rules = []
    for name in names:
        label, curves = layout.label(name), description.referral_curves
        if point := operating_point(curves or [], name, layout, sensitivity or SENSITIVITY):
            rules.append(Rule(name, label, point.threshold, point))
        elif sensitivity is None and name in description.thresholds and label == own.label(name):
            rules.append(Rule(name, label, description.thresholds[name], None))
        else:
            cause = (
                "this model was saved without the curve that it needs"
                if curves is None
                else f"too few held-out patients (under {FEWEST_CASES}) had it, or lacked it"
            )
            raise BinoculaError(
                f"No threshold for referral can be chosen for {label}: {cause}. `binocula "
                "validate --recalibrate` on more patients makes a model that has one."
            )
    return rules
