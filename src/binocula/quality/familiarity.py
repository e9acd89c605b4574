"""What the training images looked like, as statistics, and the verdict on a new image."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from binocula.outcomes import Record
from binocula.quality.appearance import MEASURES, SKETCH, Appearance

_TAIL = 0.005
_OUTLINE_NOISE = 0.03
_GREY = 0.02
_MIN_IMAGES = 20
_SIDE_ACCURACY = 0.9


@dataclass(frozen=True)
class Rule:
    """A measure is borderline `slack` past its usual range, and refused at `refuse` past it.

    Both also grow with the measure's own spread. `side` is -1 for too low and 1 for too high.
    """

    measure: str
    side: int
    slack: float
    refuse: float
    reason: str


_JUDGED = (*MEASURES, "field excess", "field shortfall")
_SHAPE = "its field is shaped unlike the training images'"
_UNLIKE = "its colours are unlike the training images'"
RULES = (
    Rule("contrast", -1, 0.5, 1.0, "it is nearly blank"),
    Rule("grain", 1, 0.3, 0.7, "it is far grainier than the training images, like noise or print"),
    Rule("brightness", 1, 0.05, 0.2, "it is far brighter than the training images"),
    Rule("colour", -1, 0.1, 0.3, _UNLIKE),
    Rule("colour", 1, 0.2, 0.5, _UNLIKE),
    Rule("blue", 1, 0.02, 0.05, _UNLIKE),
    Rule("grain", -1, 0.25, 0.5, "it is blurred"),
    Rule("field excess", 1, 0.3, 0.5, _SHAPE),
    Rule("field shortfall", 1, 0.3, 0.5, _SHAPE),
)


@dataclass(frozen=True)
class Verdict:
    refusal: str = ""
    warning: str = ""


class Familiarity(Record):
    """The usual range and spread of each measure, and the average outline of the lit field.

    `side` scores a sketch above 0 for a right eye; it is empty if training could not tell.
    """

    ranges: dict[str, tuple[float, float, float]]
    outline_mean: list[float]
    outline_scale: list[float]
    side: list[float]

    @classmethod
    def fit(cls, appearance: Appearance, mask: Tensor, eyes: bool) -> Self:
        """From the slots in `mask` (exams, views)."""
        measures, sketches = appearance.measures[mask], appearance.sketches[mask]
        left = mask.nonzero()[:, 1] == 1 if eyes else None
        outlines = sketches[:, 0]
        flat = (outlines if left is None else torch.cat([outlines, outlines.flip(2)])).flatten(1)
        mean, scale = flat.mean(0), flat.std(0) + _OUTLINE_NOISE
        values = torch.cat([measures, _distance(sketches, mean, scale)], dim=1)
        ends = values.quantile(torch.tensor([_TAIL, 1 - _TAIL, 0.25, 0.75]), dim=0)
        ends = torch.stack([ends[0], ends[1], (ends[3] - ends[2]) / 1.35], dim=1)
        return cls(
            ranges=dict(zip(_JUDGED, ends.tolist(), strict=True)),
            outline_mean=mean.tolist(),
            outline_scale=scale.tolist(),
            side=[] if left is None else _side_weights(sketches, left),
        )

    def judge(self, measures: Tensor, sketches: Tensor) -> list[Verdict]:
        distance = _distance(
            sketches, torch.tensor(self.outline_mean), torch.tensor(self.outline_scale)
        )
        verdicts = []
        for row in torch.cat([measures, distance], dim=1).tolist():
            values = dict(zip(_JUDGED, row, strict=True))
            refusals, warnings = [], []
            for rule in RULES:
                low, high, spread = self.ranges[rule.measure]
                value = values[rule.measure]
                excess = value - high if rule.side > 0 else low - value
                if rule.measure == "colour" and value < _GREY < low / 5:
                    refusals.append("it is grey, and the training images were in colour")
                elif excess > rule.refuse + spread:
                    refusals.append(rule.reason)
                elif excess > rule.slack + spread / 2:
                    warnings.append(f"close to being refused because {rule.reason}")
            verdicts.append(Verdict(next(iter(refusals), ""), next(iter(warnings), "")))
        return verdicts

    def sides(self, sketches: Tensor) -> Tensor:
        """Around 1 for a right eye and -1 for a left one; 0 where the model cannot tell."""
        return _asymmetry(sketches) @ torch.tensor(self.side or [0.0] * (SKETCH**2 // 2))


def _distance(sketches: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """(n, 2): how much is lit that is usually dark, and how much is dark that is usually lit."""
    departure = (sketches[:, 0].flatten(1) - mean) / scale
    return (torch.stack([departure, -departure], dim=1).relu().square().mean(2) + 0.05).log() / 2


def _asymmetry(sketches: Tensor) -> Tensor:
    """Detail on the right less that on the left: the disc and its vessels are on the nasal side."""
    difference = (sketches[:, 1] - sketches[:, 1].flip(2))[..., SKETCH // 2 :].flatten(1)
    return functional.normalize(difference, dim=1)


def _side_weights(sketches: Tensor, left: Tensor) -> list[float]:
    """Ridge regression on the side, kept only if it is right for images that it leaves out."""
    inputs, signs = _asymmetry(sketches), 1 - 2 * left.float()
    inverse = torch.linalg.inv(inputs.T @ inputs + torch.eye(inputs.shape[1]))
    weights, leverage = inverse @ inputs.T @ signs, (inputs @ inverse * inputs).sum(1)
    held_out = (inputs @ weights - leverage * signs) / (1 - leverage)
    reliable = len(signs) >= _MIN_IMAGES and (held_out * signs > 0).float().mean() >= _SIDE_ACCURACY
    return list(weights.tolist()) if reliable else []
