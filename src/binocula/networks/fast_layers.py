"""The same layers, by a faster route on x86 processors.

PyTorch gives float32 matrix products to MKL, and so too 1×1 convolutions on one thread. Only oneDNN
uses AMD processors' widest instructions, which can double the speed there.
"""

import platform

import torch
from torch import Tensor, nn
from torch.nn import functional

_PAYS = platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()


def _applies(values: Tensor) -> bool:
    plain = torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting()
    return not plain and _PAYS and values.is_cpu and values.dtype == torch.float32


def _pointwise(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.mkldnn_convolution(maps, weight, bias, (0, 0), (1, 1), (1, 1), 1)


class TokenLinear(nn.Linear):
    def forward(self, tokens: Tensor) -> Tensor:
        if not (_applies(tokens) and tokens.ndim == 3):
            return super().forward(tokens)
        image = tokens[:, None].permute(0, 3, 1, 2)
        return _pointwise(image, self.weight[..., None, None], self.bias)[:, :, 0].mT


class Pointwise(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        if self.training or not _applies(maps):
            return super().forward(maps)
        return _pointwise(maps, self.weight, self.bias)


class DenseGelu(nn.GELU):
    """Only a contiguous tensor gets the fast kernel; a channels-last one can be seen as such."""

    def forward(self, values: Tensor) -> Tensor:
        if values.ndim != 4 or values.is_contiguous() or not _applies(values):
            return functional.gelu(values)
        return functional.gelu(values.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def speed_up(body: nn.Module) -> None:
    from timm.layers import GELU

    for module in body.modules():
        if type(module) is nn.Linear:
            module.__class__ = TokenLinear
        elif type(module) is nn.Conv2d:
            shape = module.kernel_size, module.stride, module.padding, module.groups
            if shape == ((1, 1), (1, 1), (0, 0), 1):
                module.__class__ = Pointwise
        for name, child in module.named_children():
            if type(child) is GELU:
                setattr(module, name, DenseGelu())
