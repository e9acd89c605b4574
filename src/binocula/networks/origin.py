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


def hub_origin(source: str, config: Mapping[str, Any]) -> Origin:
    """Of weights that timm has just loaded, read from the download cache."""
    from huggingface_hub import try_to_load_from_cache

    repository, licence = config.get("hf_hub_id") or "", config.get("license") or NOT_STATED
    names = ("model.safetensors", config.get("hf_hub_filename") or "pytorch_model.bin")
    for name in names if repository else ():
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            file = Path(cached)  # snapshots/REVISION/NAME
            return Origin(
                name=repository,
                sha256=file_digest(file),
                revision=file.parent.name,
                licence=licence,
            )
    return Origin(name=source, licence=licence)
