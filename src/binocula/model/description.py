"""The contents of `model.json`."""

from importlib.metadata import version

from binocula.data.covariates import Covariate
from binocula.data.images import PREPROCESSING
from binocula.model.calibration import Calibration
from binocula.model.guard import Guard
from binocula.networks.network import Architecture
from binocula.outcomes import Layout, Record

FORMAT_VERSION = 1


class Learner(Record):
    """`networks` of one architecture, whose outputs are averaged."""

    architecture: Architecture
    networks: int


class Provenance(Record):
    """What the model learnt from, and how well it did on patients held out from it."""

    recipe: str
    seed: int
    patients: int
    images: dict[str, int]
    simulated: bool
    label_ranges: dict[str, tuple[float, float]]
    test_patients: int = 0
    performance: dict[str, dict[str, float]] = {}  # noqa: RUF012
    findings: list[str] = []  # noqa: RUF012
    recalibration_patients: int = 0


class Description(Record):
    """`thresholds` are the risks above which a binary target is called positive."""

    format_version: int = FORMAT_VERSION
    preprocessing: str = PREPROCESSING
    size: int
    layout: Layout
    covariates: list[Covariate]
    learners: list[Learner]
    fused: bool
    calibration: Calibration
    thresholds: dict[str, float]
    guard: Guard
    provenance: Provenance
    libraries: dict[str, str]


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("binocula", "torch", "timm", "pillow", "numpy")}
