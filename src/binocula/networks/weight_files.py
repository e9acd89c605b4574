"""Checkpoint files, read without running pickled code, and the retinal ones among them."""

import argparse
import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from binocula.errors import BinoculaError
from binocula.networks.origin import NOT_STATED

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # each channel's mean, and its SD
IMAGENET: Statistics = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Family:
    """What a checkpoint's layout tells. Whatever is None follows the backbone and the recipe."""

    name: str
    licence: str = NOT_STATED
    statistics: Statistics | None = None
    size: int | None = None


_IF_RETFOUND = "CC BY-NC 4.0, if the weights are RETFound's"
UNKNOWN = Family("a file")
RETFOUND = Family("a file in RETFound's layout", _IF_RETFOUND, IMAGENET)
RETFOUND_DINOV2 = Family("a file in RETFound-DINOv2's layout", _IF_RETFOUND, IMAGENET)
RETFOUND_GREEN = Family(
    "a file in RETFound-Green's layout",
    "its author's non-commercial research licence (CNCRL), if the weights are RETFound-Green's",
    ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    392,
)
_GREEN_PATCHES = (392 // 14) ** 2  # DINOv2's own weights have (518 // 14) ** 2
_CONTAINERS = ("teacher", "state_dict_ema", "model_ema", "state_dict", "model")


class _Ignored:
    """Stands in for the paths and NumPy numbers that training scripts save beside the weights."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


_BESIDE_WEIGHTS = (
    *(f"pathlib{part}.{kind}Path" for part in ("", "._local") for kind in ("Posix", "Windows")),
    *(f"numpy.{core}.multiarray.scalar" for core in ("core", "_core")),
    "numpy.dtype",
)


def read_weights(file: Path, source: str) -> tuple[dict[str, Tensor], Family]:
    """The tensors under timm's names, and the family whose layout they had."""
    contents = _read(file)
    container = next((key for key in _CONTAINERS if isinstance(contents.get(key), Mapping)), None)
    state = {
        re.sub(r"^(module\.|_orig_mod\.)*(backbone\.)?", "", str(name)): tensor
        for name, tensor in (contents[container] if container else contents).items()
        if isinstance(tensor, Tensor)
    }
    if "cls_token" not in state or "pos_embed" not in state:
        return state, UNKNOWN
    state = {_transformer_name(name): tensor for name, tensor in state.items()}
    if container == "teacher":
        return state, RETFOUND_DINOV2
    from_mae = "args" in contents or state.keys() & {"decoder_pos_embed", "fc_norm.weight"}
    if container == "model" and from_mae:
        return state, RETFOUND
    green = "reg_token" in state and state["pos_embed"].shape[1:2] == (_GREEN_PATCHES,)
    return state, RETFOUND_GREEN if green and not container and file.stem != source else UNKNOWN


def native_size(backbone: str | None, weights: Path | None) -> int | None:
    """The image side that the file's weights call for, if its layout tells."""
    if backbone and weights and weights.is_file():
        return read_weights(weights, backbone)[1].size
    return None


def _transformer_name(name: str) -> str:
    name = re.sub(r"^blocks\.\d+\.(\d+)\.", r"blocks.\1.", name)  # DINOv2 trains in chunks
    return name.replace(".mlp.w12.", ".mlp.fc1.").replace(".mlp.w3.", ".mlp.fc2.")


def _read(file: Path) -> Mapping[str, Any]:
    if not file.is_file():
        raise BinoculaError(f"The weights {file} do not exist.")
    inert: list[Any] = [argparse.Namespace, *((_Ignored, name) for name in _BESIDE_WEIGHTS)]
    try:
        if file.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(file)
        with torch.serialization.safe_globals(inert), warnings.catch_warnings(action="ignore"):
            contents = torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
    except Exception as error:  # a damaged file fails in many ways
        if isinstance(error, pickle.UnpicklingError) and (
            code := re.search(r"GLOBAL ([\w.]+)", str(error))
        ):
            raise BinoculaError(
                f"{file} holds pickled code ({code[1]}), which Binocula never runs. Ask its "
                "author for the tensors alone: a state_dict, or a .safetensors file."
            ) from None
        raise BinoculaError(
            f"{file} is damaged, or is no PyTorch or safetensors checkpoint. Download it again."
        ) from error
    if not isinstance(contents, Mapping):
        raise BinoculaError(f"{file} holds no named tensors. Save the network's state_dict.")
    return contents
