"""Everything that a training's result depends on. Work is resumed only if it is the same."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from binocula.learners.training import Training
from binocula.model.description import library_versions


def identity_of(training: Training, **design: object) -> dict[str, Any]:
    """As JSON would give it back."""
    identity = design | asdict(training.settings) | {"data": _fingerprint(training)}
    del identity["device"]
    identity["weights"] = _weights_digests(training.settings.weights)
    identity["recipe details"] = training.recipe.details(training.data.layout)
    identity["libraries"] = library_versions()
    return json.loads(json.dumps(identity))


def _weights_digests(weights: Path | None) -> list[str]:
    if weights is None:
        return []
    files = sorted(weights.glob("*.safetensors")) if weights.is_dir() else [weights]
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


def _fingerprint(training: Training) -> str:
    data, cohort, digests = training.data, training.data.cohort, training.images.stack.digests
    texts = [data.layout.model_dump_json(), digests, cohort.rows["patient"].tolist()]
    texts += [cohort.column(name).tolist() for name in training.settings.covariates]
    numbers = data.slots.tobytes() + data.labels.nan_to_num(1e300).numpy().tobytes()
    return hashlib.sha256(json.dumps(texts).encode() + numbers).hexdigest()
