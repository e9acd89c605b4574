"""The module that turns a network's outputs into a joint distribution."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from binocula.copula.estimation import Estimation
from binocula.copula.joint import Joint
from binocula.copula.margin import Continuous, Discrete, Margin
from binocula.copula.parameters import CORRELATION, Constrained, constant
from binocula.copula.sample import Sample
from binocula.copula.summary import Summary, with_errors, without_errors
from binocula.copula.tensors import Table, as_tensor
from binocula.limits import MAX_OUTCOMES


class Copula(Constrained):
    """A Gaussian copula over continuous, ordinal and binary outcomes.

    Outcome j has a latent standard normal z_j, and z ~ N(0, correlation).

    Arguments:
        margins: a `Margin` for each outcome, such as `Normal(0.8)` or `Binary()`.
        correlation: positive definite, with a unit diagonal. Independence by default.
        learn: makes the correlation, and the scales, degrees of freedom and cutpoints of copies
            of the margins, parameters that stay valid under any optimiser.
    """

    correlation: Tensor

    def __init__(
        self, margins: Sequence[Margin], correlation: Table | None = None, learn: bool = False
    ) -> None:
        super().__init__()
        size = _size(margins)
        if not all(isinstance(margin, Continuous | Discrete) for margin in margins):
            raise ValueError("Each margin must be a Margin, such as Normal(0.8) or Binary().")
        matrix = constant(torch.eye(size) if correlation is None else correlation, "correlation")
        if matrix.shape != (size, size):
            raise ValueError(f"The correlation must be {size} by {size}: one row a margin.")
        tidy = ((matrix + matrix.T) / 2).fill_diagonal_(1)
        if not torch.allclose(matrix, tidy, atol=1e-5):
            raise ValueError("The correlation must be symmetric, with ones on its diagonal.")
        if torch.linalg.cholesky_ex(tidy).info:
            raise ValueError("The correlation must be positive definite.")
        self.margins = nn.ModuleList(margins)
        self.hold("correlation", tidy, CORRELATION)
        self._names = [str(j) for j in range(size)]
        self._estimation: Estimation | None = None
        if learn:
            self.learn()

    def learn(self) -> Self:
        """As `learn=True`, for a copula that was fitted."""
        self.margins = nn.ModuleList(
            deepcopy(m).learn() if m.constraints else m for m in self._margins
        )
        self._estimation = None
        return super().learn()

    def forward(
        self, outputs: Table, scales: Table | None = None, validate_args: bool | None = None
    ) -> Joint:
        """The joint distribution of the outcomes.

        Arguments:
            outputs: (..., p); means of continuous outcomes and logits of discrete ones.
            scales: positive factors on the errors, where some rows are harder.
            validate_args: False skips the checks of labels and scales, which wait for the device.
        """
        return Joint(self._margins, self.correlation, outputs, scales, validate_args)

    @classmethod
    def fit(
        cls,
        outputs: Table,
        labels: Table,
        margins: Sequence[str | Margin],
        shrinkage: float = 0.05,
        weights: Table | None = None,
        scales: Table | None = None,
        censored: Table | None = None,
    ) -> Self:
        """Estimates the margins and the correlation by maximum likelihood, the outputs held fixed.

        Arguments:
            outputs: (n, p) means and logits, best of patients that the network did not train on.
            labels: (n, p), NaN where missing.
            margins: for each outcome "normal", "t", "kernel", "binary", "ordinal" ("ordinal:5" for
                five grades, whatever the sample has), or a `Margin` to be held as it is.
            shrinkage: the weight, in rows, of a prior of independence. It keeps the correlation
                positive definite where the labels alone would not.
            weights: (n,) how much each row counts in the likelihood; 1 by default.
            scales: as in a call of the copula.
            censored: as in `Joint.log_prob`.
        """
        if not 0 <= shrinkage < math.inf:
            raise ValueError(f"The shrinkage must be 0 or more, not {shrinkage}.")
        with torch.inference_mode(False), torch.enable_grad():
            sample = Sample.checked(outputs, labels, scales, censored, weights)
            if sample.labels.shape[1] != _size(margins):
                raise ValueError(
                    f"The labels' last dimension holds {sample.labels.shape[1]} outcomes, but "
                    f"there are {len(margins)} margins."
                )
            estimation = Estimation(sample, margins, shrinkage)
            estimation.maximise()
            copula = cls(deepcopy(estimation.fitted_margins()), estimation.correlation.detach())
            copula._estimation = estimation
            names = [str(name) for name in getattr(labels, "columns", ())]
            if len(set(names)) == len(margins):
                copula._names = names
            return copula.to(as_tensor(outputs).device)

    def summary(self, clusters: Iterable[object] | None = None) -> Summary:
        """Each estimate with its standard error and 95% interval, which only `fit` can give.

        Arguments:
            clusters: for each fitted row, its patient or site, where rows are not independent.
        """
        if self._estimation is None:
            if clusters is not None:
                raise ValueError("Standard errors need the copula that Copula.fit returned.")
            return without_errors(self._margins, self.correlation, self._names)
        with torch.inference_mode(False), torch.enable_grad():
            return with_errors(self._estimation, self._names, clusters)

    @property
    def _margins(self) -> list[Margin]:
        return cast(list[Margin], list(self.margins))

    def __getstate__(self) -> dict[str, Any]:
        """The fitted rows are patients' data, so they stay out of copies and files."""
        return self.__dict__ | {"_estimation": None}

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        self._estimation = None  # it describes the values that are being replaced
        super()._load_from_state_dict(*arguments, **options)


def _size(margins: Sequence[object]) -> int:
    if not 1 <= len(margins) <= MAX_OUTCOMES:
        raise ValueError(f"A copula takes 1 to {MAX_OUTCOMES} outcomes, not {len(margins)}.")
    return len(margins)
