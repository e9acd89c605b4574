"""The recipes, as settings of the one training path."""

import math
from dataclasses import dataclass, replace

from binocula.networks.network import Architecture
from binocula.outcomes import DEFAULT_CUTOFF, Layout
from binocula.settings import Settings

PAPERS_CUTOFF = -8.0
_RISE = 0.2  # the share of a cycle in which the rate climbs
_RATES = {"mobilenet-small": 5e-3} | dict.fromkeys(
    ("mobilenet", "resnet", "efficientnet", "densenet"), 1e-3
)
_HALVED_ABOVE = 160  # larger images are fine-tuned at half their size


@dataclass(frozen=True)
class Stage:
    """The rate is multiplied by `drop` every `period` epochs; without one it makes one cycle."""

    epochs: int
    rate: float
    period: float | None = None
    drop: float = 0.5

    def factor(self, done: float) -> float:
        """What the rate is multiplied by after `done` epochs."""
        if self.period:
            return float(self.drop ** (int(done) // self.period))
        share = done / self.epochs
        if share < _RISE:
            return share / _RISE
        return (1 + math.cos(math.pi * (share - _RISE) / (1 - _RISE))) / 2

    def scaled(self, factor: float) -> "Stage":
        period = self.period and self.period * factor
        return replace(self, epochs=max(1, round(self.epochs * factor)), period=period)


@dataclass(frozen=True)
class Tuning:
    """Training by gradient.

    With a `warm_up` stage it is the papers' way: from random weights, keeping each stage's best
    epoch on validation patients. Without, pretrained weights start from their probe, with
    augmentation, once for each of `folds` held-out folds.
    """

    architecture: Architecture
    main: Stage
    warm_up: Stage | None = None
    batch: int = 16
    folds: int = 1


@dataclass(frozen=True)
class Recipe:
    """`probe` is a closed-form head on frozen features. `fused` lets an eye use its fellow."""

    size: int
    probe: Architecture | None
    tuning: Tuning | None
    fused: bool = True
    cutoff: float = DEFAULT_CUTOFF


def resolve(settings: Settings, layout: Layout) -> Recipe:
    papers = settings.recipe in ("cecnn", "oucopula")
    recipe = _published(settings, layout) if papers else _pretrained(settings)
    if settings.epochs and (tuning := recipe.tuning):
        factor = settings.epochs / (tuning.warm_up or tuning.main).epochs
        warm_up = tuning.warm_up and tuning.warm_up.scaled(factor)
        recipe = replace(
            recipe, tuning=replace(tuning, main=tuning.main.scaled(factor), warm_up=warm_up)
        )
    return recipe if settings.cutoff is None else replace(recipe, cutoff=settings.cutoff)


def _pretrained(settings: Settings) -> Recipe:
    size, chosen, best = settings.size or 224, settings.backbone, settings.recipe == "best"
    frozen = chosen or ("convnext-atto" if settings.recipe == "quick" else "dinov2-base")
    probe = Architecture(
        backbones=(frozen,), size=size, regions=True, mirror=True, flip_average=best
    )
    if settings.recipe == "quick":
        return Recipe(size, probe, None)
    backbone = chosen or "mobilenet-small"
    tuned_size = size // 2 if size > _HALVED_ABOVE else size
    tuned = probe.model_copy(update={"backbones": (backbone,), "size": tuned_size})
    rate = next((rate for family, rate in _RATES.items() if backbone.startswith(family)), 1e-4)
    epochs, folds = (10, 5) if best else (4, 3)
    return Recipe(size, probe, Tuning(tuned, Stage(epochs, rate), folds=folds))


def _published(settings: Settings, layout: Layout) -> Recipe:
    backbone = settings.backbone or "resnet-small"
    size = settings.size or (9 if backbone == "simulation" else 224)
    architecture = Architecture(
        backbones=(backbone,),
        size=size,
        channels="r" if backbone == "simulation" else "rg" if settings.recipe == "cecnn" else "rgb",
        adapters=settings.recipe == "oucopula" and len(layout.views) > 1,
    )
    if backbone != "simulation":
        tuning = Tuning(architecture, Stage(60, 1e-3, 20), warm_up=Stage(120, 1e-2, 25))
    elif any(target.binary for target in layout.targets):
        tuning = Tuning(architecture, Stage(30, 1e-4, 25, 0.1), Stage(150, 1e-4, 150), batch=64)
    else:
        tuning = Tuning(architecture, Stage(100, 1e-2, 25), Stage(100, 1e-2, 25), batch=64)
    return Recipe(size, None, tuning, fused=bool(settings.covariates), cutoff=PAPERS_CUTOFF)
