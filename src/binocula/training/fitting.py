"""From trained networks to a calibrated model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from binocula.model.calibration import Readings, calibrate
from binocula.model.description import Description, Learner, Provenance, library_versions
from binocula.model.guard import Guard
from binocula.model.model import Model
from binocula.model.pictures import KnownPictures
from binocula.model.quality import DIFFICULTY
from binocula.model.skill import unskilled_targets
from binocula.model.thresholds import choose_thresholds
from binocula.training.exams import Exams, Indices
from binocula.training.learners import Trained
from binocula.training.methods import Method


@dataclass(frozen=True)
class Fitted:
    """A model's description and networks, and the readings of every exam."""

    description: Description
    trained: Sequence[Trained]
    readings: Readings

    def model(self) -> Model:
        return Model(self.description, [trained.networks for trained in self.trained])

    def with_thresholds_of(self, tested: "Fitted") -> "Fitted":
        """A report's sensitivity and specificity hold at the thresholds that were tested."""
        kept = {"thresholds": tested.description.thresholds}
        return replace(self, description=self.description.model_copy(update=kept))


def assemble(exams: Exams, trained: Sequence[Trained], learn: Indices, method: Method) -> Fitted:
    """Calibrates on the exams of `learn` that no network saw."""
    layout, mask = exams.layout, exams.mask
    covariates, values = exams.covariates(learn)
    if method.name == "mean":
        covariates, values = [], values[..., :0]
    outputs = torch.cat(
        [values[..., :0], *(learner.outputs.double() for learner in trained)], dim=2
    )
    difficulty = exams.measures[..., DIFFICULTY] * bool(trained)
    readings = Readings(outputs, mask, values, difficulty)
    held_out = learn[outputs[learn].isfinite().all(dim=(1, 2)).numpy()]
    fused = not trained or exams.recipe.fused
    labels = exams.labels[held_out]
    calibration, means = calibrate(
        readings[held_out], labels, exams.patients[held_out], layout, fused, not method.separate
    )
    description = Description(
        size=exams.recipe.size,
        bit_depth=exams.images.bit_depth,
        layout=layout,
        covariates=covariates,
        learners=[
            Learner(architecture=t.networks[0].architecture, networks=len(t.networks))
            for t in trained
        ],
        fused=fused,
        calibration=calibration,
        thresholds=choose_thresholds(calibration, readings[held_out], means, labels, layout),
        unskilled=unskilled_targets(means, labels, exams.patients[held_out], layout),
        guard=Guard.fit(exams.measures[learn], exams.sketches[learn], mask[learn], layout.eyes),
        provenance=_provenance(exams, learn),
        libraries=library_versions(),
        pictures=KnownPictures.of(
            [exams.images.digests[r] for r in exams.slots[learn].flat if r >= 0]
        ),
    )
    return Fitted(description, trained, readings)


def _provenance(exams: Exams, learn: Indices) -> Provenance:
    layout = exams.layout
    labels = exams.labels[learn][:, layout.columns].flatten(0, 1).numpy()
    ranges = zip(layout.targets, np.nanmin(labels, 0), np.nanmax(labels, 0), strict=True)
    return Provenance(
        recipe=exams.settings.recipe,
        seed=exams.settings.seed,
        patients=len(set(exams.patients[learn])),
        images=dict(zip(layout.views, exams.mask[learn].sum(0).tolist(), strict=True)),
        simulated=exams.cohort.simulated,
        label_ranges={
            target.name: (low, high) for target, low, high in ranges if not target.binary
        },
    )
