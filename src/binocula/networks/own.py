"""A user's own module as a backbone. Only copies of it are ever run or changed."""

import hashlib
from collections.abc import Mapping, Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from binocula.errors import BinoculaError
from binocula.networks.backbones import Backbone, pool_maps
from binocula.networks.origin import Origin

_GIVES = (
    "A backbone takes images (n, 3, size, size) and gives features (n, d), tokens (n, t, d), "
    "square maps (n, d, h, h), or a list of these."
)


class Own(Backbone):
    """Layers that the user froze stay frozen."""

    def __init__(self, module: nn.Module, size: int, regions: bool) -> None:
        super().__init__()
        self.body, self.side, self.regions = _copied(module), size, regions
        config = getattr(module, "pretrained_cfg", None) or {}
        self.mean, self.std = config.get("mean", self.mean), config.get("std", self.std)
        parts = self._tried(size)
        self.spatial = all(part.ndim == 4 for part in parts)
        self.widths = [
            part.shape[1]
            for part in parts
            for _ in range(self._pooled(part).shape[1] // part.shape[1])
        ]
        self.origin = Origin(
            name=f"your own {type(module).__name__}",
            sha256=_weights_digest(self.body),
            parameters=sum(parameter.numel() for parameter in self.body.parameters()),
        )
        self.train()

    def forward(self, images: Tensor) -> list[Tensor]:
        """Each part has its features on the second axis."""
        return [_features_second(part) for part in _listed(self.body(images))]

    def pool(self, maps: Sequence[Tensor]) -> Tensor:
        return torch.cat([self._pooled(part) for part in maps], dim=1)

    def memory_format(self, device: torch.device) -> torch.memory_format:
        """Channels-last would break a module that calls `view`."""
        return torch.contiguous_format

    def thaw(self) -> None:
        pass

    def _pooled(self, part: Tensor) -> Tensor:
        if part.ndim == 4:
            return pool_maps([part], self.regions)
        return part.float() if part.ndim == 2 else part.float().mean(2)

    @torch.no_grad()
    def _tried(self, size: int) -> list[Tensor]:
        """Its output for a few trial images, once it has passed every check."""
        name, images = type(self.body).__name__, trial_images(size)
        with torch.random.fork_rng(devices=[]):
            for count in (len(images), 1):
                shape = tuple(images[:count].shape)
                try:
                    parts = _listed(self.body(images[:count].clone()))
                except Exception as error:  # the user's code may raise anything
                    cause = str(error).strip().partition("\n")[0][:200]
                    raise BinoculaError(
                        f"Your {name} fails on images {shape}: {type(error).__name__}: {cause}. "
                        f"{_GIVES} size= sets the side."
                    ) from error
                if fault := _fault(parts, count):
                    raise BinoculaError(f"For images {shape}, your {name} gives {fault}. {_GIVES}")
            parts, again = self(images.clone()), self(images.clone())
        if not torch.allclose(self.pool(parts), self.pool(again), rtol=1e-4, atol=1e-5):
            raise BinoculaError(
                f"Your {name} gives other features each time, even after eval(). Let its dropout "
                "or noise depend on self.training."
            )
        return list(parts)


def trial_images(size: int) -> Tensor:
    """Three fixed images in [0, 1], the same on every machine."""
    steps = torch.arange(9 * size**2, dtype=torch.float64).view(3, 3, size, size)
    return (0.5 + 0.25 * (steps * 0.7).sin() + 0.25 * (steps * 2 / size**2).cos()).float()


@torch.no_grad()
def fingerprint(module: nn.Module, size: int) -> list[str]:
    """Its weights, which of them learn, and roughly what its code makes of them."""
    own = Own(module, size, regions=False).eval()
    features = own.pool(own(trial_images(size)))
    frozen = [name for name, weight in own.body.named_parameters() if not weight.requires_grad]
    return [_weights_digest(own.body), f"{features.abs().mean():.3g} of {own.widths}", *frozen]


def _copied(module: nn.Module) -> nn.Module:
    name = type(module).__name__
    if any(nn.parameter.is_lazy(weight) or weight.is_meta for weight in module.parameters()):
        raise BinoculaError(f"Your {name} has layers without weights yet. Run it once first.")
    try:
        return deepcopy(module).cpu().float().eval()
    except Exception as error:  # whatever the module holds may refuse
        raise BinoculaError(f"Your {name} must allow copy.deepcopy: {error}") from error


def _weights_digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in module.state_dict().items():
        if not isinstance(tensor, Tensor):
            raise BinoculaError(f"Your module's state_dict must hold only tensors, unlike {name}.")
        digest.update(f"{name}{tuple(tensor.shape)}".encode() + tensor.numpy().tobytes())
    return digest.hexdigest()


def _listed(output: Tensor | Sequence[Tensor] | Mapping[str, Tensor]) -> list[Tensor]:
    if isinstance(output, Mapping):
        return list(output.values())
    return list(output) if isinstance(output, list | tuple) else [output]  # type: ignore[list-item]


def _features_second(part: Tensor) -> Tensor:
    last = part.ndim == 3 or (part.ndim == 4 and part.shape[2] != part.shape[3])
    return part.movedim(-1, 1) if last else part


def _fault(parts: Sequence[object], count: int) -> str | None:
    for part in parts:
        if not isinstance(part, Tensor):
            return f"a {type(part).__name__}"
        if part.ndim not in (2, 3, 4) or len(part) != count or not part.numel():
            return f"the shape {tuple(part.shape)}"
        if part.ndim == 4 and part.shape[2] not in (part.shape[1], part.shape[3]):
            return f"maps that are not square, {tuple(part.shape)}"
        if not part.is_floating_point() or not part.isfinite().all():
            return "values that are not finite floats"
    return None if parts else "nothing"
