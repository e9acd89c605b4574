"""Everything that a training's result depends on. Work is resumed only if it is the same."""

import hashlib
import json
from dataclasses import fields
from typing import Any

from torch import nn

from binocula.data.images.cache import ImageStack
from binocula.learners.training import Training
from binocula.model.description import library_versions
from binocula.networks.network import Start
from binocula.networks.origin import file_digest
from binocula.networks.own import fingerprint
from binocula.settings import Settings


def identity_of(training: Training, **design: object) -> dict[str, Any]:
    """As JSON would give it back."""
    settings = {option.name: getattr(training.settings, option.name) for option in fields(Settings)}
    identity = design | settings | {"data": data_fingerprint(training)}
    del identity["device"]
    identity["weights"] = _weights_digests(training.settings.start, training.recipe.size)
    identity["recipe details"] = training.recipe.details(training.data.layout)
    identity["libraries"] = library_versions()
    return json.loads(json.dumps(identity))


def _weights_digests(start: Start, size: int) -> list[str]:
    if start is None:
        return []
    if isinstance(start, nn.Module):
        return fingerprint(start, size)
    files = sorted(start.glob("*.safetensors")) if start.is_dir() else [start]
    return [file_digest(file) for file in files if file.is_file()]


def data_fingerprint(training: Training, stack: ImageStack | None = None) -> str:
    data, cohort = training.data, training.data.cohort
    digests = (stack or training.images.stack).digests
    # What format 1 lacked is left out where it is unused, so that its studies are still known.
    later: dict[str, Any] = {"events": True, "targets": {"__all__": {"grades"}}}
    texts = [data.layout.model_dump_json(exclude=later), digests, cohort.rows["patient"].tolist()]
    texts += [cohort.column(name).tolist() for name in training.settings.covariates]
    texts += [list(target.grades) for target in data.layout.targets if target.grades]
    texts += [data.censored.tolist()] * bool(data.censored.any())
    numbers = data.slots.tobytes() + data.labels.nan_to_num(1e300).numpy().tobytes()
    return hashlib.sha256(json.dumps(texts).encode() + numbers).hexdigest()
