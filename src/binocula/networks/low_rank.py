"""A frozen transformer's adapters: low-rank updates of attention, and a bottleneck a view."""

import re

import torch
from torch import Tensor, nn
from torch.nn import functional

from binocula.errors import BinoculaError
from binocula.networks.adapters import ByView

_QUERY_KEY_VALUE = re.compile(r"[qkv]+(_proj)?")


class LowRankLinear(nn.Module):
    """A frozen linear layer, plus a product of two thin matrices that all views share."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = _random(rank, frozen.in_features)
        self.up = nn.Parameter(torch.zeros(frozen.out_features, rank))

    @property
    def weight(self) -> Tensor:
        """Some of timm's attention layers apply this themselves, in place of `forward`."""
        return self.frozen.weight + self.up @ self.down

    def forward(self, tokens: Tensor) -> Tensor:
        shared: Tensor = self.frozen(tokens)
        return shared + tokens @ self.down.T @ self.up.T


class AdaptedMlp(ByView):
    """A block's frozen MLP, plus each view's own bottleneck beside it."""

    def __init__(self, frozen: nn.Module, rank: int, views: int) -> None:
        super().__init__()
        self.frozen, width = frozen, next(iter(_linear_layers(frozen).values())).in_features
        self.down = _random(views, rank, width)
        self.up = nn.Parameter(torch.zeros(views, width, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        # Some transformers put each image's windows along the batch.
        by_image = tokens.reshape(sum(self.counts), -1, tokens.shape[-1])
        parts = zip(by_image.split(list(self.counts)), self.down, self.up, strict=True)
        own = torch.cat([functional.gelu(part @ down.T) @ up.T for part, down, up in parts])
        shared: Tensor = self.frozen(tokens)
        return shared + own.reshape_as(shared)


def freeze_and_adapt(backbone: nn.Module, name: str, rank: int, views: int) -> None:
    """Adapts every block, starting from no change. With no `views`, only its attention."""
    blocks = [module for module in backbone.modules() if _is_block(module)]
    if not blocks:
        raise BinoculaError(
            f"--recipe cevit needs a vision transformer whose blocks have attn and mlp layers, as "
            f"timm's do, and {name} has none. Use --backbone dinov2-small, or --recipe default."
        )
    backbone.requires_grad_(False)
    for block in blocks:
        for projection, layer in _projections(block).items():
            block.set_submodule(f"attn.{projection}", LowRankLinear(layer, rank))
    # After all the shared ones, which so start alike with and without these.
    for block in blocks if views else ():
        block.mlp = AdaptedMlp(block.get_submodule("mlp"), rank, views)


def _is_block(module: nn.Module) -> bool:
    children = dict(module.named_children())
    return children.keys() >= {"attn", "mlp"} and bool(
        _projections(module) and _linear_layers(children["mlp"])
    )


def _projections(block: nn.Module) -> dict[str, nn.Linear]:
    layers = _linear_layers(block.get_submodule("attn"))
    return {name: layer for name, layer in layers.items() if _QUERY_KEY_VALUE.fullmatch(name)}


def _linear_layers(module: nn.Module) -> dict[str, nn.Linear]:
    return {name: layer for name, layer in module.named_children() if isinstance(layer, nn.Linear)}


def _random(*shape: int) -> nn.Parameter:
    """As a linear layer starts."""
    bound = shape[-1] ** -0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
