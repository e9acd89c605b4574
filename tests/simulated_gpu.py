"""A CUDA device made of CPU memory, which refuses what a real one would.

A tensor is on the device if its storage is marked. Every call into torch is watched: mixing the
two sides fails, and so does reading the device's memory as an array. It cannot show that a kernel
exists, nor anything that happens inside autograd.
"""

from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

GPU = torch.device("cuda", 0)
# They take only a shape or a type from their other tensors, or copy between devices.
_FROM_THE_FIRST = {"copy_", "view_as", "expand_as", "reshape_as", "__deepcopy__"}


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "simulated", False)


def _marked(tensor):
    tensor.untyped_storage().simulated = True
    return tensor


class SimulatedGpu(TorchFunctionMode):
    """A batch of more than `capacity` images runs out of memory in its first convolution."""

    def __init__(self, capacity=None):
        super().__init__()
        self.capacity, self.convolutions, self.overflows = capacity, 0, 0

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda") and isinstance(args[0], Tensor):
            return self._moved(name, *args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if name == "__set__" or name.startswith(("_parse_to", "_has_compatible")):
            return function(*args, **kwargs)
        if (device := kwargs.get("device")) is not None:
            there, kwargs["device"] = torch.device(device).type == "cuda", "cpu"
            found = function(*args, **kwargs)
            found = found.clone() if any(found is tensor for tensor in tensors) else found
            return _marked(found) if there else found
        there = self._side(name, args, tensors)
        found = function(*args, **kwargs)
        if there:
            own = {id(tensor.untyped_storage()) for tensor in tensors}
            tree_map_only(Tensor, lambda t: id(t.untyped_storage()) in own or _marked(t), found)
        return found

    def _side(self, name, args, tensors):
        there = any(map(on_gpu, tensors))
        if not there:
            return False
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in _FROM_THE_FIRST or name.startswith("new_"):
            return on_gpu(args[0])
        if name in ("__getitem__", "__setitem__"):
            indices = [leaf for leaf in tree_leaves(args[1]) if isinstance(leaf, Tensor)]
            if not indices:
                return on_gpu(args[0])
            if on_gpu(args[0]):  # a GPU's tensor takes indices from either side
                tensors = [t for t in tensors if all(t is not index for index in indices)]
        # A single number may stay on the CPU, unless it is written to.
        stray = [
            t
            for t in tensors
            if not on_gpu(t) and (t.ndim or (t is args[0] and name[-1] == "_" != name[-2]))
        ]
        if stray:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if name == "conv2d":
            self._convolve(len(args[0]))
        return True

    def _convolve(self, images):
        self.convolutions += 1
        if self.capacity and images > self.capacity:
            self.overflows += 1
            raise torch.OutOfMemoryError("CUDA out of memory")

    def _attribute(self, getter, tensor):
        name, found = getter.__self__.__name__, getter(tensor)
        if not on_gpu(tensor):
            return found
        if name == "grad" and found is not None:
            return _marked(found)
        return {"device": GPU, "is_cuda": True, "is_cpu": False}.get(name, found)

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        device, dtype = (GPU if name == "cuda" else torch.device("cpu")), None
        if name == "to" and args and isinstance(args[0], Tensor):
            device, dtype = (GPU if on_gpu(args[0]) else torch.device("cpu")), args[0].dtype
        elif name == "to":
            device, dtype = torch._C._nn._parse_to(*args, **kwargs)[:2]
        there = on_gpu(tensor) if device is None else device.type == "cuda"
        found = tensor.to(dtype or tensor.dtype, copy=copy or there != on_gpu(tensor))
        return _marked(found) if there else found


@contextmanager
def simulated_gpu(monkeypatch, capacity=None, free=2**33):
    with monkeypatch.context() as patch:
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
        patch.setattr(torch.accelerator, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "mem_get_info", lambda *_: (free, 2**33))
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
        patch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
        for method in (
            "_accelerator_graph_capture_health_check",
            "_cuda_graph_capture_health_check",
        ):
            patch.setattr(torch.optim.Optimizer, method, lambda _: None, raising=False)
        with SimulatedGpu(capacity) as gpu:
            yield gpu
