"""First estimates of margins and correlation, from which the likelihood is maximised."""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from binocula.copula.kernel import Kernel
from binocula.copula.margin import Additive, Continuous, Discrete, Margin
from binocula.copula.margins import Binary, Normal, Ordinal
from binocula.copula.normal import CERTAIN, log_between, log_pdf
from binocula.copula.parameters import EIGENVALUE_FLOOR
from binocula.copula.sample import Sample
from binocula.copula.student import StudentT

MAX_GRADES = 100
ABSENT_GRADE = 0.5  # the rows that a grade counts for when the sample has none


@dataclass(frozen=True)
class Start:
    """A margin, with parameters where it is to be fitted, and the bias of its outputs.

    Arguments:
        unit: a natural step for the bias; 0 where the margin's own parameters absorb it.
        absent: the grades that the sample lacks.
    """

    margin: Margin
    bias: float = 0.0
    unit: float = 1.0
    absent: Sequence[int] = ()


def start(kind: str | Margin, rows: Sample, j: int) -> Start:
    """From one outcome's labelled rows."""
    if isinstance(kind, Margin):
        held = deepcopy(kind).cpu().requires_grad_(False)
        additive = isinstance(held, Additive) and len(rows.labels)
        return Start(held, *_bias_and_spread(rows)) if additive else Start(held)
    if kind == "binary":
        return Start(Binary())
    if graded := re.fullmatch(r"ordinal(?::(\d+))?", str(kind)):
        return _ordinal(rows, int(graded[1]) if graded[1] else None, j)
    if kind not in ("normal", "t", "kernel"):
        raise ValueError(
            f"Unknown margin {kind!r}: use 'normal', 't', 'kernel', 'binary', 'ordinal' or a "
            "margin such as Normal(0.8)."
        )
    if not (rows.labels - rows.outputs)[rows.censored == 0].any():
        raise ValueError(f"Outcome {j} has no exact label that differs from its output.")
    bias, unit = _bias_and_spread(rows)
    errors = (rows.labels - rows.outputs - bias) / rows.scales
    if kind == "kernel":
        if rows.censored.any():
            raise ValueError(
                f"Outcome {j} has censored labels, which a kernel estimate would take for exact "
                "ones. Use 't', or pass a ready Kernel(residuals)."
            )
        return Start(Kernel(errors), bias, unit)
    spread = _root_mean_square(errors, rows.weights) or unit / 100
    if kind == "normal":
        return Start(Normal(spread).learn(), bias, unit)
    middle = float((rows.labels - rows.outputs).median())
    typical = float(((rows.labels - rows.outputs - middle) / rows.scales).abs().median())
    scale = 1.4 * typical or spread
    return Start(StudentT(6.0, scale).learn(), middle, scale * float(rows.scales.median()))


def rough_correlation(starts: Sequence[Start], sample: Sample) -> Tensor:
    """From the expected latent scores; the answer itself for complete normal labels."""
    columns = []
    for j, first in enumerate(starts):
        margin, label = first.margin, sample.labels[:, j]
        row = sample.outputs[:, j] + first.bias, sample.scales[:, j]
        if isinstance(margin, Continuous):
            score = margin.score(label, *row)[0]
        elif isinstance(margin, Discrete):
            low, high = (margin.limit(v, *row).clamp(-CERTAIN, CERTAIN) for v in (label - 1, label))
            log_mass = log_between(high, high - low)
            score = (log_pdf(low) - log_mass).exp() - (log_pdf(high) - log_mass).exp()
        if not score[~label.isnan()].isfinite().all():
            raise ValueError(f"Outcome {j} has a label that its margin cannot give.")
        columns.append(score.where(~label.isnan(), 0))
    scores = torch.stack(columns, dim=1)
    moments = scores.T * sample.weights @ scores
    moments += torch.diag(2 * EIGENVALUE_FLOOR * moments.diagonal() + 1e-12)
    spread = moments.diagonal().sqrt()
    return moments / spread / spread[:, None]


def _ordinal(rows: Sample, grades: int | None, j: int) -> Start:
    if not len(rows.labels):
        raise ValueError(f"Outcome {j} has no labels to place its cutpoints by.")
    grades = max(2, int(rows.labels.max()) + 1) if grades is None else grades
    if not 2 <= grades <= MAX_GRADES:
        raise ValueError(
            f"Outcome {j} would have {grades} grades; the limits are 2 to {MAX_GRADES}."
        )
    counts = rows.weights @ (rows.labels[:, None] == torch.arange(grades)).double()
    absent = (counts == 0).nonzero()[:, 0].tolist()
    counts[absent] = ABSENT_GRADE
    logits = (counts.cumsum(0)[:-1] / counts.sum()).logit()
    shares = rows.weights / rows.weights.sum()
    centre, scale = shares @ rows.outputs, shares @ rows.scales
    # Outputs that vary spread the grades out; a logistic's variance is about 3.3.
    stretch = (scale**2 + shares @ (rows.outputs - centre) ** 2 / 3.3).sqrt()
    return Start(Ordinal(centre + stretch * logits).learn(), unit=0, absent=absent)


def _bias_and_spread(rows: Sample) -> tuple[float, float]:
    residuals, precisions = rows.labels - rows.outputs, rows.weights / rows.scales**2
    bias = float(precisions @ residuals / precisions.sum())
    return bias, _root_mean_square(residuals - bias, precisions) or abs(bias) or 1.0


def _root_mean_square(values: Tensor, weights: Tensor) -> float:
    return float(weights @ values.square() / weights.sum()) ** 0.5
