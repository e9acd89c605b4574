import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import binocula
from binocula import BinoculaError
from binocula.learners.fitting import assemble
from binocula.learners.gradient import objectives
from binocula.learners.gradient.augmentation import augment
from binocula.learners.gradient.epochs import OthersChoice
from binocula.learners.methods import METHODS
from binocula.learners.recipes import resolve
from binocula.learners.training import Training
from binocula.learners.training_set import TrainingSet
from binocula.settings import Settings

PAPER = {"recipe": "oucopula", "size": 16, "epochs": 1}


def test_the_published_schedules(cohort):
    recipe = resolve(Settings(recipe="oucopula"), cohort.layout)
    warm_up, main = recipe.learners[0].warm_up, recipe.learners[0].main
    assert (recipe.size, recipe.cutoff, recipe.learners[0].batch, warm_up.epochs, main.epochs) == (
        224,
        -8,
        16,
        120,
        60,
    )
    assert [warm_up.rate * warm_up.factor(epoch + 0.9) for epoch in (24, 25, 50)] == [
        1e-2,
        5e-3,
        2.5e-3,
    ]
    assert main.rate * main.factor(20.1) == 5e-4
    assert (
        resolve(Settings(recipe="cecnn"), cohort.layout).learners[0].architecture.channels == "rg"
    )


@pytest.mark.parametrize("recipe", ["quick", "default", "oucopula"])
def test_test_patients_labels_change_no_prediction(edited, quick, tuned, recipe):
    def predictions(change):
        tuned = quick | {"recipe": "default", "epochs": 1, "size": 32}
        options = {"quick": quick | {"size": 32}, "default": tuned, "oucopula": PAPER}[recipe]
        training = Training.start(
            binocula.read_cohort(edited(change), "al,long"),
            Settings.of(**options, covariates="age"),
        )
        learn, test = np.split(training.data.everyone, [60])
        task = training.task(learn, test, 0, METHODS["copula"])
        fitted = assemble(training, task, training.run(task))
        return fitted.description, fitted.inputs[test].outputs

    def scramble(table):
        table.loc[120:, ["se", "al", "long"]] = np.c_[
            -table["al"][120:], table["al"][120:] + 5, 1 - table["long"][120:]
        ]
        return table.drop(columns="se")

    (first, outputs), (second, changed) = predictions(lambda table: table), predictions(scramble)
    assert first == second
    assert outputs.isfinite().all()
    assert torch.equal(outputs, changed)


def test_the_papers_network_learns_and_keeps_its_best_epoch(tmp_path):
    sheet = binocula.simulate("rr", tmp_path, patients=1200)
    training = Training.start(
        binocula.read_cohort(sheet), Settings(recipe="cecnn", backbone="simulation", epochs=8)
    )
    data, (learner,) = training.data, training.recipe.learners
    task = training.task(data.everyone, data.everyone[:0], 0, METHODS["empirical"])
    (trained,), valid = learner.train(task), learner.validation(task)
    kept = training.images.map(trained.networks[0], valid)
    loss = (kept[:, 0] - data.labels[valid]).square().sum(1).mean().item()
    assert loss == pytest.approx(min(trained.curves[1].valid), rel=1e-4)
    assert loss < 0.8 * data.labels.var(0).sum()


def test_no_patient_is_calibrated_at_an_epoch_that_they_chose(cohort):
    data = TrainingSet.of(cohort)
    choice = OthersChoice(data, data.everyone[:3])
    for epoch, losses in enumerate(torch.tensor([[0.0, 2, 2], [9, 1, 1], [9, 3, 3]])):
        choice.consider(torch.full((3, 2, 2), float(epoch)), lambda own, x=losses: x[own].mean())
    assert choice.outputs[:, 0, 0].tolist() == [1, 0, 0]  # the first patient alone made 0 the best


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table[table["eye"] == "OS"],
        lambda table: table.drop(columns="eye"),
        lambda table: table.rename(columns={"eye": "view"}).replace({"OD": "front", "OS": "side"}),
        lambda table: table.drop(range(0, 90, 7)).assign(
            al=lambda t: t["al"].where(t.index % 3 > 0)
        ),
        lambda table: table[:24],
    ],
    ids=["left eyes only", "no eyes", "named views", "gaps", "twelve patients"],
)
@pytest.mark.parametrize("recipe", ["quick", "oucopula"])
def test_other_shapes_of_cohort(edited, quick, change, recipe):
    path = edited(lambda table: change(table[:90]))
    options = quick | {"size": 32} if recipe == "quick" else PAPER
    model = binocula.train(binocula.read_cohort(path, "al,age,long"), holdout=0, **options)
    table = model.predict(path)
    assert len(table) == len(pd.read_csv(path))
    assert (
        (table["al_low"] < table["al"])
        & table["al"].between(15, 40)
        & table["long_prob"].between(0, 1)
    ).all()


def test_all_bad_data_is_listed_before_training(edited, tmp_path, sheet):
    (tmp_path / "cut.jpg").write_bytes((sheet.parent / "images/S00001_OD.jpg").read_bytes()[:900])

    def spoil(table):
        shutil.copy(table["image"][4], tmp_path / "copy.jpg")
        table.loc[[0, 1, 2], "image"] = ["cut.jpg", "gone.jpg", "copy.jpg"]
        return table.assign(al=24, long=0)

    with pytest.raises(BinoculaError) as error:
        binocula.train(binocula.read_cohort(edited(spoil), "al,long"))
    for expected in (
        "cut.jpg",
        "gone.jpg",
        "patient S00002",
        "patient S00003",
        "al is constant",
        "one class only",
    ):
        assert expected in str(error.value)
    with pytest.raises(BinoculaError, match="too few patients: 4"):
        binocula.train(binocula.read_cohort(edited(lambda table: table[:8]), "al"))


def test_a_loss_that_turns_non_finite_stops_training(edited):
    cohort = binocula.read_cohort(
        edited(lambda table: table.assign(vast=table["al"] * 1e30)), "vast"
    )
    with pytest.raises(BinoculaError, match="loss became"):
        binocula.train(cohort, **PAPER)


def test_the_published_formula_does_not_estimate_rho(tmp_path):
    sheet = binocula.simulate("rc", tmp_path, patients=1500, rho=0.7)
    cohort, oracle = binocula.read_cohort(sheet), pd.read_csv(tmp_path / "oracle.csv")
    outputs = torch.tensor(np.c_[oracle["y1"], torch.tensor(oracle["y2"]).logit(1e-7)])
    labels = torch.tensor(cohort.values.to_numpy())
    found = [
        objectives.make_objective(loss, cohort.layout, outputs, labels, None)
        .copula.correlation[0, 1]
        .item()
        for loss in ("copula", "copula-published")
    ]
    assert found == pytest.approx([0.7, -0.82], abs=0.06)


def test_augmentation_differs_by_image_and_never_zooms():
    images = torch.zeros(16, 3, 64, 64)
    images[..., 22:42, 22:42] = 1
    changed = augment(images, flip=True)[:, 0]
    areas = changed.sum((1, 2)) / changed.amax((1, 2))
    assert len(changed.amax((1, 2)).unique()) == 16
    assert areas.tolist() == pytest.approx([400] * 16, rel=0.02)
