"""Bands of a continuous target's measured value."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from binocula.evaluation.jackknife import Array, Mask
from binocula.evaluation.subgroups import MIN_PATIENTS
from binocula.outcomes import AL, SE, Target

MEASURED = "measured"
_CLINICAL = {SE: [-9.0, -6.0, -3.0, -0.5], AL: [22.0, 24.0, 26.0, 28.0]}


def bands(target: Target, truth: Array, patients: NDArray[np.int64]) -> dict[str, Mask]:
    """Each band's cases, from the lowest. One of too few patients joins its neighbour."""
    edges = list(_CLINICAL.get(target.name) or _quartiles(truth))
    closed_below = target.name == AL  # a long eye is 26 mm or more, a myopic one -6 D or less
    while edges:
        band = np.digitize(truth, edges, right=not closed_below)
        members = [band == index for index in range(len(edges) + 1)]
        sizes = [len(np.unique(patients[inside])) for inside in members]
        if min(sizes) >= MIN_PATIENTS:
            return dict(zip(_labels(edges, target.unit, closed_below), members, strict=True))
        del edges[min(int(np.argmin(sizes)), len(edges) - 1)]
    return {}


def _quartiles(truth: Array) -> list[float]:
    """Rounded, so that each label says exactly where its band ends."""
    quartiles = np.quantile(truth, [0.25, 0.5, 0.75])
    spread = np.ptp(quartiles) or np.ptp(truth) or 1
    return np.unique(quartiles.round(1 - int(np.floor(np.log10(spread))))).tolist()


def _labels(edges: list[float], unit: str, closed_below: bool) -> list[str]:
    ends = [f"{edge:z.12g}".replace("-", "−") for edge in edges]
    under, between, over = ("<", "{} to < {}", "≥") if closed_below else ("≤", "> {} to {}", ">")
    inner = [between.format(*pair) for pair in pairwise(ends)]
    labels = [f"{under} {ends[0]}", *inner, f"{over} {ends[-1]}"]
    return [f"{label} {unit}".rstrip() for label in labels]
