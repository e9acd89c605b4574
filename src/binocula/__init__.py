"""Refraction, axial length and high myopia from fundus photographs.

The names below load on first use, so that `binocula --help` and `binocula.copula` start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from binocula.errors import BinoculaError
from binocula.ranks import across_ranks

if TYPE_CHECKING:
    from binocula.data.cohort import Cohort
    from binocula.data.simulations import simulate
    from binocula.model.model import Model, load
    from binocula.reading.reader import read_cohort
    from binocula.workflows.check import check
    from binocula.workflows.compare import compare
    from binocula.workflows.cross_validate import cross_validate
    from binocula.workflows.train import train
    from binocula.workflows.validate import validate

_MODULES = {
    "Cohort": "data.cohort",
    "Model": "model.model",
    "check": "workflows.check",
    "compare": "workflows.compare",
    "cross_validate": "workflows.cross_validate",
    "load": "model.model",
    "read_cohort": "reading.reader",
    "simulate": "data.simulations",
    "train": "workflows.train",
    "validate": "workflows.validate",
}
__all__ = [
    "BinoculaError",
    "Cohort",
    "Model",
    "across_ranks",
    "check",
    "compare",
    "cross_validate",
    "load",
    "read_cohort",
    "simulate",
    "train",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("binocula")
    if name not in _MODULES:
        raise AttributeError(f"module 'binocula' has no attribute {name!r}")
    return getattr(import_module(f"binocula.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
