"""A backbone and a linear head: from images to each target's mean or logit."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy, deepcopy
from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from binocula.data.images.close_views import Crop
from binocula.errors import BinoculaError
from binocula.networks.adapters import add_adapters, route
from binocula.networks.backbones import Backbone, build_backbone
from binocula.networks.crops import cut
from binocula.networks.low_rank import freeze_and_adapt
from binocula.networks.own import Own
from binocula.outcomes import Layout, Record
from binocula.phrases import listed
from binocula.settings import OWN

Channels = Literal["rgb", "rg", "r"]
Maps = list[list[Tensor]]  # of each crop, at each stage
Start = Path | nn.Module | None  # weights in place of a download, or the user's own module
_SMALLEST = 32  # pixels; the usual backbones halve an image five times


class Architecture(Record):
    """All that is needed to rebuild a network.

    `mirror` shows left eyes to it as right ones, `regions` is its way of pooling, and
    `flip_average` averages its predictions for an eye and for that eye upside down. One backbone
    looks at each of the `crops`: the whole frame at `size`, and close views as they are prepared.
    `adapters` gives each view weights of its own. With a `rank`, the backbone is a frozen
    transformer, and all that learns in it has that rank.
    """

    backbone: str
    size: int
    channels: Channels = "rgb"
    regions: bool = False
    mirror: bool = False
    flip_average: bool = False
    adapters: bool = False
    rank: int = 0
    crops: tuple[Crop, ...] = ("whole",)

    @property
    def sees(self) -> str:
        names = {
            "whole": "the whole frame",
            "pole": "a view around the optic disc",
            "disc": "a close view of the disc",
        }
        return listed(names[crop] for crop in self.crops)

    @property
    def own(self) -> bool:
        """Whether the backbone is a user's module, whose code a saved model lacks."""
        return self.backbone.startswith(OWN)


class Head(nn.Module):
    """A linear layer that works in standardised targets, and if asked standardised features."""

    offset: Tensor
    spread: Tensor

    def __init__(self, features: int, targets: int, standardise: bool) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(features, affine=False) if standardise else nn.Identity()
        self.linear = nn.Linear(features, targets)
        self.register_buffer("offset", torch.zeros(targets))
        self.register_buffer("spread", torch.ones(targets))

    @torch.no_grad()
    def fold_standardisation(self) -> None:
        """The same function, as a head that does not standardise."""
        mean, variance = (self.norm.get_buffer(f"running_{name}") for name in ("mean", "var"))
        self.linear.weight.div_((variance + 1e-5).sqrt())
        self.linear.bias.sub_(self.linear.weight @ mean)
        self.norm = nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            standard = self.linear(self.norm(features.float()))
        return torch.addcmul(self.offset, self.spread, standard)


