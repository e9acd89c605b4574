"""How the test patients were kept apart, in words for the methods paragraph."""

from collections.abc import Iterator, Sequence

from binocula.evaluation import frozen
from binocula.evaluation.splits import HOLDOUT_PARTS, Split
from binocula.evaluation.study_results import StudyResults
from binocula.learners.training_set import TrainingSet
from binocula.model.card import training_summary
from binocula.model.description import Description
from binocula.phrases import listed

_STRATIFIED = ", stratified on the rarest binary outcome"


def holdout_text(data: TrainingSet, split: Split, condition: str) -> Iterator[str]:
    """`condition` named the test exams; without one they were drawn."""
    everyone, tested = len(set(data.patients)), len(set(data.patients[split.test]))
    drawn = "drawn at random" + _STRATIFIED * data.stratifies(min(HOLDOUT_PARTS, everyone))
    chosen = f"chosen by the condition {condition}" if condition else drawn
    yield (
        f"Of {everyone:,} patients, {tested:,} were test patients, {chosen}. They took no part in "
        "fitting the model that was tested."
    )
    if both := len(split.on_both_sides(data)):
        yield f"Of these, {both:,} also had exams that did not meet it, which were left out."


def random_folds_text(data: TrainingSet, folds: int, repeats: int, methods: int) -> Iterator[str]:
    repeated = f", repeated {repeats} times" * (repeats > 1)
    yield f"Accuracy was estimated by {folds}-fold cross-validation{repeated}."
    yield f"Folds were drawn by patient{_STRATIFIED * data.stratifies(folds)}."
    yield "All methods shared the folds and seeds." * (methods > 1)


def named_folds_text(data: TrainingSet, column: str, splits: Sequence[Split]) -> Iterator[str]:
    yield (
        f"Each of the {len(splits)} values of {column} was tested in turn, by a model that learnt "
        "from the patients with no exam under that value. The predictions were then pooled."
    )
    if both := len(set().union(*(split.on_both_sides(data) for split in splits))):
        yield f"Patients with exams under several values: {both:,}."


def learning_curve_text(smaller: Sequence[Split]) -> str:
    shares = [f"{share}%" for share in sorted({split.share for split in smaller})]
    return (
        f"For the learning curve, the model was fitted again on nested samples of {listed(shares)} "
        "of each fold's learning patients, and tested on the same patients."
    )


def validation_text(
    description: Description, study: StudyResults, recalibrate: bool
) -> Iterator[str]:
    yield "The model was applied unchanged."
    yield training_summary(description, accuracy=False).replace("Trained", "It was trained", 1)
    yield "It was trained on simulated images." * description.provenance.simulated
    if given := list(study.design.given):
        yield (
            f"Each prediction was conditioned on the measured {listed(given)}, where that was "
            "known and contradicted neither the photograph nor the other measured values."
        )
    yield "The baseline mean is that of the tested patients' own labels."
    if frozen.NO_IMAGE in study.methods:
        yield (
            f"The baseline {frozen.NO_IMAGE} was fitted to the tested patients too, from "
            f"{listed([*study.design.covariates, *given])} alone."
        )
    elif given or study.design.covariates:
        yield "Too few patients had every label for a baseline without images."
    if frozen.RECALIBRATED in study.methods:
        yield (
            f"For the method {frozen.RECALIBRATED}, the patients were divided into {frozen.FOLDS} "
            "folds, and each was predicted by the same networks after calibration on the others."
        )
    elif recalibrate:
        yield "The patients were too few to estimate what recalibration changes."
