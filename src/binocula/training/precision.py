"""Where gradient steps are faster in bfloat16. The head and the likelihood never use it."""

import torch
from torch import nn

from binocula.networks.backbones import Plain
from binocula.networks.network import Network


def mixed_precision(network: Network, device: torch.device) -> torch.autocast:
    if device.type == "cuda":
        pays = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        pays = device.type == "cpu" and _cpu_has_bfloat16() and not any(map(_slow, network.modules()))
    return torch.autocast(device.type, torch.bfloat16, enabled=pays)


def _cpu_has_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def _slow(module: nn.Module) -> bool:
    """On a CPU, tiny networks and the gradients of depthwise convolutions lose by it."""
    depthwise = isinstance(module, nn.Conv2d) and module.groups > 1 and module.weight.requires_grad
    return depthwise or isinstance(module, Plain)
