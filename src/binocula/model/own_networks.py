"""A saved model holds the weights of a user's module but not its code, which `load` is given."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from binocula.errors import BinoculaError
from binocula.model.description import Description
from binocula.networks.network import Network
from binocula.networks.own import trial_images
from binocula.settings import OWN

TRIAL = "trial."


def needed_module(description: Description) -> tuple[str, str] | None:
    """The class's name, and the network in words."""
    for group in description.ensembles:
        if group.architecture.own:
            name = group.architecture.backbone.removeprefix(OWN)
            count = group.origin.parameters if group.origin else None
            parameters = "" if count is None else f"{count:,} parameters, "
            return name, f"{name} ({parameters}images of {group.architecture.size} px)"
    return None


def check_given(folder: Path, description: Description, module: object) -> None:
    needed = needed_module(description)
    if needed is None and module is not None:
        raise BinoculaError(f"{folder} holds all its networks. Leave backbone out.")
    if needed and not isinstance(module, nn.Module):
        raise BinoculaError(
            f"{folder} was trained on its author's own network, {needed[1]}, and holds its weights "
            "but not its code. It needs Python, not the command line: "
            f"binocula.load(path, backbone={needed[0]}())."
        )


def wrong_module(folder: Path, description: Description, fault: str) -> BinoculaError:
    _, network = needed_module(description) or ("", "")
    return BinoculaError(
        f"The backbone is not the {network} that {folder} was trained on: {fault}. Build it with "
        "the same code and arguments as in training."
    )


@torch.no_grad()
def trial_features(networks: Sequence[Sequence[Network]], views: int) -> dict[str, Tensor]:
    """Saved with the weights: other code can fit them and yet compute something else."""
    features = {}
    for number, (network, *_) in enumerate(networks):
        if network.architecture.own:
            images = trial_images(network.architecture.size)
            counts = [len(images)] + [0] * (views - 1)
            tried, crops = (
                deepcopy(network).cpu().eval(),
                [images] * len(network.architecture.crops),
            )
            features[f"{TRIAL}{number}"] = tried.pool(tried.maps(crops, counts))
    return features


def same_features(found: dict[str, Tensor], saved: dict[str, Tensor]) -> bool:
    return all(
        found[name].shape == features.shape
        and (found[name] - features).norm() <= 1e-3 * features.norm()
        for name, features in saved.items()
    )
