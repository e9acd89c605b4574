"""A saved model: a folder of `model.json`, `weights.safetensors` and a model card."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from binocula.errors import BinoculaError
from binocula.model import migrations, own_networks
from binocula.model.card import model_card
from binocula.model.description import FORMAT_VERSION, Description
from binocula.networks.network import Network
from binocula.outputs.claims import Output
from binocula.outputs.folders import current
from binocula.outputs.kinds import MODEL

MARKER, WEIGHTS, CARD = MODEL.marker, "weights.safetensors", "README.md"
REPORT = "report.html"
_FIGURES = (
    "flow folds predicted agreement sizes roc calibration decision correlation learning "
    "learning-curve"
)
_TABLES = "patients flow notes accuracy grades differences eyes subgroups sizes learning-curve"
# No wider pattern, since what matches is removed as stale, and is copied with a model.
_KEPT_WITH_A_MODEL = (
    REPORT,
    *(f"figures/{name}.{kind}" for name in _FIGURES.split() for kind in ("svg", "png")),
    *(f"tables/[0-9]*[0-9]-{name}.csv" for name in (*_TABLES.split(), "checklist")),
)
REPORT_FILES = (*_KEPT_WITH_A_MODEL, "comparisons.csv", "metrics_by_fold.csv")
_ANY_BYTES = "surrogateescape"  # a report that an editor saved in another encoding is kept as it is
Networks = list[list[Network]]
Report = Mapping[str, Any]  # by file name: bytes for a PNG, and otherwise text


def write_model(
    output: Output, description: Description, networks: Networks, report: Report
) -> None:
    state = {name: _compact(tensor) for name, tensor in _container(networks).state_dict().items()}
    state |= own_networks.trial_features(networks, len(description.layout.views))
    weights = safetensors.torch.save({k: v.cpu().contiguous().clone() for k, v in state.items()})
    contents = description.model_dump(mode="json") | {"format_version": FORMAT_VERSION}
    contents["sha256"] = {"description": _checksum(contents), "weights": _digest(weights)}
    texts = {MARKER: json.dumps(contents, indent=1), CARD: model_card(description), **report}
    with output.writing(outdated=_KEPT_WITH_A_MODEL) as draft:
        (draft / WEIGHTS).write_bytes(weights)
        for name, text in texts.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_bytes(as_bytes(text))


def as_bytes(contents: str | bytes) -> bytes:
    return contents if isinstance(contents, bytes) else contents.encode("utf-8", _ANY_BYTES)


def read_model(
    folder: Path, module: nn.Module | None = None
) -> tuple[Description, Networks, Report]:
    files = {name: current(folder, name) for name in (MARKER, WEIGHTS, *_report_names(folder))}
    found = {name: file.read_bytes() for name, file in files.items() if file.is_file()}
    if MARKER not in found:
        raise BinoculaError(
            f"{folder} is not a model: it has no {MARKER}. `binocula train` makes one."
        )
    description, digest = _read_description(folder, found.pop(MARKER))
    weights = found.pop(WEIGHTS, b"")
    if _digest(weights) != digest:
        raise BinoculaError(f"{folder / WEIGHTS} is missing or damaged. Restore it from a copy.")
    own_networks.check_given(folder, description, module)
    state = safetensors.torch.load(weights)
    if description.format_version == 1:
        state = migrations.weights_from_1(state)
    report = {
        name: data if name.endswith(".png") else data.decode("utf-8", _ANY_BYTES)
        for name, data in found.items()
    }
    return description, _networks(folder, description, state, module), report


def _report_names(folder: Path) -> list[str]:
    """With those that a kill has left in a hidden folder, on their way."""
    return sorted(
        file.relative_to(place).as_posix()
        for place in (folder, *folder.glob(".*/"))
        for pattern in _KEPT_WITH_A_MODEL
        for file in place.glob(pattern)
    )


def _networks(
    folder: Path, description: Description, state: dict[str, Tensor], module: nn.Module | None
) -> Networks:
    layout = description.layout
    with torch.random.fork_rng(devices=[]):
        networks = [
            [Network(group.architecture, layout, start=module) for _ in range(group.networks)]
            for group in description.ensembles
        ]
    for group, built in zip(description.ensembles, networks, strict=True):
        for network in built:
            network.backbone.origin = group.origin
    trial = {name: state.pop(name) for name in list(state) if name.startswith(own_networks.TRIAL)}
    try:
        _container(networks).eval().load_state_dict(state)
    except RuntimeError as error:
        if module is not None:
            fault = "its layers have other names or shapes"
            raise own_networks.wrong_module(folder, description, fault) from error
        raise BinoculaError(
            f"The weights in {folder} do not fit its networks as this timm builds them. It was "
            f"saved with timm {description.libraries['timm']}."
        ) from error
    found = own_networks.trial_features(networks, len(layout.views))
    if not own_networks.same_features(found, trial):
        fault = "with the saved weights, it computes other features"
        raise own_networks.wrong_module(folder, description, fault)
    return networks


def _read_description(folder: Path, data: bytes) -> tuple[Description, str]:
    """The description, and the digest that the weights must have."""
    damaged = BinoculaError(f"{folder / MARKER} is damaged or was edited. Restore it from a copy.")
    try:
        contents = json.loads(data)
        if contents["format_version"] > FORMAT_VERSION:
            raise BinoculaError(
                f"{folder} has format {contents['format_version']}, and this Binocula reads up to "
                f"format {FORMAT_VERSION}. Upgrade Binocula."
            )
        # The formats keep the weights' digest in different places, so neither passes for the other.
        if contents["format_version"] == 1:
            digest = contents.pop("weights_sha256")
            contents = migrations.description_from_1(contents)
        else:
            digests = contents.pop("sha256")
            digest = digests["weights"]
            if digests["description"] != _checksum(contents):
                raise damaged
        return Description.model_validate(contents), digest
    except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as error:
        raise damaged from error


def _checksum(contents: dict[str, Any]) -> str:
    """Of the values and their order, whatever the spacing or the spelling of a number."""

    def number(text: str) -> float:
        return float(text) + 0.0  # -0.0 is 0.0

    values = json.loads(json.dumps(contents), parse_int=number, parse_float=number)
    return _digest(json.dumps(values).encode())


def _compact(tensor: Tensor) -> Tensor:
    """As float16 where that loses nothing. Loading widens it again."""
    halves = tensor.dtype == torch.float32 and tensor.ndim > 1
    return tensor.half() if halves and torch.equal(tensor.half().float(), tensor) else tensor


def _container(networks: Networks) -> nn.Module:
    return nn.ModuleList(map(nn.ModuleList, networks))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
