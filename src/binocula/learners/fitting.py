"""From trained networks to a calibrated model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from binocula.calibration.calibration import CalibrationInputs
from binocula.learners.learner import Task, Trained
from binocula.learners.training import Training
from binocula.learners.training_set import Indices
from binocula.model.assembly import calibrated_parts
from binocula.model.description import Description, Ensemble, Provenance, library_versions
from binocula.model.model import Model
from binocula.quality.appearance import Appearance
from binocula.quality.familiarity import Familiarity
from binocula.quality.known_pictures import KnownPictures


@dataclass(frozen=True)
class Fitted:
    """A model's description and networks, and what is known of every photograph."""

    description: Description
    trained: Sequence[Trained]
    inputs: CalibrationInputs
    appearance: Appearance

    def model(self) -> Model:
        return Model(self.description, [trained.networks for trained in self.trained])

    def with_thresholds_of(self, tested: "Fitted") -> "Fitted":
        """A report's sensitivity and specificity hold at the thresholds that were tested."""
        kept = {"thresholds": tested.description.thresholds}
        return replace(self, description=self.description.model_copy(update=kept))


def assemble(
    training: Training, task: Task, results: Sequence[list[Trained]], kept: bool = False
) -> Fitted:
    """Calibrates what the learners gave, on the task's learning exams that no network saw."""
    data, learn, method = training.data, task.learn, task.method
    trained = [group for result in results for group in result]
    names = () if method.name == "mean" else training.settings.covariates
    covariates, values = data.covariates(names, learn)
    outputs = torch.cat([values[..., :0], *(group.outputs.double() for group in trained)], dim=2)
    appearance, pool = training.seen_by(trained), data.pool(learn)
    difficulty = appearance.difficulty * bool(trained)
    inputs = CalibrationInputs(outputs, data.mask, values, difficulty)
    patients = np.zeros(len(pool.slots), np.int64)
    patients[pool.photographs["exam"]] = data.patients[learn][pool.photographs["take"]]
    stack, parent = training.images.stack, training.parent
    pictures = parent.description.pictures if parent else KnownPictures(complete=True)
    description = Description(
        size=training.recipe.size,
        bit_depth=stack.bit_depth or (parent.description.bit_depth if parent else None),
        layout=data.layout,
        covariates=covariates,
        ensembles=[
            Ensemble(
                architecture=group.networks[0].architecture,
                networks=len(group.networks),
                origin=group.networks[0].backbone.origin,
            )
            for group in trained
        ],
        provenance=_provenance(training, learn),
        libraries=library_versions(),
        pictures=pictures.including([stack.digests[row] for row in data.rows(learn)]),
        familiarity=Familiarity.fit(
            appearance[learn],
            data.mask[learn],
            data.patients[learn],
            data.layout.eyes,
            training.copies_seen_by(trained, learn),
        ),
        **calibrated_parts(
            pool.inputs(outputs[learn], difficulty[learn], covariates, data.cohort),
            torch.from_numpy(data.cohort.outcomes(pool.slots)),
            patients,
            data.layout,
            fused=not trained or training.recipe.fused,
            fellow=not method.separate,
            prior=parent.prior(data, names, learn) if parent and trained else None,
            censored=torch.from_numpy(data.cohort.censored_outcomes(pool.slots)),
            kept=kept,
        ),
    )
    return Fitted(description, trained, inputs, appearance)


def _provenance(training: Training, learn: Indices) -> Provenance:
    data, layout, parent = training.data, training.data.layout, training.parent
    return Provenance(
        recipe=training.recipe.name,
        seed=training.settings.seed,
        patients=len(set(data.patients[learn])),
        images=dict(zip(layout.views, data.mask[learn].sum(0).tolist(), strict=True)),
        simulated=data.cohort.simulated or bool(parent and parent.description.provenance.simulated),
        lineage=parent.lineage if parent else [],
        label_ranges=_label_ranges(training, learn),
    )


def _label_ranges(training: Training, learn: Indices) -> dict[str, tuple[float, float]]:
    """A parent's labels count too."""
    data, parent, ranges = training.data, training.parent, {}
    earlier = parent.description.provenance.label_ranges if parent else {}
    for target, labels in zip(
        data.layout.targets, data.labels_by_view(learn).unbind(2), strict=True
    ):
        if target.kind == "continuous":
            values = np.append(labels.numpy(), earlier.get(target.name, ()))
            ranges[target.name] = np.nanmin(values), np.nanmax(values)
    return ranges
