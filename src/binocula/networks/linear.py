"""Transformers' linear layers as 1×1 convolutions, where that is faster.

On x86, PyTorch gives float32 matrix products to MKL and convolutions to oneDNN. Only oneDNN uses
AMD processors' widest instructions, which nearly doubles the speed there.
"""

import platform

import torch
from torch import Tensor, nn
from torch.nn import functional

_PAYS = platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()


class TokenLinear(nn.Linear):
    def forward(self, tokens: Tensor) -> Tensor:
        plain = torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting()
        if plain or not (_PAYS and tokens.is_cpu and tokens.ndim == 3):
            return super().forward(tokens)
        image = tokens[:, None].permute(0, 3, 1, 2)
        return functional.conv2d(image, self.weight[..., None, None], self.bias)[:, :, 0].mT


def speed_up_linear_layers(body: nn.Module) -> None:
    for module in body.modules():
        if type(module) is nn.Linear:
            module.__class__ = TokenLinear
