"""The learning rate through one stage of training."""

import math
from dataclasses import dataclass, replace

_RISE = 0.2  # the share of a cycle in which the rate climbs


@dataclass(frozen=True)
class Stage:
    """The rate is multiplied by `drop` every `period` epochs; without one it makes one cycle."""

    epochs: int
    rate: float
    period: float | None = None
    drop: float = 0.5

    def factor(self, done: float) -> float:
        """What the rate is multiplied by after `done` epochs."""
        if self.period:
            return float(self.drop ** (int(done) // self.period))
        share = done / self.epochs
        if share < _RISE:
            return share / _RISE
        return (1 + math.cos(math.pi * (share - _RISE) / (1 - _RISE))) / 2

    def scaled(self, factor: float) -> "Stage":
        period = self.period and self.period * factor
        return replace(self, epochs=max(1, round(self.epochs * factor)), period=period)

    def __str__(self) -> str:
        text = f"{self.epochs} epochs at a learning rate of {self.rate:g}"
        if self.period is None:
            return f"{text} (one cycle)"
        drops = f" (times {self.drop:g} every {self.period:.3g} epochs)"
        return text + drops * (self.period < self.epochs)
