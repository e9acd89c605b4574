"""The labels and patients of a checked cohort, as tensors by exam."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.data.cohort import Cohort
from binocula.data.covariates import Covariate, encode_covariates
from binocula.data.splits import assign_folds, strata_of
from binocula.model.pooling import Pool, photograph_table
from binocula.outcomes import Layout

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class TrainingSet:
    """The exams that have an image and a label; an eye's second photograph starts another.

    Attributes:
        slots: (exams, views); the cohort's row in each slot that has an image, else -1.
        mask: (exams, views); where there is an image.
        labels: (exams, outcomes); NaN where missing, or where the eye has no image.
        patients: a number for each exam's patient.
        covariate_names, digests: what tells an eye's photographs apart; digests are by row.
    """

    cohort: Cohort
    slots: Indices
    mask: Tensor
    labels: Tensor
    patients: Indices
    covariate_names: Sequence[str] = ()
    digests: Sequence[str] = ()

    @classmethod
    def of(
        cls, cohort: Cohort, covariates: Sequence[str] = (), digests: Sequence[str] = ()
    ) -> Self:
        slots = cohort.exams()
        slots = np.where(np.append(cohort.has_image, False)[slots], slots, -1)
        labels = cohort.outcomes(slots)
        usable = np.isfinite(labels).any(axis=1)
        slots, labels = slots[usable], labels[usable]
        patients = pd.factorize(cohort.rows["patient"].to_numpy()[slots.max(1)])[0]
        mask = torch.from_numpy(slots >= 0)
        return cls(cohort, slots, mask, torch.from_numpy(labels), patients, covariates, digests)

    @cached_property
    def photographs(self) -> pd.DataFrame:
        pictures = self.digests or self.cohort.rows["path"].tolist()
        return photograph_table(self.cohort, self.covariate_names, pictures)

    @property
    def layout(self) -> Layout:
        return self.cohort.layout

    @property
    def censored(self) -> Tensor:
        """(exams, outcomes): -1 or 1 where a label is only a limit. Learners take it as it is."""
        return torch.from_numpy(self.cohort.censored_outcomes(self.slots))

    @property
    def everyone(self) -> Indices:
        return np.arange(len(self.slots))

    def rows(self, exams: Indices) -> Indices:
        """The cohort's rows behind the exams' images."""
        return self.slots[exams][self.slots[exams] >= 0]

    def pool(self, exams: Indices) -> Pool:
        """The exams with each eye's photographs together, as calibration sees them."""
        return Pool.of(self.photographs, self.slots[exams], self.mask[exams])

    def labels_by_view(self, exams: Indices) -> Tensor:
        """(exams, views, targets); a label of the patient stands under each view."""
        return self.labels[exams][:, self.layout.columns]

    def unknown_outputs(self) -> Tensor:
        """(all exams, views, targets) of NaN, for a learner to fill."""
        return torch.full((*self.mask.shape, len(self.layout.targets)), torch.nan)

    def moments(self, exams: Indices) -> tuple[Tensor, Tensor]:
        """Each target's mean and SD; for a binary one, the logit of its share and 1."""
        labels = self.labels_by_view(exams).flatten(0, 1)
        mean, binary = labels.nanmean(0), torch.tensor([t.binary for t in self.layout.targets])
        spread = (labels - mean).square().nanmean(0).sqrt().clamp(min=1e-9)
        return mean.logit(1e-3).where(binary, mean).float(), spread.masked_fill(binary, 1).float()

    def folds(self, exams: Indices, count: int, seed: int) -> Indices:
        """The fold of each of `exams`, by patient and stratified on the rarest binary target."""
        return assign_folds(self.patients[exams], self.cohort.flags(self.slots[exams]), count, seed)

    def stratifies(self, count: int) -> bool:
        """Whether `folds` of everyone has any strata to keep."""
        return len(set(strata_of(self.patients, self.cohort.flags(self.slots), count))) > 1

    def covariates(self, names: Sequence[str], learn: Indices) -> tuple[list[Covariate], Tensor]:
        """The covariates as scaled on `learn`, and every exam's values (exams, views, width)."""
        cohort, rows = self.cohort, self.rows(learn)
        fitted = [Covariate.fit(name, cohort.column(name).iloc[rows]) for name in names]
        return fitted, torch.from_numpy(encode_covariates(fitted, cohort, self.slots)[0])
