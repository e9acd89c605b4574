"""A Gaussian-copula likelihood for any mix of continuous and binary outcomes."""

from binocula.copula.copula import MAX_OUTCOMES, Copula
from binocula.copula.joint import Joint
from binocula.copula.margins import Binary, Kernel, Normal

__all__ = ["MAX_OUTCOMES", "Binary", "Copula", "Joint", "Kernel", "Normal"]
