"""Where a network's first weights came from, for the model card."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from binocula.outcomes import Record

NOT_STATED = "not stated"


class Origin(Record):
    """`name` is never a path. `parameters` counts those of a user's own module."""

    name: str
    sha256: str = NOT_STATED
    revision: str = NOT_STATED
    licence: str = NOT_STATED
    parameters: int | None = None


def file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def downloaded(repository: str, name: str = "model.safetensors") -> Path | None:
    """The file in the download cache, as snapshots/REVISION/NAME."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name) if repository else None
    return Path(cached) if isinstance(cached, str) else None


def hub_origin(source: str, config: Mapping[str, Any]) -> Origin:
    """Of weights that timm has just loaded, read from the download cache."""
    repository, licence = config.get("hf_hub_id") or "", config.get("license") or NOT_STATED
    names = ("model.safetensors", config.get("hf_hub_filename") or "pytorch_model.bin")
    for name in names:
        if file := downloaded(repository, name):
            return Origin(
                name=repository,
                sha256=file_digest(file),
                revision=file.parent.name,
                licence=licence,
            )
    return Origin(name=source, licence=licence)
