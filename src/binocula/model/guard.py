"""What the training images looked like, as statistics, and the verdict on a new image."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from binocula.model.quality import MEASURES, SKETCH
from binocula.outcomes import Record

_TAIL = 0.005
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


RULES = (
    Rule("contrast", -1, 0.3, 1.0, "it is nearly blank"),
    Rule("grain", 1, 0.03, 0.2, "it looks like noise or print"),
    Rule("brightness", 1, 0.05, 0.2, "it is far brighter than the training images"),
    Rule("colour", -1, 0.03, 0.08, "it is grey, and the training images were in colour"),
    Rule("colour", 1, 0.2, 0.5, "its colours are unlike the training images'"),
    Rule("blue", 1, 0.02, 0.05, "its colours are unlike the training images'"),
    Rule("sharpness", -1, 0.05, 0.15, "it is blurred"),
    Rule("layout", 1, 0.1, 0.4, "it does not look like the training images"),
)


@dataclass(frozen=True)
class Verdict:
    refusal: str = ""
    warning: str = ""


class Guard(Record):
    """The usual range and spread of each measure, and the average layout of light and dark.

    `side` scores a sketch above 0 for a right eye; it is empty if training could not tell.
    """

    ranges: dict[str, tuple[float, float, float]]
    layout_mean: list[float]
    layout_scale: list[float]
    side: list[float]

    @classmethod
    def fit(cls, measures: Tensor, sketches: Tensor, mask: Tensor, eyes: bool) -> Self:
        """From the measures and sketches of the slots in `mask` (exams, views)."""
        measures, sketches = measures[mask], sketches[mask]
        left = mask.nonzero()[:, 1] == 1 if eyes else None
        flat = (sketches if left is None else torch.cat([sketches, sketches.flip(2)])).flatten(1)
        mean, scale = flat.mean(0), flat.std(0) + 0.2 * flat.std(0).mean() + 1e-6
        values = torch.cat([measures, _distance(sketches, mean, scale)[:, None]], dim=1)
        ends = values.quantile(torch.tensor([_TAIL, 1 - _TAIL, 0.25, 0.75]), dim=0)
        ends = torch.stack([ends[0], ends[1], (ends[3] - ends[2]) / 1.35], dim=1)
        return cls(
            ranges=dict(zip((*MEASURES, "layout"), ends.tolist(), strict=True)),
            layout_mean=mean.tolist(),
            layout_scale=scale.tolist(),
            side=[] if left is None else _side_weights(sketches, left),
        )

    def judge(self, measures: Tensor, sketches: Tensor) -> list[Verdict]:
        distance = _distance(
            sketches, torch.tensor(self.layout_mean), torch.tensor(self.layout_scale)
        )
        verdicts = []
        for row in torch.cat([measures, distance[:, None]], dim=1).tolist():
            values = dict(zip((*MEASURES, "layout"), row, strict=True))
            refusals, warnings = [], []
            for rule in RULES:
                low, high, spread = self.ranges[rule.measure]
                value = values[rule.measure]
                excess = value - high if rule.side > 0 else low - value
                grey = rule.measure == "colour" and value < 0.02 and low > 0.1
                if excess > rule.refuse + spread or grey:
                    refusals.append(rule.reason)
                elif excess > rule.slack + spread / 2:
                    warnings.append(f"unusual {rule.measure}")
            verdicts.append(Verdict(next(iter(refusals), ""), ", ".join(dict.fromkeys(warnings))))
        return verdicts

    def sides(self, sketches: Tensor) -> Tensor:
        """Around 1 for a right eye and -1 for a left one; 0 where the model cannot tell."""
        return _asymmetry(sketches) @ torch.tensor(self.side or [0.0] * (SKETCH**2 // 2))


def _distance(sketches: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    return (((sketches.flatten(1) - mean) / scale).square().mean(1) + 1e-3).log() / 2


def _asymmetry(sketches: Tensor) -> Tensor:
    """Local highlights, such as the disc, on the right less those on the left."""
    maps = sketches[:, None]
    local = maps - functional.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)
    difference = (local - local.flip(3))[..., SKETCH // 2 :].flatten(1)
    return functional.normalize(difference, dim=1)


def _side_weights(sketches: Tensor, left: Tensor) -> list[float]:
    """Ridge regression on the side, kept only if it is right for images that it leaves out."""
    inputs, signs = _asymmetry(sketches), 1 - 2 * left.float()
    inverse = torch.linalg.inv(inputs.T @ inputs + torch.eye(inputs.shape[1]))
    weights, leverage = inverse @ inputs.T @ signs, (inputs @ inverse * inputs).sum(1)
    held_out = (inputs @ weights - leverage * signs) / (1 - leverage)
    reliable = len(signs) >= _MIN_IMAGES and (held_out * signs > 0).float().mean() >= _SIDE_ACCURACY
    return list(weights.tolist()) if reliable else []
