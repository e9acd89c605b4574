"""OUCopula's residual adapters: for each view, a 1×1 convolution beside each 3×3 one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from binocula.errors import BinoculaError


class ByView(nn.Module):
    """Its batch holds the views one after another, and `counts` says how many images each has."""

    counts: Sequence[int] = ()


class AdaptedConv(ByView):
    """A shared convolution plus each view's own, summed before the shared BatchNorm.

    A 1×1 kernel is the centre of a 3×3 one, so the two are added and applied as one.
    """

    def __init__(self, shared: nn.Conv2d, views: int) -> None:
        super().__init__()
        self.shared = shared
        self.weight = nn.Parameter(torch.zeros(views, *shared.weight.shape[:2]))
        self.bias = nn.Parameter(torch.zeros(views, shared.out_channels))

    def forward(self, images: Tensor) -> Tensor:
        conv = self.shared
        weights = conv.weight + functional.pad(self.weight[..., None, None], (1, 1, 1, 1))
        biases = self.bias if conv.bias is None else self.bias + conv.bias
        parts = zip(images.split(list(self.counts)), weights, biases, strict=True)
        return torch.cat(
            [
                functional.conv2d(*part, conv.stride, conv.padding, conv.dilation, conv.groups)
                for part in parts
                if part[0].shape[0] != 0
            ]
        )


def add_adapters(backbone: nn.Module, views: int) -> None:
    """Adapts every 3×3 convolution after the stem, starting from no change."""
    convolutions = [(name, m) for name, m in backbone.named_modules() if type(m) is nn.Conv2d]
    adaptable = [
        (name, conv)
        for name, conv in convolutions[1:]
        if conv.kernel_size == (3, 3) and conv.padding_mode == "zeros"
    ]
    if not adaptable:
        raise BinoculaError("Adapters need a backbone with 3×3 convolutions, such as resnet-small.")
    for name, conv in adaptable:
        backbone.set_submodule(name, AdaptedConv(conv, views))


def route(backbone: nn.Module, counts: Sequence[int]) -> None:
    for module in backbone.modules():
        if isinstance(module, ByView):
            module.counts = counts
