"""Models of earlier formats, in today's."""

from typing import Any

from torch import Tensor


def architecture_from_1(architecture: dict[str, Any]) -> dict[str, Any]:
    (backbone,) = architecture.pop("backbones")
    return architecture | {"backbone": backbone}


def description_from_1(contents: dict[str, Any]) -> dict[str, Any]:
    del contents["fused"]
    contents["familiarity"] = contents.pop("guard")
    contents["calibration"]["error_scales"] = contents["calibration"].pop("spreads")
    contents["ensembles"] = [
        learner | {"architecture": architecture_from_1(learner["architecture"])}
        for learner in contents.pop("learners")
    ]
    return contents


def weights_from_1(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Format 1 kept each network's one backbone in a list."""
    return {
        name.replace(".backbones.0.", ".backbone."): t[0] if name.endswith(".statistics") else t
        for name, t in state.items()
    }
