"""Labels, and the points and intervals of the latent normal that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from binocula.copula.latent import Intervals, Observation, Points
from binocula.copula.margin import Continuous, Discrete, Margin
from binocula.copula.normal import probit
from binocula.copula.tensors import indices


@dataclass(frozen=True)
class Labels:
    """Values, NaN where missing; `censored` is -1 for "at most", 1 for "at least", else 0."""

    values: Tensor
    censored: Tensor | None = None

    @property
    def sides(self) -> Tensor:
        if self.censored is None:
            return torch.zeros_like(self.values)
        return self.censored.where(~self.values.isnan(), 0)

    @property
    def exact(self) -> Tensor:
        return ~self.values.isnan() & (self.sides == 0)

    def replaced(self, other: "Labels", where: Tensor) -> "Labels":
        values = other.values.where(where, self.values)
        if self.censored is None and other.censored is None:
            return Labels(values)
        return Labels(values, other.sides.where(where, self.sides))

    def narrowed(self, other: "Labels") -> tuple["Labels", Tensor]:
        """These labels and what `other` adds to them; and the rows that break a censored one."""
        inside = self.sides * (other.values - self.values) >= 0
        both = self.replaced(other, self.values.isnan() | (inside & (self.sides != 0)))
        return both, ((self.sides != 0) & other.exact & ~inside).any(-1)

    def check(self, margins: Sequence[Margin]) -> None:
        if self.values.isinf().any():
            raise ValueError("Labels must be finite, or NaN where they are missing.")
        sides = self.sides
        if not ((sides == 0) | (sides.abs() == 1)).all():
            raise ValueError("`censored` must hold -1 (at most), 1 (at least) or 0 (exact).")
        for j, margin in enumerate(margins):
            if not isinstance(margin, Discrete):
                continue
            if sides[..., j].any():
                raise ValueError(f"Outcome {j} is not continuous, so it cannot be censored.")
            one, grades = self.values.new_ones(1), self.values[..., j].nan_to_num()
            last = margin.cumulative_logits(one, one).shape[-1]
            if (grades != grades.round().clamp(0, last)).any():
                allowed = "0, 1" if last == 1 else f"whole numbers from 0 to {last},"
                raise ValueError(f"Labels of outcome {j} must be {allowed} or NaN.")


def observe(
    margins: Sequence[Margin], correlation: Tensor, outputs: Tensor, scales: Tensor, labels: Labels
) -> tuple[Observation, Tensor]:
    """What labels say about the latent vector, and each row's log-slope of scores in labels."""
    values, outputs, scales = torch.broadcast_tensors(labels.values, outputs, scales)
    shape, rows = values.shape, (-1, len(margins))
    values = values.reshape(rows)
    seen = ~values.isnan()
    by_outcome = outputs.reshape(rows).where(seen, 0).unbind(1), scales.reshape(rows).unbind(1)
    columns = list(enumerate(zip(margins, *by_outcome, strict=True)))
    continuous = {j: (m, g, s) for j, (m, g, s) in columns if isinstance(m, Continuous)}
    discrete = {j: (m, g, s) for j, (m, g, s) in columns if isinstance(m, Discrete)}

    points, log_slopes = _points(continuous, values)
    intervals = _grades(discrete, values) if discrete else None
    if labels.censored is not None:
        sides = labels.censored.expand(shape).reshape(rows)
        points, intervals = _censor(points, intervals, _take(sides, points.columns))
    log_slope = log_slopes.where(points.seen, 0).sum(1).view(shape[:-1])
    return Observation(correlation, points, intervals), log_slope


def _points(
    outcomes: dict[int, tuple[Continuous, Tensor, Tensor]], labels: Tensor
) -> tuple[Points, Tensor]:
    columns = tuple(outcomes)
    values = _take(labels, columns)
    seen = ~values.isnan()
    if not columns:
        return Points(columns, seen, values), values
    with torch.no_grad():
        stand_ins = torch.stack([m.stand_in(g, s) for m, g, s in outcomes.values()], 1)
    pairs = zip(outcomes.values(), values.where(seen, stand_ins).unbind(1), strict=True)
    scores, log_slopes = zip(*(m.score(value, g, s) for (m, g, s), value in pairs), strict=True)
    log_slopes = tuple(slope.expand(len(values)) for slope in log_slopes)
    return Points(columns, seen, torch.stack(scores, 1)), torch.stack(log_slopes, 1)


def _grades(outcomes: dict[int, tuple[Discrete, Tensor, Tensor]], labels: Tensor) -> Intervals:
    """Each grade lies between two thresholds; the lowest and the highest have only one."""
    values = _take(labels, tuple(outcomes)).detach()
    logits = [margin.cumulative_logits(g, s) for margin, g, s in outcomes.values()]
    counts = tuple(part.shape[1] for part in logits)
    thresholds, grades = probit(torch.cat(logits, 1)), values.nan_to_num().long()
    last = indices(counts, labels.device)
    signs = torch.where(grades == last, -1.0, 1.0).to(values.dtype)
    if max(counts) == 1:
        return Intervals(tuple(outcomes), ~values.isnan(), signs, signs * thresholds, None)
    first = indices(tuple(accumulate(counts[:-1], initial=0)), labels.device)
    above = thresholds.gather(1, first + torch.minimum(grades, last - 1))
    below = thresholds.gather(1, first + (grades - 1).clamp(min=0))
    width = (above - below).where((grades > 0) & (grades < last), torch.inf)
    return Intervals(tuple(outcomes), ~values.isnan(), signs, signs * above, width)


def _censor(points: Points, grades: Intervals | None, sides: Tensor) -> tuple[Points, Intervals]:
    """Moves the censored labels from the points to the intervals."""
    seen, signs = points.seen & (sides != 0), torch.where(sides > 0, -1.0, 1.0).to(sides.dtype)
    exact, upper = Points(points.columns, points.seen & ~seen, points.scores), signs * points.scores
    if grades is None:
        return exact, Intervals(points.columns, seen, signs, upper, None)
    open_ended = torch.full_like(upper, torch.inf)
    return exact, Intervals(
        points.columns + grades.columns,
        torch.cat([seen, grades.seen], 1),
        torch.cat([signs, grades.signs], 1),
        torch.cat([upper, grades.upper], 1),
        None if grades.width is None else torch.cat([open_ended, grades.width], 1),
    )


def _take(table: Tensor, columns: tuple[int, ...]) -> Tensor:
    return table if len(columns) == table.shape[1] else table[:, indices(columns, table.device)]
