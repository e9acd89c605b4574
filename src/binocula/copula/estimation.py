"""Maximum-likelihood estimates of a copula's margins and correlation."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from binocula.copula.joint import Joint
from binocula.copula.labels import Labels
from binocula.copula.margin import Margin
from binocula.copula.margins import Normal, Ordinal
from binocula.copula.parameters import CORRELATION
from binocula.copula.sample import Sample
from binocula.copula.starts import ABSENT_GRADE, rough_correlation, start
from binocula.copula.student import StudentT
from binocula.threads import one_blas_thread

_FIT_POINTS = 32  # the errors of single rows average out over a sample
_ANCHOR = 0.01  # the precision of a prior that keeps biases and margins finite
_BOUND = 6.0  # how far a free number may move


class Estimation:
    """The likelihood of a sample as a function of one vector of free numbers.

    Each outcome's outputs get a bias of their own. Without it, outputs that are all too low would
    pass for errors that go together.
    """

    def __init__(self, sample: Sample, kinds: Sequence[str | Margin], shrinkage: float) -> None:
        self.kinds, self.shrinkage, self.rows = kinds, shrinkage, len(sample.labels)
        starts = [start(kind, sample.column(j), j) for j, kind in enumerate(kinds)]
        self.margins = [first.margin for first in starts]
        with torch.no_grad():
            Labels(sample.labels, sample.censored).check(self.margins)
            self._correlation = nn.Parameter(CORRELATION.free(rough_correlation(starts, sample)))
        for j, first in enumerate(starts):
            for grade in first.absent:
                sample = sample.with_label(j, grade, ABSENT_GRADE)
        self.sample = sample
        self._censored = sample.censored if sample.censored.any() else None
        self._first_bias = sample.outputs.new_tensor([first.bias for first in starts])
        self.units = sample.outputs.new_tensor([first.unit for first in starts])
        self._bias = nn.Parameter(torch.zeros_like(self.units))
        own = [p for margin in self.margins for p in margin.parameters() if p.requires_grad]
        self._free = [self._correlation, self._bias, *own]
        self._first = self.vector

    @property
    def vector(self) -> Tensor:
        return parameters_to_vector(self._free).detach()

    @property
    def correlation(self) -> Tensor:
        return CORRELATION.valid(self._correlation)

    @property
    def bias(self) -> Tensor:
        """What would have to be added to each outcome's outputs."""
        return self._first_bias + self.units * self._bias

    def evaluate(self, vector: Tensor) -> tuple[float, Tensor, Tensor]:
        """Moves to `vector`: the loss, its gradient and the log-likelihood of each row."""
        vector_to_parameters(vector.clone(), self._free)
        sample, correlation, pairs = self.sample, self.correlation, len(self._correlation)
        joint = Joint(self.margins, correlation, sample.outputs + self.bias, sample.scales, False)
        rows = joint.log_prob(sample.labels, _FIT_POINTS, self._censored)
        moved = (parameters_to_vector(self._free) - self._first)[pairs:]
        dependence = correlation.logdet() + correlation.inverse().trace()
        prior = (self.shrinkage * dependence + _ANCHOR * moved.square().sum()) / 2
        loss = prior - sample.weights @ rows
        gradients = torch.autograd.grad(loss, self._free)
        return loss.item(), torch.cat([part.flatten() for part in gradients]), rows.detach()

    def maximise(self) -> None:
        from scipy.optimize import minimize

        total = float(self.sample.weights.sum())

        def objective(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            loss, gradient, _ = self.evaluate(torch.tensor(values))
            return loss / total, gradient.numpy() / total

        first = self._first.numpy()
        centres = np.where(np.arange(len(first)) < len(self._correlation), 0, first)
        tolerances = {"gtol": 0.02 / total**0.5, "ftol": 1e-4 / total}
        with one_blas_thread():
            best = minimize(
                objective,
                first,
                jac=True,
                method="L-BFGS-B",
                bounds=[(centre - _BOUND, centre + _BOUND) for centre in centres],
                # A sampled likelihood is slightly rough, so long line searches are in vain.
                options={"maxiter": 200, "maxcor": 30, "maxls": 6} | tolerances,
            )
        vector_to_parameters(torch.tensor(best.x), self._free)

    @torch.no_grad()
    def fitted_margins(self) -> list[Margin]:
        """For the outputs as they were given: a scale also covers the bias."""
        found: list[Margin] = []
        for j, (kind, margin) in enumerate(zip(self.kinds, self.margins, strict=True)):
            if isinstance(kind, Margin):
                found.append(margin)
            elif isinstance(margin, Normal):
                found.append(Normal(self._with_bias(margin.scale, j)))
            elif isinstance(margin, StudentT):
                found.append(StudentT(margin.df, self._with_bias(margin.scale, j)))
            else:
                found.append(Ordinal(margin.cutpoints) if isinstance(margin, Ordinal) else margin)
        return found

    def _with_bias(self, scale: Tensor, j: int) -> Tensor:
        rows = self.sample.column(j)
        squared_bias = rows.weights @ (self.bias[j] / rows.scales) ** 2 / rows.weights.sum()
        return (scale**2 + squared_bias).sqrt()
