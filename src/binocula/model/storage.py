"""A saved model: a folder of `model.json`, `weights.safetensors` and a model card."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from pydantic import ValidationError
from torch import nn

from binocula.errors import BinoculaError
from binocula.files import PathLike, claim_folder, restored, writing_folder
from binocula.model.card import model_card
from binocula.model.description import FORMAT_VERSION, Description
from binocula.networks.network import Network

MARKER, WEIGHTS, CARD = "model.json", "weights.safetensors", "README.md"
REPORT = "report.html"
_FIGURES = "folds predicted agreement roc calibration decision correlation learning"
FIGURE_FILES = {name: f"figures/{name}.svg" for name in _FIGURES.split()}
REPORT_FILES = (REPORT, *FIGURE_FILES.values())
Networks = list[list[Network]]


def write_model(
    path: PathLike,
    description: Description,
    networks: Networks,
    report: Mapping[str, str],
    overwrite: bool,
) -> Path:
    folder = claim_folder(path, MARKER, overwrite)
    state = _container(networks).state_dict()
    weights = safetensors.torch.save({k: v.cpu().contiguous().clone() for k, v in state.items()})
    contents = description.model_dump(mode="json") | {"weights_sha256": _digest(weights)}
    texts = {MARKER: json.dumps(contents, indent=1), CARD: model_card(description), **report}
    with writing_folder(folder, outdated=REPORT_FILES) as draft:
        (draft / WEIGHTS).write_bytes(weights)
        for name, text in texts.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text, encoding="utf-8")
    return folder


def read_model(path: PathLike) -> tuple[Description, Networks, dict[str, str]]:
    folder = restored(path)
    if not (folder / MARKER).is_file():
        raise BinoculaError(
            f"{folder} is not a model: it has no {MARKER}. `binocula train` makes one."
        )
    try:
        contents = json.loads((folder / MARKER).read_bytes())
        if contents["format_version"] > FORMAT_VERSION:
            raise BinoculaError(
                f"{folder} has format {contents['format_version']}, and this Binocula reads up to "
                f"format {FORMAT_VERSION}. Upgrade Binocula."
            )
        digest = contents.pop("weights_sha256")
        description = Description.model_validate(contents)
    except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as error:
        raise BinoculaError(f"{folder / MARKER} is damaged. Restore it from a copy.") from error
    weights = (folder / WEIGHTS).read_bytes() if (folder / WEIGHTS).is_file() else b""
    if _digest(weights) != digest:
        raise BinoculaError(f"{folder / WEIGHTS} is missing or damaged. Restore it from a copy.")
    with torch.random.fork_rng(devices=[]):
        networks = [
            [Network(learner.architecture, description.layout) for _ in range(learner.networks)]
            for learner in description.learners
        ]
    try:
        _container(networks).eval().load_state_dict(safetensors.torch.load(weights))
    except RuntimeError as error:
        raise BinoculaError(
            f"The weights in {folder} do not fit its networks as this timm builds them. It was "
            f"saved with timm {description.libraries['timm']}."
        ) from error
    files = [folder / name for name in REPORT_FILES if (folder / name).exists()]
    return (
        description,
        networks,
        {f.relative_to(folder).as_posix(): f.read_text("utf-8") for f in files},
    )


def _container(networks: Networks) -> nn.Module:
    return nn.ModuleList(map(nn.ModuleList, networks))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
