"""The normal, binary and ordinal margins."""

import math

from torch import Tensor

from binocula.copula.margin import Additive, Discrete
from binocula.copula.parameters import INCREASING, POSITIVE, constant
from binocula.copula.tensors import Table


def positive(value: float | Tensor, name: str) -> Tensor:
    number = constant(value, name)
    if number.numel() != 1 or not 0 < float(number) < math.inf:
        raise ValueError(f"The {name} must be one positive, finite number, not {value}.")
    return number.reshape(())


class Normal(Additive):
    """An outcome that is normal around the output, with standard deviation `scale`."""

    scale: Tensor

    def __init__(self, scale: float | Tensor = 1.0) -> None:
        super().__init__()
        self.hold("scale", positive(scale, "scale"), POSITIVE)

    def error_score(self, error: Tensor) -> tuple[Tensor, Tensor]:
        scale = self.scale.to(error)
        return error / scale, -scale.log().expand_as(error)

    def error(self, score: Tensor) -> Tensor:
        return score * self.scale.to(score)

    def moments(
        self, centre: Tensor, spread: Tensor, output: Tensor, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.value(centre, output, scale), (scale * self.error(spread)) ** 2

    def extra_repr(self) -> str:
        return f"scale={self.scale.item():.4g}"


class Binary(Discrete):
    """An outcome that is 1 with probability sigmoid(output), whatever the row's scale."""

    def cumulative_logits(self, output: Tensor, scale: Tensor) -> Tensor:
        return -output[..., None]


class Ordinal(Discrete):
    """Grades 0, 1, 2, ... with P(grade <= k) = sigmoid((cutpoints[k] - output) / scale)."""

    cutpoints: Tensor

    def __init__(self, cutpoints: Table) -> None:
        super().__init__()
        cuts = constant(cutpoints, "cutpoints tensor")
        if cuts.ndim != 1 or not len(cuts) or not cuts.isfinite().all() or (cuts.diff() <= 0).any():
            raise ValueError(
                "The cutpoints must be a list of finite, increasing numbers, one fewer than the "
                f"grades; not {cuts.tolist()}."
            )
        self.hold("cutpoints", cuts, INCREASING)

    def cumulative_logits(self, output: Tensor, scale: Tensor) -> Tensor:
        return (self.cutpoints.to(output) - output[..., None]) / scale[..., None]

    def extra_repr(self) -> str:
        return f"cutpoints=[{', '.join(f'{cut:.4g}' for cut in self.cutpoints.tolist())}]"