class Network(nn.Module):
    """Takes prepared images (n, 3, size, width) in [0, 1], by view, and `counts` of each view.

    All views pass as one batch, so BatchNorm sees the same statistics in training and after.
    """

    def __init__(
        self,
        architecture: Architecture,
        layout: Layout,
        pretrained: bool = False,
        start: Start = None,
    ) -> None:
        super().__init__()
        self.architecture = a = architecture
        self.mirrored, self.flips = a.mirror and layout.eyes, a.flip_average and layout.eyes
        self.backbone = _backbone(a, pretrained, start)
        self._adapt(layout)
        statistics = torch.tensor([self.backbone.mean, self.backbone.std])[:, : len(a.channels)]
        self.statistics: Tensor
        self.register_buffer("statistics", statistics[..., None, None])
        close = self.backbone.close_widths
        self.crop_widths = [self.backbone.widths if c == "whole" else close for c in a.crops]
        self.widths = [width for widths in self.crop_widths for width in widths]
        self.head = Head(sum(self.widths), len(layout.targets), a.regions)
        self._arrange_weights()

    def _adapt(self, layout: Layout) -> None:
        a, views = self.architecture, len(layout.views)
        if a.rank:
            freeze_and_adapt(self.backbone, a.backbone, a.rank, views if a.adapters else 0)
        elif a.adapters:
            add_adapters(self.backbone, views)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Every move to a device passes through here."""
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self._arrange_weights()
        return self

    def _arrange_weights(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim == 4:
                order = self.backbone.memory_format(parameter.device)
                parameter.data = parameter.data.clone(memory_format=order)

    @property
    def reentrant(self) -> bool:
        """Whether several threads may predict with it at once. Adapters and hooks keep state."""
        hooked = any(m._forward_hooks or m._forward_pre_hooks for m in self.modules())
        return not (self.architecture.own or self.architecture.adapters or hooked)

    def crops(self, images: Tensor, counts: Sequence[int]) -> list[Tensor]:
        """What the backbone looks at: each crop at its size, mirrored if it is a left eye's."""
        crops = []
        for name in self.architecture.crops:
            crop = self._reduced(cut(images)) if name == "whole" else cut(images, name)
            side = self.backbone.side or max(crop.shape[2], _SMALLEST * (name != "whole"))
            if side != crop.shape[2]:
                crop = functional.interpolate(crop, side, mode="bilinear")
            crops.append(self.mirror(crop, counts))
        return crops

    def mirror(self, images: Tensor, counts: Sequence[int]) -> Tensor:
        if not self.mirrored:
            return images
        return torch.cat([images[: counts[0]], images[counts[0] :].flip(3)])

    def _reduced(self, whole: Tensor) -> Tensor:
        """A network may see the frame at a whole fraction of the prepared size."""
        size, factor = self.architecture.size, whole.shape[2] // self.architecture.size
        if not factor or whole.shape[2] // factor != size:
            raise BinoculaError(
                f"The architecture has size {size}, but images have {whole.shape[2]}, which must "
                "be a whole multiple of it."
            )
        return whole if factor == 1 else functional.avg_pool2d(whole, factor)

    def maps(self, crops: Sequence[Tensor], counts: Sequence[int]) -> Maps:
        if self.architecture.adapters:
            route(self.backbone, counts)
        order, (mean, std) = self.backbone.memory_format(crops[0].device), self.statistics
        inputs = [(crop[:, : len(self.architecture.channels)] - mean) / std for crop in crops]
        return [self.backbone(crop.contiguous(memory_format=order)) for crop in inputs]

    def pool(self, maps: Maps) -> Tensor:
        pooled = [
            self.backbone.pool(stages) if crop == "whole" else self.backbone.pool_close(stages)
            for crop, stages in zip(self.architecture.crops, maps, strict=True)
        ]
        return torch.cat(pooled, dim=1)

    def features(self, images: Tensor, counts: Sequence[int], maps: Maps | None = None) -> Tensor:
        """`maps` are the images' feature maps, if they are at hand."""
        features = self.pool(maps or self.maps(self.crops(images, counts), counts))
        if self.flips and not self.training:
            upside_down = [crop.flip(2) for crop in self.crops(images, counts)]
            return (features + self.pool(self.maps(upside_down, counts))) / 2
        return features

    def forward(
        self,
        images: Tensor,
        counts: Sequence[int],
        maps: Maps | None = None,
        augment: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        if augment:
            maps = self.maps([augment(crop) for crop in self.crops(images, counts)], counts)
        outputs: Tensor = self.head(self.features(images, counts, maps))
        return outputs

    def with_head(self, head: Head) -> Self:
        """A network that shares this one's backbone."""
        if not self.architecture.regions and not isinstance(head.norm, nn.Identity):
            head.fold_standardisation()
        network = copy(self)
        network._modules = {**self._modules, "head": head.to(self.statistics.device)}
        return network

    def with_low_rank(self, architecture: Architecture, layout: Layout) -> Self:
        """This network under the new adapters of `architecture`, with its weights not copied."""
        network = self._copy_sharing(self.backbone.parameters())
        network.architecture = architecture
        network._adapt(layout)
        return network.to(self.statistics.device)

    def branched(self) -> Self:
        """A copy to train on, which shares the weights that are frozen."""
        return self._copy_sharing(p for p in self.backbone.parameters() if not p.requires_grad)

    def _copy_sharing(self, frozen: Iterable[nn.Parameter]) -> Self:
        return deepcopy(self, {id(p): nn.Parameter(p.data, requires_grad=False) for p in frozen})

    def learnt_state(self) -> dict[str, Tensor]:
        """The part of `state_dict` that training can change."""
        parameters = self.named_parameters(remove_duplicate=False)
        frozen = {name for name, parameter in parameters if not parameter.requires_grad}
        return {name: value for name, value in self.state_dict().items() if name not in frozen}

    def thawed(self) -> Self:
        """A copy to fine-tune."""
        network = deepcopy(self)
        network.head.requires_grad_()
        network.backbone.thaw()
        return network

    def train(self, mode: bool = True) -> Self:
        """A frozen layer keeps its BatchNorm statistics too."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and module.affine:
                module.training = mode and module.weight.requires_grad
        if self.architecture.rank:
            self.backbone.eval()
        return self


def _backbone(a: Architecture, pretrained: bool, start: Start) -> Backbone:
    if not a.own:
        weights = start if isinstance(start, Path) else None
        return build_backbone(a.backbone, a.size, len(a.channels), a.regions, pretrained, weights)
    if not isinstance(start, nn.Module):
        raise BinoculaError(f"{a.backbone} needs Python: pass the module itself as backbone.")
    return Own(start, a.size, a.regions)


def as_input(pixels: Tensor) -> Tensor:
    """Prepared uint8 images (n, size, width, 3) as a network takes them."""
    return pixels.permute(0, 3, 1, 2).float() / 255
