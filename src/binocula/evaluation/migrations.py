"""Studies of earlier formats, in today's."""

from typing import Any

from binocula.learners.fine_tuning import FineTuning
from binocula.learners.learner import Learner
from binocula.learners.papers import PapersStages
from binocula.learners.probe import Probe
from binocula.learners.recipes import Recipe
from binocula.model.migrations import architecture_from_1
from binocula.outcomes import Layout


def study_from_1(contents: dict[str, Any], layout: Layout) -> dict[str, Any]:
    """Format 1 had a slot for a probe and one for training by gradient, and no libraries."""
    details = contents["recipe details"]
    learners: list[Learner] = []
    if details["probe"]:
        learners.append(
            Probe.model_validate({"architecture": architecture_from_1(details["probe"])})
        )
    if tuning := details["tuning"]:
        tuning["architecture"] = architecture_from_1(tuning["architecture"])
        if tuning["warm_up"]:
            del tuning["folds"]
            learners.append(PapersStages.model_validate(tuning))
        else:
            del tuning["warm_up"]
            tuning["stage"] = tuning.pop("main")
            learners.append(FineTuning.model_validate(tuning))
    recipe = Recipe(
        contents["recipe"], details["size"], tuple(learners), details["fused"], details["cutoff"]
    )
    return contents | {"recipe details": recipe.details(layout)}
