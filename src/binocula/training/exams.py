"""A checked cohort as tensors, with what folds and methods can share computed once."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.data.cache import load_images
from binocula.data.checks import audit
from binocula.data.cohort import Cohort
from binocula.data.covariates import Covariate, encode_covariates
from binocula.data.problems import raise_stops, say_notes
from binocula.data.splits import assign_folds
from binocula.model.batches import Batch, ImageFunction, batch_size
from binocula.model.quality import measure, sketch
from binocula.networks.devices import choose_device, sent
from binocula.networks.network import Architecture, Network, as_input
from binocula.progress import track
from binocula.ranks import gather, share
from binocula.settings import Settings
from binocula.training import precision
from binocula.training.checkpoint import Checkpoint
from binocula.training.options import check_settings
from binocula.training.recipes import resolve

Indices = NDArray[np.int64]
_RESIDENT_BYTES = 2**28
_COPIED_AT_ONCE = 256


class Exams:
    """The exams that have an image and a label.

    Attributes:
        slots: (exams, views); the cohort's row in each slot that has an image, else -1.
        labels: (exams, outcomes); NaN where missing, or where the eye has no image.
        patients: a number for each exam's patient.
    """

    def __init__(self, cohort: Cohort, settings: Settings) -> None:
        self.settings, self.device = settings, choose_device(settings.device)
        check_settings(settings, cohort.layout)
        self.recipe = resolve(settings, cohort.layout)
        cohort = cohort.with_cutoff(self.recipe.cutoff)
        self.layout = cohort.layout
        self.images = load_images(cohort.rows["path"].tolist(), self.recipe.size, cohort.bit_depth)
        self.cohort = cohort = audit(cohort, self.images, settings.covariates)
        self.problems = cohort.problems
        raise_stops(self.problems)
        say_notes(self.problems)
        slots = cohort.exams()
        slots = np.where(np.append(cohort.has_image, False)[slots], slots, -1)
        labels = cohort.outcomes(slots)
        usable = np.isfinite(labels).any(axis=1)
        self.slots, self.labels = slots[usable], torch.from_numpy(labels[usable])
        self.mask = torch.from_numpy(self.slots >= 0)
        self.patients: Indices = pd.factorize(cohort.rows["patient"].to_numpy()[self.slots.max(1)])[
            0
        ]
        self.everyone: Indices = np.arange(len(self.slots))
        self.checkpoint = Checkpoint()
        self._resident: Tensor | None = None
        self._networks: dict[Architecture, Network] = {}
        self._features: dict[Architecture, NDArray[np.float32]] = {}
        self.measures = self.map(lambda images, _: measure(images), self.everyone)
        self.sketches = self.map(lambda images, _: sketch(images.cpu()), self.everyone)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_resident": None}

    def move_to(self, device: torch.device) -> None:
        if device != self.device:
            self.device, self._resident = device, None
            for network in self._networks.values():
                network.to(device)

    def batch(self, exams: Indices, mask: Tensor | None = None) -> Batch:
        mask = self.mask[exams] if mask is None else mask
        return Batch(as_input(self._pixels(self.slots[exams].T[mask.T.numpy()])), mask)

    @torch.no_grad()
    def map(self, function: ImageFunction, exams: Indices, what: str = "") -> Tensor:
        """A function of images, as (exams, views, ...) on the CPU. Ranks share the work."""
        step = max(1, batch_size(self.recipe.size, self.device) // len(self.layout.views))
        starts = share(range(0, len(exams), step))
        shown = track(starts, what, len(starts)) if what else starts
        parts = ((s, self.batch(exams[s : s + step]).run(function).cpu()) for s in shown)
        whole = torch.empty(0)
        for start, part in gather(parts):
            if not start:
                whole = part.new_empty(len(exams), *part.shape[1:])
            whole[start : start + step] = part
        return whole

    def pretrained(self, architecture: Architecture) -> Network:
        """A shared network; copy it before changing it."""
        if architecture not in self._networks:
            network = Network(architecture, self.layout, True, self.settings.weights)
            self._networks[architecture] = network.to(self.device).eval()
        return self._networks[architecture]

    def features(self, architecture: Architecture) -> Tensor:
        if architecture not in self._features:
            key = architecture.model_dump_json()
            if (features := self.checkpoint.load(key)) is None:
                network = self.pretrained(architecture)
                with precision.for_features(network, self.device):
                    features = self.map(network.features, self.everyone, "Features")
                self.checkpoint.save(key, features)
            self._features[architecture] = features.numpy()  # joblib shares arrays with workers
        return torch.from_numpy(self._features[architecture])

    def share_features(self) -> None:
        """Computes the frozen features now, so that worker processes need not."""
        if probe := self.recipe.probe:
            self.features(probe)
            if self.recipe.tuning:
                self.features(self.recipe.tuning.architecture)

    def folds(self, exams: Indices, count: int, seed: int) -> Indices:
        """The fold of each of `exams`, by patient and stratified on the rarest binary target."""
        names = [target.name for target in self.layout.reported if target.binary]
        flags = [np.append(self.cohort.label(name), np.nan)[self.slots[exams]] for name in names]
        worst = np.array([np.fmax.reduce(by_view, axis=1) for by_view in flags]).reshape(
            -1, len(exams)
        )
        return assign_folds(self.patients[exams], worst.T, count, seed)

    def covariates(self, learn: Indices) -> tuple[list[Covariate], Tensor]:
        """The covariates as scaled on `learn`, and every exam's values (exams, views, width)."""
        rows = self.slots[learn][self.slots[learn] >= 0]
        fitted = [
            Covariate.fit(n, self.cohort.column(n).iloc[rows]) for n in self.settings.covariates
        ]
        return fitted, torch.from_numpy(encode_covariates(fitted, self.cohort, self.slots)[0])

    def _pixels(self, rows: Indices) -> Tensor:
        """From the device if all images fit there, otherwise streamed from the cache."""
        if self._resident is None:
            room = _RESIDENT_BYTES
            if self.device.type == "cuda":
                room = torch.cuda.mem_get_info(self.device)[0] // 3
            if len(self.images) * 3 * self.recipe.size**2 > room:
                return torch.from_numpy(self.images[rows]).to(self.device)
            every = np.where(self.cohort.has_image, np.arange(len(self.images)), rows[0])
            shape = (len(every), self.recipe.size, self.recipe.size, 3)
            self._resident = torch.empty(shape, dtype=torch.uint8, device=self.device)
            for start in range(0, len(every), _COPIED_AT_ONCE):
                part = slice(start, start + _COPIED_AT_ONCE)
                self._resident[part] = torch.from_numpy(self.images[every[part]]).to(self.device)
        return self._resident[sent(torch.from_numpy(rows), self.device)]
