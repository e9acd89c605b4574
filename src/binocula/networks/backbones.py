"""The papers' small backbones and timm's, behind one interface."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from binocula.errors import BinoculaError, nearest
from binocula.networks import devices
from binocula.networks.fast_layers import speed_up
from binocula.networks.origin import Origin, downloaded, file_digest, hub_origin
from binocula.networks.strict_loading import load_strictly
from binocula.networks.weight_files import IMAGENET, read_weights
from binocula.progress import say

PLAIN = ("lenet-small", "simulation")
UNTRAINED = (*PLAIN, "densenet-small")
_GRID, _NARROW = 3, 256


@dataclass(frozen=True)
class Cut:
    """The stages of a timm model to read; the layers after them are dropped.

    Fine-tuning leaves the `frozen` layers as they are.
    """

    source: str
    stages: tuple[int, ...] | None = None
    frozen: tuple[str, ...] = ()


CUTS = {
    "resnet-small": Cut("resnet18.a1_in1k", (1, 2)),
    "convnext-atto": Cut("convnext_atto.d2_in1k", (0, 1, 2, 3)),
    "mobilenet-small": Cut(
        "mobilenetv3_large_100.ra_in1k", (2, 3), frozen=("conv_stem", "bn1", "blocks.0", "blocks.1")
    ),
    "dinov2-small": Cut("vit_small_patch14_dinov2.lvd142m", (3, 5, 7)),
    "dinov2-base": Cut("vit_base_patch14_dinov2.lvd142m", (5, 7)),
}


class Backbone(nn.Module):
    """`forward` gives feature maps, and `pool` turns them into `sum(widths)` features."""

    widths: list[int]
    cut: Cut = Cut("")
    mean: Sequence[float] = IMAGENET[0]
    std: Sequence[float] = IMAGENET[1]
    origin: Origin | None = None  # None for random weights
    side: int | None = None  # of its input, if it takes no other
    spatial = True  # whether all that `forward` gives is laid out like the image

    def pool(self, maps: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    @property
    def close_widths(self) -> list[int]:
        return self.widths

    def pool_close(self, maps: Sequence[Tensor]) -> Tensor:
        """For a view that is centred on the disc."""
        return self.pool(maps)

    def memory_format(self, device: torch.device) -> torch.memory_format:
        return devices.memory_format(device)

    def thaw(self) -> None:
        self.requires_grad_()
        for name in self.cut.frozen:
            self.get_submodule(f"body.{name}").requires_grad_(False)


class Plain(Backbone):
    """Convolutions, then dense layers on the flattened map."""

    def __init__(self, convolutions: nn.Module, dense: nn.Module, width: int) -> None:
        super().__init__()
        self.convolutions, self.dense, self.widths = convolutions, dense, [width]

    def forward(self, images: Tensor) -> list[Tensor]:
        return [self.convolutions(images)]

    def pool(self, maps: Sequence[Tensor]) -> Tensor:
        features: Tensor = self.dense(maps[0].flatten(1))
        return features


class Staged(Backbone):
    """A timm feature extractor.

    Without `regions` its last map is averaged, as in the papers. With them, each of its last four
    maps gives its mean, its spread, and its mean over the central quarter (disc and macula).
    """

    def __init__(self, body: Any, side: int | None, regions: bool) -> None:
        super().__init__()
        self.body, self.side, self.regions = body, side, regions
        self.channels = list(body.feature_info.channels())[-4 if regions else -1 :]
        self.widths = [width for width in self.channels for _ in range(3 if regions else 1)]
        config = getattr(body, "pretrained_cfg", {})
        self.mean, self.std = config.get("mean", self.mean), config.get("std", self.std)
        self.channels_last = getattr(body, "output_fmt", "NCHW") == "NHWC"

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.body(images)[-len(self.channels) :]
        return [m.permute(0, 3, 1, 2) if self.channels_last else m for m in maps]

    def pool(self, maps: Sequence[Tensor]) -> Tensor:
        return pool_maps(maps, self.regions)

    @property
    def _gridded(self) -> list[int]:
        """The last two stages that are narrow enough to be kept cell by cell."""
        return [stage for stage, width in enumerate(self.channels) if width <= _NARROW][-2:]

    @property
    def close_widths(self) -> list[int]:
        return [_GRID**2 * self.channels[stage] for stage in self._gridded] or self.widths

    def pool_close(self, maps: Sequence[Tensor]) -> Tensor:
        """Around the disc, where a feature lies says what it is: a crescent is temporal."""
        grids = [_pool_grid(maps[stage].float()) for stage in self._gridded]
        return torch.cat(grids, dim=1) if grids else self.pool(maps)


def _pool_grid(stage: Tensor) -> Tensor:
    """As adaptive pooling does, which ONNX and Apple's GPUs lack for most sizes."""
    side = stage.shape[2]
    cells = [slice(i * side // _GRID, -(-(i + 1) * side // _GRID)) for i in range(_GRID)]
    rows = [stage[:, :, cell].mean(2) for cell in cells]
    return torch.cat([row[:, :, cell].mean(2) for row in rows for cell in cells], dim=1)


def pool_maps(maps: Sequence[Tensor], regions: bool) -> Tensor:
    pooled = []
    for stage in maps:
        stage, axes = stage.float(), (2, 3)
        # Reductions are faster with the channels last, but their gradients keep that layout.
        if devices.memory_format(stage.device) == torch.channels_last:
            stage, axes = stage.permute(0, 2, 3, 1), (1, 2)
        mean = stage.mean(axes, keepdim=True)
        pooled.append(mean.flatten(1))
        if regions:
            spread = ((stage - mean).square().mean(axes) + 1e-6).sqrt()
            side, edge = stage.shape[2], stage.shape[2] // 4
            for axis in axes:
                stage = stage.narrow(axis, edge, side - 2 * edge)
            pooled += [spread, stage.mean(axes)]
    return torch.cat(pooled, dim=1)


def build_backbone(
    name: str, size: int, channels: int, regions: bool, pretrained: bool, weights: Path | None
) -> Backbone:
    """`weights` is a file, or a folder of `TIMM_NAME.safetensors`, in place of a download."""
    if pretrained and name in UNTRAINED:
        raise BinoculaError(
            f"{name} has no pretrained weights. Use it with --recipe cecnn or oucopula, or choose "
            "another backbone."
        )
    if name in PLAIN:
        return (_lenet if name == "lenet-small" else _simulation)(size, channels)
    if name == "densenet-small":
        return Staged(_densenet(channels), None, regions)
    cut = CUTS.get(name, Cut(name))
    options = _timm_options(cut.source, size, channels)
    body = _timm_features(cut, options, download=pretrained and not weights)
    backbone = Staged(body, options.get("img_size"), regions)
    backbone.cut = cut
    if pretrained and weights:
        file = weights / f"{cut.source}.safetensors" if weights.is_dir() else weights
        _load_file(backbone, file, options)
    elif pretrained:
        backbone.origin = hub_origin(cut.source, body.pretrained_cfg)
    speed_up(body)
    return backbone


def _timm_options(source: str, size: int, channels: int) -> dict[str, Any]:
    import timm

    if not timm.is_model(source) or ":" in source:
        known = [*CUTS, *UNTRAINED, *timm.list_models()]
        raise BinoculaError(f"Unknown backbone {source!r}. The nearest: {nearest(source, known)}.")
    options = {"in_chans": channels}
    if timm.get_pretrained_cfg_value(source.split(".")[0], "fixed_input_size"):
        patch = re.search(r"patch(\d+)", source)
        step = int(patch[1]) if patch and "swin" not in source else 32
        options["img_size"] = max(round(size / step), 1) * step
    return options


def _timm_features(cut: Cut, options: dict[str, Any], download: bool) -> Any:
    import timm

    source = cut.source
    if cut.stages:
        options = options | {"out_indices": cut.stages}
    if download and (file := downloaded(timm.get_pretrained_cfg_value(source, "hf_hub_id") or "")):
        # Or timm would ask the hub for a newer revision each time.
        options = options | {"pretrained_cfg_overlay": {"file": str(file), "custom_load": False}}
    for noisy in ("timm", "huggingface_hub"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    try:
        body: Any = timm.create_model(source, pretrained=download, features_only=True, **options)
    except Exception as error:  # the hub and the architecture each fail in their own way
        cause = str(error).strip().partition("\n")[0][:200]
        if not download:
            at = f" at {options['img_size']} px" if "img_size" in options else ""
            raise BinoculaError(f"Cannot build {source}{at}: {cause}") from error
        raise BinoculaError(
            f"Cannot download the weights of {source} ({cause}). On a connected machine, save "
            f"https://huggingface.co/timm/{source}/resolve/main/model.safetensors as "
            f"{source}.safetensors in a folder, and pass --weights FOLDER."
        ) from error
    if source.startswith("mobilenet") and cut.stages:  # timm would run the unused stages too
        body.blocks = body.blocks[: body.feature_info.get("stage")[-1]]
    return body


def _load_file(backbone: Staged, file: Path, options: dict[str, Any]) -> None:
    import timm

    source = backbone.cut.source
    state, family = read_weights(file, source)
    with torch.random.fork_rng(devices=[]):
        whole = timm.create_model(source, **options)
    load_strictly(backbone.body, whole, state, file, source)
    if family.statistics:
        backbone.mean, backbone.std = family.statistics
        say(f"The weights are {family.name}: images get mean {backbone.mean}, SD {backbone.std}.")
    backbone.origin = Origin(name=family.name, sha256=file_digest(file), licence=family.licence)


def _densenet(channels: int) -> nn.Module:
    from timm.models import DenseNet, FeatureListNet

    return FeatureListNet(
        DenseNet(block_config=(6, 12), in_chans=channels), (-1,), flatten_sequential=True
    )


def _lenet(size: int, channels: int) -> Plain:
    side = ((size - 4) // 4 - 7) // 4
    if side < 1:
        raise BinoculaError("lenet-small needs --size 48 or more.")
    convolutions = nn.Sequential(
        *(nn.Conv2d(channels, 6, 5), nn.ReLU(), nn.MaxPool2d(4)),
        *(nn.Conv2d(6, 9, 8), nn.ReLU(), nn.MaxPool2d(4)),
    )
    dense = nn.Sequential(nn.Linear(9 * side**2, 48), nn.ReLU(), nn.Linear(48, 12), nn.ReLU())
    return Plain(convolutions, dense, 12)


def _simulation(size: int, channels: int) -> Plain:
    convolutions = nn.Sequential(
        nn.Conv2d(channels, 9, 3), nn.ReLU(), nn.Conv2d(9, 18, 3), nn.Dropout2d(0.5), nn.ReLU()
    )
    dense = nn.Sequential(nn.Linear(18 * (size - 4) ** 2, 50), nn.ReLU(), nn.Dropout(0.5))
    backbone = Plain(convolutions, dense, 50)
    backbone.mean, backbone.std = [128 / 255] * 3, [30 / 255] * 3  # the simulations' own units
    return backbone
