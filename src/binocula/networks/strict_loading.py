"""A file's weights into a timm feature extractor. timm itself would leave missing ones random."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from binocula.errors import BinoculaError


def load_strictly(
    body: nn.Module, whole: nn.Module, state: dict[str, Tensor], file: Path, source: str
) -> None:
    """`body` is the part of the network `whole` that gives features."""
    refusal = f"{file} does not hold the weights of {source}"
    remedy = "Give --backbone the timm name of the network that they were trained in."
    patches, expected = "patch_embed.proj.weight", whole.state_dict()
    if (
        patches in state.keys() & expected
        and state[patches].shape[2:] != expected[patches].shape[2:]
    ):
        raise BinoculaError(f"{refusal}: its patches have another size. {remedy}")
    # timm's own conversion renames the authors' tensors and resamples position embeddings.
    convert: Any = getattr(sys.modules[type(whole).__module__], "checkpoint_filter_fn", None)
    try:
        state = convert(state, whole) if convert else state
    except Exception as error:  # each conversion fails in its own way on another network's file
        raise BinoculaError(f"{refusal}. {remedy}") from error
    body = body.model if type(getattr(body, "model", None)) is type(whole) else body  # type: ignore[assignment]
    used, offered = body.state_dict(), {_flat(name): tensor for name, tensor in state.items()}
    found = {
        name: _with_channels(offered[_flat(name)], tensor)
        for name, tensor in used.items()
        if _flat(name) in offered
    }
    if fault := next(_faults(used, found), None) or next(_surplus(used, whole, state), None):
        raise BinoculaError(f"{refusal}: {fault}. {remedy}")
    body.load_state_dict(used | found)


def _flat(name: str) -> str:
    """A feature extractor calls `stages.0` `stages_0`."""
    return name.replace(".", "_")


def _with_channels(tensor: Tensor, wanted: Tensor) -> Tensor:
    """The first convolution, for a network that sees fewer than three colours."""
    from timm.models import adapt_input_conv

    if tensor.ndim == wanted.ndim == 4 and wanted.shape[1] < tensor.shape[1] == 3:
        return adapt_input_conv(wanted.shape[1], tensor)
    return tensor


def _faults(used: dict[str, Tensor], found: dict[str, Tensor]) -> Iterator[str]:
    for name, tensor in used.items():
        if name not in found:
            if not name.endswith("num_batches_tracked"):  # a counter that older files lack
                yield f"it lacks {name}"
        elif found[name].shape != tensor.shape:
            yield f"its {name} is {tuple(found[name].shape)}, not {tuple(tensor.shape)}"
        elif found[name].isnan().any():
            yield f"its {name} holds NaN"


def _surplus(used: dict[str, Tensor], whole: nn.Module, state: dict[str, Tensor]) -> Iterator[str]:
    """A deeper network's file can hold every tensor of a shallower one. Heads do not count."""
    known = {*whole.state_dict(), *dict(whole.named_buffers())}
    for name in sorted(state.keys() - known):
        part = name.partition(".")[0]
        if part == "reg_token" or any(_flat(own).startswith(f"{part}_") for own in used):
            yield f"that network has no {name}"
