"""The options of training. This module loads no heavy library."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from binocula.errors import BinoculaError, nearest

if TYPE_CHECKING:
    from torch import nn

OWN = "own:"  # before its class, in the name of a backbone that is a user's module
_RANGES = {"size": (9, 2048), "seed": (0, 2**31 - 1), "epochs": (1, 10_000), "cutoff": (-40, 0)}


@dataclass(frozen=True)
class Settings:
    """How to train. Whatever is left out follows the recipe.

    Parameters
    ----------
    recipe:
        quick takes seconds and default minutes; best is a larger ensemble. cecnn and oucopula are
        the papers', and cevit trains adapters in a frozen transformer.
    backbone:
        lenet-small, resnet-small, densenet-small, simulation, or any timm model.
    size:
        The side of the network's images, in pixels.
    seed:
        Fixes the splits and the training.
    epochs:
        The length of the warm-up; the copula stage and the schedule scale with it.
    margin:
        The errors of continuous targets in the copula loss.
    covariates:
        Other columns to predict from, such as age,sex. Gaps are allowed.
    cutoff:
        The SE at or below which myopia is high: -6, or -8 in cecnn and oucopula.
    event:
        A threshold on a target to report as a risk, such as long=al>=26. May be repeated.
    weights:
        Pretrained weights in place of a download: a file, such as RETFound's, or a folder of
        TIMM_NAME.safetensors.
    device:
        Such as cpu, cuda:1 or mps. The GPU if there is one.
    """

    recipe: Literal["quick", "default", "best", "cecnn", "oucopula", "cevit"] = "default"
    backbone: str | None = None
    size: int | None = None
    seed: int = 0
    epochs: int | None = None
    margin: Literal["normal", "kernel"] = "normal"
    covariates: tuple[str, ...] = ()
    cutoff: float | None = None
    event: tuple[str, ...] = ()
    weights: Path | None = None
    device: str | None = None

    @property
    def start(self) -> "Path | nn.Module | None":
        """What the networks start from, in place of a download."""
        return self.weights

    @classmethod
    def of(cls, **options: Any) -> "Settings":
        """Validates the options, with one clear message."""
        from pydantic import TypeAdapter, ValidationError

        if not isinstance(options.get("backbone"), str | None):
            return _with_module(options.pop("backbone"), options)
        known = [option.name for option in fields(cls)]
        for name in options.keys() - known:
            raise BinoculaError(f"Unknown option {name!r}. The nearest: {nearest(name, known)}.")
        if isinstance(options.get("event"), str):
            options["event"] = [options["event"]]
        options["covariates"] = split_names(options.get("covariates") or ())
        try:
            settings = TypeAdapter(cls).validate_python(options)
        except ValidationError as error:
            first = error.errors()[0]
            raise BinoculaError(
                f"{first['loc'][0]} = {first['input']!r}: {first['msg']}."
            ) from None
        for name, (low, high) in _RANGES.items():
            if (value := getattr(settings, name)) is not None and not low <= value <= high:
                raise BinoculaError(f"{name} = {value} must lie between {low} and {high}.")
        return settings


@dataclass(frozen=True)
class OwnSettings(Settings):
    """Settings whose backbone was given as a module, which only Python can do."""

    module: "nn.Module" = field(kw_only=True)

    @property
    def start(self) -> "nn.Module":
        return self.module


def _with_module(module: object, options: dict[str, Any]) -> OwnSettings:
    from torch import nn

    if not isinstance(module, nn.Module):
        given = (
            f"the class {module.__name__}" if isinstance(module, type) else type(module).__name__
        )
        raise BinoculaError(f"backbone is a name or an nn.Module, such as MyNet(), not {given}.")
    if options.get("weights"):
        raise BinoculaError("weights would have no effect: load them into your module instead.")
    settings = Settings.of(**options, backbone=OWN + type(module).__name__)
    return OwnSettings(**vars(settings), module=module)


def split_names(names: str | Sequence[str]) -> list[str]:
    """Names given as a list, as one text with commas, or as both."""
    pieces = ",".join([names] if isinstance(names, str) else names).split(",")
    return list(dict.fromkeys(piece.strip() for piece in pieces if piece.strip()))
