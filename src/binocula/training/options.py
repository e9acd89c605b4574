"""An option that would change nothing is refused, so that nobody believes that it acted."""

from collections.abc import Mapping, Sequence

from binocula.errors import BinoculaError
from binocula.outcomes import Layout
from binocula.settings import Settings
from binocula.training.recipes import resolve

_IMAGE_FREE = ("mean", "covariates")


def refuse_ignored(given: Mapping[str, object], reasons: Mapping[str, str]) -> None:
    """`reasons` says why options cannot act; one is refused if it is true in `given`."""
    for name, reason in reasons.items():
        if given.get(name):
            raise BinoculaError(f"--{name} would have no effect: {reason}. Leave it out.")


def check_settings(settings: Settings, layout: Layout, methods: Sequence[str] = ()) -> None:
    changed = {name: value != getattr(Settings, name) for name, value in vars(settings).items()}
    refuse_ignored(changed, idle_settings(settings, layout, methods))


def idle_settings(settings: Settings, layout: Layout, methods: Sequence[str]) -> dict[str, str]:
    """The settings that cannot act on this run, and why. No `methods` means the default ones."""
    recipe, named = resolve(settings, layout), set(methods)
    listed = f"--methods {','.join(methods)}"
    causes = [
        (not recipe.tuning, "epochs margin", f"--recipe {settings.recipe} trains no network"),
        (not recipe.probe, "weights", f"--recipe {settings.recipe} starts from random weights"),
        (all(t.binary for t in layout.targets), "margin", "no target is continuous"),
        (layout.myopia_cutoff is None, "cutoff", "no target is se, or is derived from it"),
        (layout.cutoff is None, "cutoff", "high_myopia comes from the sheet's own column"),
        (named and "copula-kernel" not in named, "margin", f"{listed} lacks copula-kernel"),
        (named and named <= {*_IMAGE_FREE}, "epochs backbone weights", f"{listed} uses no image"),
        (named == {"mean"}, "covariates", f"{listed} uses no covariate"),
    ]
    return {name: why for holds, names, why in causes if holds for name in names.split()}
