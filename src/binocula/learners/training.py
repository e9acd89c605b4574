"""One run of training: a checked cohort, a recipe, and what all its splits share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from binocula.data.cohort import Cohort
from binocula.data.images.cache import load_images
from binocula.data.problems import raise_stops, say_notes
from binocula.learners.checkpoint import Checkpoint
from binocula.learners.contract import checked
from binocula.learners.exam_images import ExamImages, reexported
from binocula.learners.feature_cache import cached_map
from binocula.learners.features import FrozenFeatures
from binocula.learners.idle_options import check_settings
from binocula.learners.learner import Learner, Task, Trained
from binocula.learners.methods import Method
from binocula.learners.parent import Parent
from binocula.learners.recipes import Recipe, resolve
from binocula.learners.training_set import Indices, TrainingSet
from binocula.networks.devices import choose_device
from binocula.networks.network import Architecture, Network
from binocula.quality.appearance import MEASURES, SKETCH, Appearance
from binocula.quality.checks import audit
from binocula.quality.feature_space import telling
from binocula.settings import Settings


@dataclass(frozen=True)
class Training:
    settings: Settings
    recipe: Recipe
    data: TrainingSet
    images: ExamImages
    copies: ExamImages | None
    appearance: Appearance
    copies_appearance: Appearance | None
    features: FrozenFeatures
    checkpoint: Checkpoint
    parent: Parent | None = None

    @classmethod
    def start(
        cls,
        cohort: Cohort,
        settings: Settings,
        learners: Sequence[Learner] = (),
        parent: Parent | None = None,
    ) -> Self:
        """Reads the images and makes every check. `learners` replace the recipe's."""
        device, cohort = choose_device(settings.device), cohort.with_events(settings.event)
        recipe = resolve(settings, cohort.layout, learners, parent)
        check_settings(settings, recipe, cohort.layout)
        if parent:
            cohort = parent.with_grades(cohort)
            parent.check(cohort.layout)
            settings = parent.with_covariates(settings, cohort)
            cohort = replace(cohort, bit_depth=cohort.bit_depth or parent.description.bit_depth)
        stack = load_images(cohort.images, recipe.size, cohort.bit_depth, recipe.close_views)
        cohort = audit(cohort.with_cutoff(recipe.cutoff), stack, settings.covariates)
        raise_stops(cohort.problems)
        if parent:
            cohort = parent.without_known_patients(cohort, stack.digests)
        say_notes(cohort.problems)
        data = TrainingSet.of(cohort, settings.covariates, stack.digests)
        images = ExamImages(stack, data, device)
        copies = reexported(images, recipe.copies) if recipe.copies else None
        appearances = _appearance(images), _appearance(copies) if copies else None
        features = FrozenFeatures(images, copies, settings.start)
        return cls(
            settings, recipe, data, images, copies, *appearances, features, Checkpoint(), parent
        )

    def resumable(self, checkpoint: Checkpoint) -> Self:
        return replace(self, checkpoint=checkpoint)

    def move_to(self, device: torch.device) -> None:
        if device != self.images.device:
            self.images.move_to(device)
            self.features.move_to(device)
            if self.copies:
                self.copies.move_to(device)

    def task(self, learn: Indices, test: Indices, seed: int, method: Method) -> Task:
        return Task(
            self.data,
            self.images,
            self.features,
            self.checkpoint,
            learn,
            test,
            seed,
            method,
            copies=self.copies,
            parent=self.parent,
        )

    def seen_by(self, trained: Sequence[Trained]) -> Appearance:
        """Every exam's appearance, with the first network's features if it learnt from no exam."""
        if not (source := self._frozen_source(trained)):
            return self.appearance
        return replace(self.appearance, features=self.features.sample(source))

    def copies_seen_by(
        self, trained: Sequence[Trained], exams: Indices
    ) -> tuple[Appearance, Tensor] | None:
        """As `seen_by`, for the copies of `exams`, with the mask of those that there are."""
        if not (self.copies and (appearance := self.copies_appearance)):
            return None
        if source := self._frozen_source(trained):
            changes = self.features.changes(source, self.data.everyone, 1)
            assert changes is not None
            features = self.features.sample(source).clone()
            features[self.copies.mask] += telling(trained[0].networks[0], changes)
            appearance = replace(appearance, features=features)
        return appearance[exams], self.copies.mask[exams]

    def _frozen_source(self, trained: Sequence[Trained]) -> Architecture | Network | None:
        if not trained:
            return None
        if self.parent:
            return self.parent.networks[0][0]
        first = trained[0].networks[0]
        asked = (one for learner in self.recipe.learners for one in learner.frozen())
        return next((a for a in asked if self.features.network(a).backbone is first.backbone), None)

    def run(self, task: Task, tested: Sequence[list[Trained]] = ()) -> list[list[Trained]]:
        """What each learner gives. Of a `tested` run, all is kept that does not refit."""
        results: list[list[Trained]] = []
        for number, learner in enumerate(self.recipe.learners if task.method.loss else ()):
            earlier = [trained for result in results for trained in result]
            kept = tested and not learner.refits
            results.append(
                tested[number] if kept else checked(learner, replace(task, earlier=earlier))
            )
        self.features.make_room()  # for calibration
        return results


def _appearance(images: ExamImages) -> Appearance:
    """Of all exams, with zeros where there is no image."""
    exams: Indices = np.flatnonzero(images.mask.any(1))

    def seen(batch: Tensor, _: Sequence[int]) -> Tensor:
        found = Appearance.of(batch.cpu())
        return torch.cat([found.measures, found.sketches.flatten(1), found.offsets[:, None]], 1)

    widths = [len(MEASURES), 2 * SKETCH**2, 1]
    found = cached_map(images, seen, "appearance", sum(widths), exams)
    every = found.new_zeros(len(images.mask), *found.shape[1:])
    every[exams] = found
    measures, sketches, offsets = every.split(widths, dim=2)
    sketches = sketches.unflatten(2, (2, SKETCH, SKETCH))
    return Appearance(measures, sketches, offsets[..., 0], every[..., :0])
