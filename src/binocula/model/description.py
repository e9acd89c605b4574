"""The contents of `model.json`."""

from importlib.metadata import version

from binocula.calibration.calibration import Calibration
from binocula.calibration.referral_curves import ReferralCurve
from binocula.data.covariates import Covariate
from binocula.data.images.preparation import PREPROCESSING
from binocula.networks.network import Architecture
from binocula.networks.origin import Origin
from binocula.outcomes import HIGH_MYOPIA, Layout, Record
from binocula.quality.familiarity import Familiarity
from binocula.quality.known_pictures import KnownPictures

FORMAT_VERSION = 3


class Ensemble(Record):
    """`networks` of one architecture, whose outputs are averaged.

    `origin` is None for random first weights, and in format 1.
    """

    architecture: Architecture
    networks: int
    origin: Origin | None = None


class Ancestor(Record):
    """A model that training started from. `checksum` is of its description and weights."""

    checksum: str
    recipe: str
    patients: int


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
    lineage: list[Ancestor] = []  # noqa: RUF012  # its parent first


class Description(Record):
    """`thresholds` are the risks above which a binary target is called positive.

    `unskilled` names the targets that held-out patients showed to be predicted no better than by
    their mean. Format 1 lacks it, and formats 1 and 2 lack `referral_curves`.
    """

    format_version: int = FORMAT_VERSION
    preprocessing: str = PREPROCESSING
    size: int
    bit_depth: int | None = None  # of the 16-bit training files that declared none
    layout: Layout
    covariates: list[Covariate]
    ensembles: list[Ensemble]
    calibration: Calibration
    thresholds: dict[str, float]
    unskilled: list[str] | None = None
    referral_curves: list[ReferralCurve] | None = None
    familiarity: Familiarity
    provenance: Provenance
    libraries: dict[str, str]
    pictures: KnownPictures = KnownPictures()

    @property
    def close_views(self) -> bool:
        return any(group.architecture.crops != ("whole",) for group in self.ensembles)

    @property
    def cautions(self) -> list[str]:
        """What every prediction of this model must say."""
        names = self._unskilled_in_test() if self.unskilled is None else self.unskilled
        labels = [self.layout.label(name) if name == HIGH_MYOPIA else name for name in names]
        caution = f"the model predicts {', '.join(labels)} no better than the mean"
        return [f"{caution}, as far as held-out patients show"] if names else []

    def _unskilled_in_test(self) -> list[str]:
        made, names = self.provenance, []
        findings = dict(zip(self.layout.names, made.findings, strict=False))
        for name in self.layout.names:
            scores = made.performance.get(name, {})
            useless = scores.get("r2", 1) <= 0 or scores.get("auc", 1) <= 0.5
            if useless or "not detectably better" in findings.get(name, ""):
                names.append(name)
        return names


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("binocula", "torch", "timm", "pillow", "numpy")}
