"""What is predicted: the targets, the views, and how they line up as one vector of outcomes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

EYES = ("OD", "OS")
SE, AL, HIGH_MYOPIA = "se", "al", "high_myopia"
DEFAULT_CUTOFF = -6.0
CUTOFF_COLUMN = "high_myopia_cutoff"
_MILDEST_HIGH = -5.0  # the WHO's definition; no milder myopia is called high


@dataclass(frozen=True)
class Quantity:
    label: str
    unit: str
    low: float
    high: float


QUANTITIES = {
    SE: Quantity("Spherical equivalent", "D", -40, 25),
    AL: Quantity("Axial length", "mm", 14, 40),
}


def at_most(cutoff: float) -> str:
    return f"SE ≤ {cutoff:zg} D".replace("-", "−")


def label_of(name: str, cutoff: float | None) -> str:
    """A target's name for readers. One that is made from a `cutoff` is named by that number."""
    if name != HIGH_MYOPIA:
        return QUANTITIES[name].label if name in QUANTITIES else name
    if cutoff is None:
        return "High myopia"
    return f"High myopia ({at_most(cutoff)})" if cutoff <= _MILDEST_HIGH else at_most(cutoff)


class Record(BaseModel):
    """An immutable description that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Target(Record):
    """`per_view` is False for an outcome of the patient, such as age."""

    name: str
    binary: bool = False
    per_view: bool = True
    unit: str = ""

    @property
    def request(self) -> str:
        """As `--targets` names it."""
        return f"{self.name}:{'binary' if self.binary else 'continuous'}"


class Layout(Record):
    """The outcomes of one exam: each target once a view, or once if it is the patient's.

    `cutoff` is the SE at or below which myopia is high, or None if the sheet supplied that label.
    """

    targets: tuple[Target, ...]
    views: tuple[str, ...]
    view_column: Literal["eye", "view"] | None
    cutoff: float | None = DEFAULT_CUTOFF

    @property
    def names(self) -> list[str]:
        return [target.name for target in self.targets]

    @property
    def eyes(self) -> bool:
        return self.view_column == "eye"

    @property
    def may_be_eyes(self) -> bool:
        return self.view_column != "view"

    @property
    def reported(self) -> tuple[Target, ...]:
        """The targets, and high myopia where its risk is read off SE's distribution."""
        derived = (Target(name=HIGH_MYOPIA, binary=True),) if SE in self.names else ()
        return self.targets + derived

    @property
    def myopia_cutoff(self) -> float | None:
        """The cut-off, if any reported target is made from it."""
        return self.cutoff if {SE, HIGH_MYOPIA} & set(self.names) else None

    def label(self, name: str) -> str:
        return label_of(name, self.cutoff)

    @property
    def outcomes(self) -> list[tuple[int, int]]:
        """The (view, target) of each outcome; a patient's outcome stands under view 0."""
        return [
            (v, t)
            for v in range(len(self.views))
            for t, target in enumerate(self.targets)
            if target.per_view or v == 0
        ]

    @property
    def columns(self) -> NDArray[np.int64]:
        """(views, targets): the outcome that each belongs to."""
        place = {outcome: j for j, outcome in enumerate(self.outcomes)}
        targets = range(len(self.targets))
        return np.array(
            [[place.get((v, t), place[0, t]) for t in targets] for v in range(len(self.views))]
        )

    @property
    def outcome_targets(self) -> list[Target]:
        return [self.targets[t] for _, t in self.outcomes]

    @property
    def outcome_names(self) -> list[str]:
        several = len(self.views) > 1
        short = {} if self.cutoff is None else {HIGH_MYOPIA: at_most(self.cutoff)}
        return [
            short.get(target.name, target.name)
            + (f" {self.views[v]}" if several and target.per_view else "")
            for (v, _), target in zip(self.outcomes, self.outcome_targets, strict=True)
        ]

    @property
    def swapped(self) -> list[int]:
        """The order of the outcomes once the two eyes change places."""
        return [int(self.columns[1 - v, t]) for v, t in self.outcomes]

    def margins(self, continuous: str = "normal") -> list[str]:
        return ["binary" if target.binary else continuous for target in self.outcome_targets]
