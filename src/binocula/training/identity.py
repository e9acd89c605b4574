"""Everything that a training's result depends on. Work is resumed only if it is the same."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from binocula.training.exams import Exams
from binocula.training.recipes import Recipe


def identity_of(exams: Exams, **design: object) -> dict[str, Any]:
    """As JSON would give it back."""
    identity = design | asdict(exams.settings) | {"data": _fingerprint(exams)}
    del identity["device"]
    identity["weights"] = _weights_digests(exams.settings.weights)
    identity["recipe details"] = TypeAdapter(Recipe).dump_python(exams.recipe, mode="json")
    return json.loads(json.dumps(identity))


def _weights_digests(weights: Path | None) -> list[str]:
    if weights is None:
        return []
    files = sorted(weights.glob("*.safetensors")) if weights.is_dir() else [weights]
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


def _fingerprint(exams: Exams) -> str:
    cohort = exams.cohort
    texts = [exams.layout.model_dump_json(), exams.images.digests, cohort.rows["patient"].tolist()]
    texts += [cohort.column(name).tolist() for name in exams.settings.covariates]
    numbers = exams.slots.tobytes() + exams.labels.nan_to_num(1e300).numpy().tobytes()
    return hashlib.sha256(json.dumps(texts).encode() + numbers).hexdigest()
