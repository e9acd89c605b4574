"""The methods that a study can compare."""

from collections.abc import Sequence
from dataclasses import dataclass

from binocula.errors import BinoculaError
from binocula.networks.network import Architecture
from binocula.outcomes import Layout
from binocula.progress import say
from binocula.settings import Settings

_FEATURED = ("adapters-copula", "copula", "copula-kernel")


@dataclass(frozen=True)
class Method:
    """`loss` is None where no image is used. `adapters` overrides the recipe's choice."""

    name: str
    summary: str
    loss: str | None = None
    adapters: bool | None = None
    separate: bool = False

    def adapted(self, architecture: Architecture) -> Architecture:
        chosen = {} if self.adapters is None else {"adapters": self.adapters}
        return architecture.model_copy(update=chosen)


METHODS = {
    method.name: method
    for method in (
        Method("mean", "the learning patients' mean, with no image"),
        Method("covariates", "regression on the covariates, with no image"),
        Method("empirical", "squared error and cross-entropy", "empirical"),
        Method(
            "uncertainty",
            "losses weighted by learnt variances (Kendall et al. 2018)",
            "uncertainty",
        ),
        Method("copula", "the Gaussian-copula likelihood", "copula"),
        Method(
            "copula-kernel", "the copula likelihood with kernel-estimated errors", "copula-kernel"
        ),
        Method(
            "copula-published",
            "the copula likelihood with CeCNN's formula for ρ",
            "copula-published",
        ),
        Method(
            "independent-eyes",
            "eyes as independent samples, each predicted without its fellow",
            "empirical",
            False,
            separate=True,
        ),
        Method(
            "adapters", "per-eye adapters under squared error and cross-entropy", "empirical", True
        ),
        Method("adapters-copula", "per-eye adapters under the copula likelihood", "copula", True),
    )
}


def choose_methods(
    names: Sequence[str], settings: Settings, layout: Layout, uses_loss: bool
) -> list[Method]:
    """The named methods; by default the baselines and the copula."""
    covariates = ["covariates"] if settings.covariates else []
    methods = []
    for name in names or ["mean", *covariates, "empirical", default_method(settings).name]:
        if name not in METHODS:
            raise BinoculaError(f"Unknown method {name!r}. Choose from: {', '.join(METHODS)}.")
        method = METHODS[name]
        if name == "covariates" and not covariates:
            raise BinoculaError("The method covariates needs --covariates.")
        if method.adapters is not None and len(layout.views) < 2:
            raise BinoculaError(f"The method {name} needs two eyes or views.")
        if method.adapters and not uses_loss:
            raise BinoculaError(
                f"The method {name} trains the backbone, which --recipe quick does not."
            )
        methods.append(method)
    return methods


def featured(methods: Sequence[Method]) -> Method:
    """The one that a report opens with."""
    return next((METHODS[name] for name in _FEATURED if METHODS[name] in methods), methods[-1])


def distinct_methods(methods: Sequence[Method], uses_loss: bool, named: bool) -> list[Method]:
    """Without gradient steps the loss plays no part, so methods that differ in it alone are one."""
    alike = [] if uses_loss else [m for m in methods if m.loss and not m.separate]
    if len(alike) < 2:
        return list(methods)
    kept = featured(alike)
    if named:
        names = ", ".join(method.name for method in alike)
        say(f"Note: this recipe trains no network, so {names} are one method: {kept.name}.")
    return [method for method in methods if method == kept or method not in alike]


def default_method(settings: Settings) -> Method:
    return METHODS["copula-kernel" if settings.margin == "kernel" else "copula"]
