"""Where bfloat16 saves time in gradient steps. Frozen features and prediction never use it."""

import torch
from torch import nn
from torch.backends import cpu

from binocula.networks.backbones import Plain
from binocula.networks.network import Network


def for_steps(network: Network, device: torch.device) -> torch.autocast:
    """On a CPU, tiny networks and the gradients of depthwise convolutions lose by it."""
    slow = any(
        isinstance(module, Plain) or (isinstance(module, nn.Conv2d) and module.groups > 1)
        for module in network.modules()
    )
    gains = device.type != "cpu" or not slow
    return _bfloat16(device, gains and not network.architecture.own)  # it may not bear it


def _bfloat16(device: torch.device, wanted: bool) -> torch.autocast:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # The second test follows ATEN_CPU_CAPABILITY, where the first asks the hardware.
        wide = torch.cpu._is_avx512_bf16_supported() and cpu.get_cpu_capability() == "AVX512"
        native = device.type == "cpu" and wide
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and native)
