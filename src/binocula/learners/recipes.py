"""The recipes: each is a list of learners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from binocula.data.images.close_views import Crop
from binocula.errors import BinoculaError
from binocula.learners.adapted_transformer import AdaptedTransformer
from binocula.learners.fine_tuning import FineTuning
from binocula.learners.gradient.schedule import Stage
from binocula.learners.inherited import Inherited
from binocula.learners.learner import Learner
from binocula.learners.papers import PapersStages
from binocula.learners.parent import Parent
from binocula.learners.probe import INDIFFERENCE, Probe
from binocula.networks.network import Architecture
from binocula.networks.weight_files import native_size
from binocula.outcomes import DEFAULT_CUTOFF, Layout
from binocula.settings import OWN, Settings

PAPERS_CUTOFF = -8.0
INHERITED = "inherited"
_SIZE = 224
_RATES = {"mobilenet-small": 5e-3} | dict.fromkeys(
    ("mobilenet", "resnet", "efficientnet", "densenet"), 1e-3
)
_COPIES = 300
_RANK = 8
_SMALLEST_CONVNEXT = 32  # pixels
_HALVED_ABOVE = 160  # larger images are fine-tuned at half their size


@dataclass(frozen=True)
class Recipe:
    """Calibration stacks the learners' outputs. `fused` lets an eye use its fellow's.

    The images of up to `copies` exams are also exported again, for learners to be indifferent to.
    """

    name: str
    size: int
    learners: tuple[Learner, ...]
    fused: bool = True
    cutoff: float = DEFAULT_CUTOFF
    copies: int = 0
    inherits_close_views: bool = False

    @property
    def close_views(self) -> bool:
        architectures = [one for learner in self.learners for one in learner.architectures()]
        return self.inherits_close_views or any(one.crops != ("whole",) for one in architectures)

    @property
    def uses_loss(self) -> bool:
        return any(learner.uses_loss for learner in self.learners)

    @property
    def fixed_cutoff(self) -> bool:
        return any(isinstance(one, Inherited) and one.cutoff is not None for one in self.learners)

    def details(self, layout: Layout) -> dict[str, Any]:
        """As a study records it, so that its report can say what ran once recipes have changed."""
        learners = [
            {"kind": type(learner).__name__, "text": learner.describe(layout)}
            | learner.model_dump(mode="json")
            for learner in self.learners
        ]
        return vars(self) | {"learners": learners}


def resolve(
    settings: Settings,
    layout: Layout,
    learners: Sequence[Learner] = (),
    parent: Parent | None = None,
) -> Recipe:
    """The named recipe under the user's settings, their own `learners`, or a `parent`'s."""
    if parent:
        recipe = _inherited(parent)
    elif learners:
        recipe = Recipe("custom", settings.size or _SIZE, tuple(learners), copies=_COPIES)
    elif settings.recipe in ("cecnn", "oucopula"):
        recipe = _published(settings, layout)
    elif settings.recipe == "cevit":
        recipe = _cevit(settings, layout)
    else:
        recipe = _pretrained(settings, layout)
    return recipe if settings.cutoff is None else replace(recipe, cutoff=settings.cutoff)


def _inherited(parent: Parent) -> Recipe:
    earlier = parent.description
    cutoff, recorded = earlier.layout.myopia_cutoff, earlier.pictures.complete
    learner = Inherited(lineage=tuple(parent.lineage), cutoff=cutoff, recorded=recorded)
    recipe = Recipe(
        INHERITED,
        earlier.size,
        (learner,),
        copies=_COPIES,
        inherits_close_views=earlier.close_views,
    )
    return recipe if cutoff is None else replace(recipe, cutoff=cutoff)


def _pretrained(settings: Settings, layout: Layout) -> Recipe:
    name, chosen, best = settings.recipe, settings.backbone, settings.recipe == "best"
    size = settings.size or native_size(chosen, settings.weights) or _SIZE

    def seeing(backbone: str, side: int, *crops: Crop) -> Architecture:
        crops = crops if layout.may_be_eyes else ("whole",)
        return Architecture(
            backbone=backbone, size=side, crops=crops, regions=True, mirror=True, flip_average=best
        )

    if size < _SMALLEST_CONVNEXT and (chosen or "convnext").startswith("convnext"):
        raise BinoculaError(f"--recipe {name} needs --size {_SMALLEST_CONVNEXT} or more.")
    frozen = [seeing(chosen or "convnext-atto", size, "whole", "pole", "disc")]
    if name != "quick" and not chosen:
        frozen.append(seeing("dinov2-base" if best else "dinov2-small", size, "whole"))
    learners: list[Learner] = [Probe(architecture=a, indifference=INDIFFERENCE) for a in frozen]
    if name != "quick":
        backbone = chosen or "mobilenet-small"
        side = size // 2 if size > _HALVED_ABOVE and not frozen[0].own else size
        rate = next((rate for family, rate in _RATES.items() if backbone.startswith(family)), 1e-4)
        epochs, folds = (20, 5) if best else (12, 3)
        tuned: list[Crop] = ["pole", "disc"] if best else ["pole"]
        tuning = FineTuning(
            architecture=seeing(backbone, side, *tuned),
            stage=Stage(settings.epochs or epochs, rate),
            folds=folds,
            indifference=INDIFFERENCE,
        )
        learners.append(tuning)
    return Recipe(name, size, tuple(learners), copies=_COPIES)


def _published(settings: Settings, layout: Layout) -> Recipe:
    name, backbone = settings.recipe, settings.backbone or "resnet-small"
    size = settings.size or (9 if backbone == "simulation" else _SIZE)
    red_green = name == "cecnn" and not backbone.startswith(OWN)
    architecture = Architecture(
        backbone=backbone,
        size=size,
        channels="r" if backbone == "simulation" else "rg" if red_green else "rgb",
        adapters=name == "oucopula" and len(layout.views) > 1,
    )
    if backbone != "simulation":
        warm_up, main, batch = Stage(120, 1e-2, 25), Stage(60, 1e-3, 20), 16
    elif any(target.binary for target in layout.targets):
        warm_up, main, batch = Stage(150, 1e-4, 150), Stage(30, 1e-4, 25, 0.1), 64
    else:
        warm_up, main, batch = Stage(100, 1e-2, 25), Stage(100, 1e-2, 25), 64
    warm_up, main = _scaled(warm_up, main, settings.epochs)
    stages = PapersStages(architecture=architecture, warm_up=warm_up, main=main, batch=batch)
    return Recipe(name, size, (stages,), bool(settings.covariates), PAPERS_CUTOFF)


def _cevit(settings: Settings, layout: Layout) -> Recipe:
    size = settings.size or native_size(settings.backbone, settings.weights) or _SIZE
    architecture = Architecture(
        backbone=settings.backbone or "dinov2-small",
        size=size,
        regions=True,
        mirror=True,
        adapters=len(layout.views) > 1,
        rank=_RANK,
    )
    warm_up, main = _scaled(Stage(10, 1e-3), Stage(10, 5e-4), settings.epochs)
    learner = AdaptedTransformer(
        architecture=architecture, warm_up=warm_up, main=main, indifference=INDIFFERENCE
    )
    return Recipe("cevit", size, (learner,), copies=_COPIES)


def _scaled(warm_up: Stage, main: Stage, epochs: int | None) -> tuple[Stage, Stage]:
    """Both stages, in proportion to a warm-up of `epochs`."""
    if not epochs:
        return warm_up, main
    factor = epochs / warm_up.epochs
    return warm_up.scaled(factor), main.scaled(factor)
