"""How a target's labels lie around its calibrated prediction: the predictive margins.

Each shape is what a model stores, and gives a margin in operations that ONNX has too.
"""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from binocula.copula import Continuous, Discrete, Margin
from binocula.outcomes import Record


class Plain(Record):
    """Normal errors. A target that is never negative is not predicted below `lowest`."""

    kind: Literal["normal"] = "normal"
    lowest: float | None = None

    @property
    def per_unit(self) -> float:
        """What a step in the prediction is in the units of `error`."""
        return 1.0

    def error(self, value: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
        """The error, in the units that scales have, and the log of its slope in the value."""
        return value - output, torch.zeros_like(value - output)

    def value(self, error: Tensor, output: Tensor) -> Tensor:
        return output + error if self.lowest is None else (output + error).clamp(min=self.lowest)

    def mean(self, output: Tensor, scale: Tensor) -> Tensor:
        return self.value(torch.zeros_like(output), output)

    def score(self, error: Tensor) -> tuple[Tensor, Tensor]:
        """The normal score of an error over its scale, and the log of its slope."""
        return error, torch.zeros_like(error)

    def error_at(self, score: Tensor) -> Tensor:
        return score

    def margin(self) -> Margin:
        return _Shaped(self)


class Skewed(Plain):
    """Johnson's SU with mean zero: error = centre + width sinh((z - skew) / lightness)."""

    kind: Literal["skewed"] = "skewed"  # type: ignore[assignment]
    skew: float
    lightness: float
    width: float

    @property
    def _centre(self) -> float:
        growth = math.exp(0.5 / self.lightness**2)
        return self.width * growth * math.sinh(self.skew / self.lightness)

    def score(self, error: Tensor) -> tuple[Tensor, Tensor]:
        u = (error - self._centre) / self.width
        log_slope = math.log(self.lightness / self.width) - (1 + u * u).log() / 2
        return self.skew + self.lightness * u.asinh(), log_slope

    def error_at(self, score: Tensor) -> Tensor:
        return self._centre + self.width * ((score - self.skew) / self.lightness).sinh()


class Positive(Plain):
    """log(label) is normal around a line in the prediction; with a `floor`, in its log."""

    kind: Literal["positive"] = "positive"  # type: ignore[assignment]
    intercept: float
    slope: float
    floor: float | None
    typical: float

    @property
    def per_unit(self) -> float:
        return self.slope if self.floor is None else self.slope / self.typical

    def centre(self, output: Tensor) -> Tensor:
        line = output if self.floor is None else output.clamp(min=self.floor).log()
        return self.intercept + self.slope * line

    def error(self, value: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
        logs = value.clamp(min=1e-6 * self.typical).log()
        return logs - self.centre(output), -logs.expand_as(logs - output)

    def value(self, error: Tensor, output: Tensor) -> Tensor:
        return (self.centre(output) + error).exp()

    def mean(self, output: Tensor, scale: Tensor) -> Tensor:
        return self.value(scale**2 / 2, output)


class Graded(Record):
    """P(grade <= k) = sigmoid(cuts[k] - slope * prediction), for grades counted from 0."""

    kind: Literal["graded"] = "graded"
    slope: float
    cuts: list[float]

    @property
    def per_unit(self) -> float:
        return 1.0

    def margin(self) -> Margin:
        return _Graded(self)


Shape = Annotated[Plain | Skewed | Positive | Graded, Field(discriminator="kind")]


class _Shaped(Continuous):
    def __init__(self, shape: Plain) -> None:
        super().__init__()
        self.shape = shape

    def score(self, value: Tensor, output: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        error, log_slope = self.shape.error(value, output)
        score, log_gain = self.shape.score(error / scale)
        return score, log_slope + log_gain - scale.log()

    def value(self, score: Tensor, output: Tensor, scale: Tensor) -> Tensor:
        return self.shape.value(scale * self.shape.error_at(score), output)

    def mean(self, output: Tensor, scale: Tensor) -> Tensor:
        return self.shape.mean(output, scale)


class _Graded(Discrete):
    cuts: Tensor

    def __init__(self, shape: Graded) -> None:
        super().__init__()
        self.slope = shape.slope
        self.register_buffer("cuts", torch.tensor(shape.cuts, dtype=torch.float64))

    def cumulative_logits(self, output: Tensor, scale: Tensor) -> Tensor:
        return self.cuts.to(output) - self.slope * output[..., None]
