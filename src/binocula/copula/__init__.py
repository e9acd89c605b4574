"""A Gaussian-copula likelihood for any mix of continuous, censored, ordinal and binary outcomes."""

from binocula.copula.copula import Copula
from binocula.copula.joint import Joint
from binocula.copula.kernel import Kernel
from binocula.copula.margin import Continuous, Discrete, Margin
from binocula.copula.margins import Binary, Normal, Ordinal
from binocula.copula.student import StudentT
from binocula.limits import MAX_OUTCOMES

__all__ = [
    "MAX_OUTCOMES",
    "Binary",
    "Continuous",
    "Copula",
    "Discrete",
    "Joint",
    "Kernel",
    "Margin",
    "Normal",
    "Ordinal",
    "StudentT",
]
