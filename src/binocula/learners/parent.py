"""The model that a training starts from: what it fixes, and what it says of the new exams."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from binocula.calibration.calibration import Errors
from binocula.calibration.fusion import fusion_inputs
from binocula.calibration.prior import ErrorPrior, Prior
from binocula.calibration.shapes import Positive
from binocula.data.cohort import Cohort
from binocula.data.covariates import encode_covariates
from binocula.data.fields import field_of
from binocula.data.problems import Problem
from binocula.errors import BinoculaError
from binocula.learners.features import FrozenFeatures
from binocula.learners.training_set import Indices, TrainingSet
from binocula.model.description import Ancestor
from binocula.model.model import Model
from binocula.networks.network import Network
from binocula.outcomes import Layout
from binocula.progress import say
from binocula.quality.checks import label_problems
from binocula.settings import Settings

UNRECORDED = (
    "The earlier model keeps no full record of its training pictures. If it learnt from these "
    "patients, the figures flatter the new model and its intervals are too narrow."
)


class Parent:
    """Holds a copy of the networks, so that the caller's model stays as and where it is."""

    def __init__(self, model: Model) -> None:
        self.description, self.networks = (
            model.description,
            [[n.eval() for n in group] for group in deepcopy(model.networks)],
        )
        made = model.description.provenance
        patients = made.patients + made.recalibration_patients
        itself = Ancestor(checksum=model.checksum, recipe=made.recipe, patients=patients)
        self.lineage = [itself, *made.lineage]
        self.patients = sum(ancestor.patients for ancestor in self.lineage)
        self._features: dict[Network, Tensor] = {}

    def targets(self, layout: Layout) -> list[int | None]:
        """Where it has each of the layout's targets, if it does."""
        own = {field_of(name): t for t, name in enumerate(self.description.layout.names)}
        return [own.get(field_of(name)) for name in layout.names]

    def with_grades(self, cohort: Cohort) -> Cohort:
        """A small clinic may not have seen every grade that this model knows."""
        targets, own = list(cohort.layout.targets), self.description.layout.targets
        for at, t in enumerate(self.targets(cohort.layout)):
            if t is not None and set() < set(targets[at].grades) < set(own[t].grades):
                targets[at] = targets[at].model_copy(update={"grades": own[t].grades})
        return replace(cohort, layout=cohort.layout.model_copy(update={"targets": tuple(targets)}))

    def check(self, layout: Layout) -> None:
        own = self.description.layout
        if (own.views, own.eyes) != (layout.views, layout.eyes):
            raise BinoculaError(
                f"--from: that model takes {_views(own)}, and this sheet has {_views(layout)}. "
                "Give the sheet the same, or leave out --from."
            )
        for target, t in zip(layout.targets, self.targets(layout), strict=True):
            if t is not None and own.targets[t].grades not in ((), target.grades) and target.grades:
                raise BinoculaError(
                    f"--from: that model's {target.name} lacks some of this sheet's grades. Give "
                    f"it another name, as in --column new={target.name} --targets new:ordinal."
                )
            if t is not None and own.targets[t].kind != target.kind:
                raise BinoculaError(
                    f"--from: that model predicts {own.targets[t].request}, and here it is "
                    f"{target.request}. Name it alike in --targets, or rename the column."
                )

    def with_covariates(self, settings: Settings, cohort: Cohort) -> Settings:
        """Unless others are named, its own covariates stay, as far as the sheet has them."""
        names = [covariate.name for covariate in self.description.covariates]
        if settings.covariates:
            return settings
        offered = set(cohort.cells) - {field_of(name) for name in cohort.layout.names}
        kept = tuple(n for n in names if field_of(n) in offered and cohort.column(n).any())
        if lost := [name for name in names if name not in kept]:
            say(f"Note: the new model does without the covariates {', '.join(lost)}.")
        return replace(settings, covariates=kept)

    def without_known_patients(self, cohort: Cohort, digests: Sequence[str]) -> Cohort:
        """Its errors on patients whom it learnt from are too small to test or calibrate with."""
        pictures, patients = self.description.pictures, cohort.rows["patient"]
        if not pictures.complete:
            say(f"Note: {UNRECORDED}")
        known = patients.isin(patients[pictures.among(digests)]).to_numpy() & cohort.has_image
        if not known.any():
            return cohort
        rows = np.flatnonzero(known).tolist()
        cohort = cohort.without_images(rows)
        for problem in label_problems(cohort):
            raise BinoculaError(
                f"--from: that model learnt from {patients[known].nunique():,} of these patients "
                f"already. Without them, {problem.message} Add new patients, or leave out --from."
            )
        kind = "image of a patient known to the earlier model"
        notes = [Problem(kind, cohort.where(row), "left out.", False) for row in rows]
        return replace(cohort, problems=(*cohort.problems, *notes))

    def features(self, frozen: FrozenFeatures) -> dict[Network, Tensor]:
        """Each network's, (all exams, views, width)."""
        self._features = {n: frozen.of(n) for group in self.networks for n in group}
        return self._features

    @torch.no_grad()
    def outputs(self, network: Network) -> Tensor:
        """(all exams, views, its own targets), once `features` has run."""
        features = self._features[network]
        outputs: Tensor = deepcopy(network.head).cpu()(features.flatten(0, 1))
        return outputs.unflatten(0, features.shape[:2])

    def prior(self, data: TrainingSet, covariates: Sequence[str], exams: Indices) -> Prior:
        """For the pooled `exams`. Its covariates that are not among `covariates` count as gaps."""
        calibration, places = self.description.calibration, self.targets(data.layout)
        groups = [torch.stack([self.outputs(n) for n in group]).mean(0) for group in self.networks]
        pool = data.pool(exams)
        outputs = pool.mean(torch.cat(groups, dim=2).double()[exams])
        mask = torch.from_numpy(pool.slots >= 0)
        values = [outputs[..., :0]]
        for covariate in self.description.covariates:
            if field_of(covariate.name) in map(field_of, covariates):
                encoded = encode_covariates([covariate], data.cohort, pool.stating)[0]
                values.append(torch.from_numpy(encoded))
            else:
                values.append(outputs.new_full((*mask.shape, covariate.width), torch.nan))
        inputs = fusion_inputs(outputs, mask, torch.cat(values, dim=2))[0]
        weights = torch.tensor(calibration.fusion.weights, dtype=torch.float64)
        means = torch.einsum("evi,sti->sevt", inputs, weights)
        unknown = torch.full_like(means[..., 0], torch.nan)
        return Prior(
            torch.stack([unknown if t is None else means[..., t] for t in places], dim=3),
            [None if t is None else calibration.error_scales[t] for t in places],
            [self._error_prior(errors, data.layout) for errors in calibration.errors],
            self.patients,
        )

    def _error_prior(self, errors: Errors, layout: Layout) -> ErrorPrior | None:
        own, places = self.description.layout, self.targets(layout)
        shared = {
            j: int(own.columns[v, place])
            for j, (v, t) in enumerate(layout.outcomes)
            if (place := places[t]) is not None
            and not isinstance(self.description.calibration.shape(place, own), Positive)
            and own.targets[place].per_view == layout.targets[t].per_view
        }
        if not shared:
            return None
        errors = errors.reordered(list(shared.values()))
        scales = torch.tensor(errors.scales, dtype=torch.float64)
        return ErrorPrior([*shared], scales, scales.new_tensor(errors.correlation), self.patients)


def _views(layout: Layout) -> str:
    if layout.view_column is None:
        return "one image an exam, with no column for the eye"
    return f"the {layout.view_column}s {', '.join(layout.views)}"
