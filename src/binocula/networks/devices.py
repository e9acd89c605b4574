"""Choosing a device, and moving tensors to it."""

import torch
from torch import Tensor

from binocula.errors import BinoculaError
from binocula.progress import say


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or the GPU if there is one. Under torchrun, this rank's GPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    try:
        device = torch.device(name) if name else accelerator or torch.device("cpu")
    except RuntimeError:
        raise BinoculaError(f"Unknown device {name!r}: try cpu, cuda, cuda:1 or mps.") from None
    present = accelerator and device.type == accelerator.type
    if device.type != "cpu" and not (
        present and (device.index or 0) < torch.accelerator.device_count()
    ):
        raise BinoculaError(f"This machine has no device {name}.")
    if device.type == "cuda" and (fault := _fault_of(device)):
        advice = (
            f"This PyTorch cannot use the GPU ({fault}). The README says how to get one that can."
        )
        if name or _under_torchrun():
            raise BinoculaError(advice)
        say(f"Note: running on the CPU. {advice}")
        return torch.device("cpu")
    if not _under_torchrun() or device.type == "cpu":
        return device
    if name not in (None, "cuda"):
        raise BinoculaError("Under torchrun each rank has its own device: use cpu or cuda.")
    if device.type == "cuda":
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")  # ranks cannot exchange other devices' tensors


def _fault_of(device: torch.device) -> str:
    """A wheel has kernels for some cards only, and says so when the first one runs."""
    try:
        ones = torch.ones(1, 1, 3, 3, device=device)
        torch.nn.functional.conv2d(ones + 1, ones).item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0]
    return ""


def _under_torchrun() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on Apple's GPUs BatchNorm's gradients are then wrong."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Without waiting, where that is safe: Apple's GPUs may read the source after it is freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")
