"""One run of training: a checked cohort, a recipe, and what all its splits share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch

from binocula.data.cohort import Cohort
from binocula.data.images.cache import load_images
from binocula.data.problems import raise_stops, say_notes
from binocula.learners.checkpoint import Checkpoint
from binocula.learners.contract import checked
from binocula.learners.exam_images import ExamImages, reexported
from binocula.learners.features import FrozenFeatures
from binocula.learners.idle_options import check_settings
from binocula.learners.learner import Learner, Task, Trained
from binocula.learners.methods import Method
from binocula.learners.parent import Parent
from binocula.learners.recipes import Recipe, resolve
from binocula.learners.training_set import Indices, TrainingSet
from binocula.networks.devices import choose_device
from binocula.quality.appearance import Appearance, measure, sketch
from binocula.quality.checks import audit
from binocula.settings import Settings


@dataclass(frozen=True)
class Training:
    settings: Settings
    recipe: Recipe
    data: TrainingSet
    images: ExamImages
    copies: ExamImages | None
    appearance: Appearance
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
        device = choose_device(settings.device)
        recipe = resolve(settings, cohort.layout, learners, parent)
        check_settings(settings, recipe, cohort.layout)
        if parent:
            parent.check(cohort.layout)
            settings = parent.with_covariates(settings, cohort)
            cohort = replace(cohort, bit_depth=cohort.bit_depth or parent.description.bit_depth)
        stack = load_images(cohort.images, recipe.size, cohort.bit_depth, recipe.close_views)
        cohort = audit(cohort.with_cutoff(recipe.cutoff), stack, settings.covariates)
        raise_stops(cohort.problems)
        if parent:
            cohort = parent.without_known_patients(cohort, stack.digests)
        say_notes(cohort.problems)
        data = TrainingSet.of(cohort)
        images = ExamImages(stack, data, device)
        copies = reexported(images, recipe.copies) if recipe.copies else None
        appearance = Appearance(
            images.map(lambda batch, _: measure(batch), data.everyone),
            images.map(lambda batch, _: sketch(batch.cpu()), data.everyone),
        )
        features = FrozenFeatures(images, copies, settings.start, Checkpoint())
        return cls(
            settings, recipe, data, images, copies, appearance, features, Checkpoint(), parent
        )

    def resumable(self, checkpoint: Checkpoint) -> Self:
        features = FrozenFeatures(self.images, self.copies, self.settings.start, checkpoint)
        return replace(self, features=features, checkpoint=checkpoint)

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

    def run(self, task: Task, tested: Sequence[list[Trained]] = ()) -> list[list[Trained]]:
        """What each learner gives. Of a `tested` run, all is kept that does not refit."""
        results: list[list[Trained]] = []
        for number, learner in enumerate(self.recipe.learners if task.method.loss else ()):
            earlier = [trained for result in results for trained in result]
            kept = tested and not learner.refits
            results.append(
                tested[number] if kept else checked(learner, replace(task, earlier=earlier))
            )
        return results
