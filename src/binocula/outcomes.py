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
    """`per_view` is False for an outcome of the patient, such as age.

    An ordinal target has its `grades`; inside a model, its labels are their ranks from 0.
    """

    name: str
    binary: bool = False
    per_view: bool = True
    unit: str = ""
    grades: tuple[float, ...] = ()

    @property
    def kind(self) -> str:
        return "binary" if self.binary else "ordinal" if self.grades else "continuous"

    @property
    def grade_columns(self) -> list[str]:
        return [f"{self.name}_{grade:g}_prob" for grade in self.grades]

    def ranks(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Values as a model has them; NaN for a grade that it does not know."""
        if not self.grades:
            return values
        return np.where(np.isin(values, self.grades), np.searchsorted(self.grades, values), np.nan)

    @property
    def request(self) -> str:
        """As `--targets` names it."""
        return f"{self.name}:{self.kind}"


class Event(Record):
    """A threshold on a target, whose risk is read off that target's distribution."""

    name: str
    target: str
    comparison: str
    value: float

    @property
    def above(self) -> bool:
        return self.comparison.startswith(">")

    def limit(self, target: Target) -> float:
        """The event is a label, or a rank, that is `above` this; or else at most this."""
        limit = self.value - 1e-9 * (self.comparison in ("<", ">="))
        return sum(grade <= limit for grade in target.grades) - 1.0 if target.grades else limit

    def __str__(self) -> str:
        comparison = {"<=": "≤", ">=": "≥"}.get(self.comparison, self.comparison)
        return f"{self.target} {comparison} {self.value:zg}".replace(" -", " −")


class Layout(Record):
    """The outcomes of one exam: each target once a view, or once if it is the patient's.

    `cutoff` is the SE at or below which myopia is high, or None if the sheet supplied that label.
    """

    targets: tuple[Target, ...]
    views: tuple[str, ...]
    view_column: Literal["eye", "view"] | None
    cutoff: float | None = DEFAULT_CUTOFF
    events: tuple[Event, ...] = ()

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
    def myopia(self) -> Event:
        return Event(name=HIGH_MYOPIA, target=SE, comparison="<=", value=self.cutoff or 0)

    @property
    def derived(self) -> tuple[Event, ...]:
        """The user's events, after high myopia where SE is a target."""
        return (self.myopia,) * (SE in self.names) + self.events

    @property
    def reported(self) -> tuple[Target, ...]:
        """The targets, and each derived event as a binary one."""
        return self.targets + tuple(
            Target(name=event.name, binary=True, per_view=self.target(event.target).per_view)
            for event in self.derived
        )

    def target(self, name: str) -> Target:
        return self.targets[self.names.index(name)]

    def columns_of(self, name: str) -> list[int]:
        """A target's outcome under each view."""
        return self.columns[:, self.names.index(name)].tolist()

    @property
    def myopia_cutoff(self) -> float | None:
        """The cut-off, if any reported target is made from it."""
        return self.cutoff if {SE, HIGH_MYOPIA} & set(self.names) else None

    def label(self, name: str) -> str:
        events = {event.name: f"{event.name} ({event})" for event in self.events}
        return events.get(name) or label_of(name, self.cutoff)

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
