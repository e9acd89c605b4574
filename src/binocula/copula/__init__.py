"""A Gaussian-copula likelihood for any mix of continuous and binary outcomes."""

from binocula.copula.copula import Copula
from binocula.copula.joint import Joint
from binocula.copula.margins import Binary, Kernel, Normal
from binocula.limits import MAX_OUTCOMES

__all__ = ["MAX_OUTCOMES", "Binary", "Copula", "Joint", "Kernel", "Normal"]
