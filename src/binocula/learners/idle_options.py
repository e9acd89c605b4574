"""An option that would change nothing is refused, so that nobody believes that it acted."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

from binocula.errors import BinoculaError
from binocula.learners.recipes import INHERITED, Recipe
from binocula.outcomes import Layout
from binocula.settings import Settings

_IMAGE_FREE = ("mean", "covariates")


def refuse_ignored(given: Mapping[str, object], reasons: Mapping[str, str]) -> None:
    """`reasons` says why options cannot act; one is refused if it is true in `given`."""
    for name, reason in reasons.items():
        if given.get(name):
            raise BinoculaError(f"--{name} would have no effect: {reason}. Leave it out.")


def check_settings(
    settings: Settings, recipe: Recipe, layout: Layout, methods: Sequence[str] = ()
) -> None:
    changed = {f.name: getattr(settings, f.name) != f.default for f in fields(Settings)}
    refuse_ignored(changed, idle_settings(recipe, layout, methods))


def idle_settings(recipe: Recipe, layout: Layout, methods: Sequence[str]) -> dict[str, str]:
    """The settings that cannot act on this run, and why. No `methods` means the default ones."""
    named, listed = set(methods), f"--methods {','.join(methods)}"
    pretrained = any(learner.pretrained for learner in recipe.learners)
    causes = [
        (not recipe.uses_loss, "epochs margin", f"--recipe {recipe.name} trains no network"),
        (not pretrained, "weights", f"--recipe {recipe.name} starts from random weights"),
        (recipe.name == "custom", "recipe backbone epochs", "the learners were given"),
        (all(t.kind != "continuous" for t in layout.targets), "margin", "no target is continuous"),
        (layout.myopia_cutoff is None, "cutoff", "no target is se, or is derived from it"),
        (layout.cutoff is None, "cutoff", "high_myopia comes from the sheet's own column"),
        (named and "copula-kernel" not in named, "margin", f"{listed} lacks copula-kernel"),
        (named and named <= {*_IMAGE_FREE}, "epochs backbone weights", f"{listed} uses no image"),
        (named == {"mean"}, "covariates", f"{listed} uses no covariate"),
    ]
    if recipe.name == INHERITED:
        kept = "--from keeps that model's"
        causes += [
            (True, "recipe backbone size weights epochs margin", f"{kept} networks"),
            (recipe.fixed_cutoff, "cutoff", f"{kept} cut-off"),
        ]
    return {name: why for holds, names, why in causes if holds for name in names.split()}
