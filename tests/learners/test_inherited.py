import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import binocula
from binocula.calibration.prior import ErrorPrior
from binocula.calibration.regression import regress
from binocula.cli import main
from binocula.errors import BinoculaError
from binocula.learners.fitting import assemble
from binocula.learners.identity import identity_of
from binocula.learners.methods import default_method
from binocula.learners.parent import Parent
from binocula.learners.training import Training
from binocula.model.prediction import run_networks
from binocula.settings import Settings

FORMAT_1 = Path(__file__).parents[1] / "formats" / "v1" / "model"


@pytest.fixture(scope="module")
def table(sheet):
    return pd.read_csv(sheet).assign(image=lambda t: [str(sheet.parent / i) for i in t["image"]])


@pytest.fixture(scope="module")
def read(table, tmp_path_factory):
    def cohort(rows, targets="se,al"):
        path = tmp_path_factory.mktemp("part") / "labels.csv"
        rows.to_csv(path, index=False)
        return binocula.read_cohort(path, targets)

    return cohort


@pytest.fixture(scope="module")
def parent(table, sheet, quick, tmp_path_factory):
    table[:120].to_csv(sheet.parent / "first.csv", index=False)
    cohort = binocula.read_cohort(sheet.parent / "first.csv", "se,al")
    out = tmp_path_factory.mktemp("parent") / "model"
    return binocula.train(cohort, holdout=0, cutoff=-5, covariates="age", out=out, **quick)


def test_shifted_labels_are_followed_and_known_patients_left_out(parent, table, read):
    before = parent.predict(read(table[120:]), accept_unfamiliar=True)
    shifted = table.assign(se=table["se"] + 4)
    child = binocula.train(read(shifted), holdout=0, from_model=parent)
    alone = binocula.train(read(shifted[120:]), holdout=0, **{"from": parent.folder})
    assert child.description.calibration == alone.description.calibration
    assert child.description.provenance.patients == 30
    after = child.predict(read(table[120:]), accept_unfamiliar=True)
    assert after["se"].mean() == pytest.approx(shifted["se"][120:].mean(), abs=0.3)
    assert after["al"].corr(before["al"]) > 0.95
    assert before.equals(parent.predict(read(table[120:]), accept_unfamiliar=True))
    assert len(child.description.pictures.hashes) == 180
    with pytest.raises(BinoculaError, match="learnt from 30 of these patients"):
        binocula.train(read(table[120:]), from_model=child)


@pytest.mark.usefixtures("no_figures")
def test_the_command_records_lineage_and_spares_the_parent(parent, table, tmp_path, capsys):
    table[120:].drop(columns="age").to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "c.toml").write_text(f"from = {json.dumps(str(parent.folder))}")
    command = ["train", str(tmp_path / "new.csv"), "--targets", "se,long", "--out"]
    main([*command, str(tmp_path / "child"), "--config", str(tmp_path / "c.toml")])
    child = binocula.load(tmp_path / "child").description
    (ancestor,) = child.provenance.lineage
    assert (ancestor.recipe, ancestor.patients) == ("quick", 60)
    assert ancestor == Parent(parent).lineage[0]
    assert (child.size, child.layout.cutoff, child.provenance.simulated) == (96, -5, True)
    for name in ("model.json", "README.md", "report.html"):
        text = (tmp_path / "child" / name).read_text("utf-8")
        assert ancestor.checksum[:12] in text
        assert parent.folder.parent.name not in text
    with pytest.raises(SystemExit):
        main([*command, str(parent.folder), "--from", str(parent.folder), "--overwrite"])
    assert not binocula.load(parent.folder).description.provenance.lineage


@pytest.mark.parametrize("kind", ["format 1", "oucopula"])
def test_the_new_networks_give_the_outputs_that_were_calibrated(kind, table, read):
    if kind == "format 1":
        start = binocula.load(FORMAT_1)
    else:
        start = binocula.train(read(table[:40]), recipe=kind, size=32, epochs=1, holdout=0)
    cohort = read(table[120:], "al,long,age")
    training = Training.start(cohort, Settings(), parent=Parent(start))
    assert training.parent.lineage[0].checksum in json.dumps(identity_of(training))
    everyone = training.data.everyone
    task = training.task(everyone[:24], everyone[24:], 0, default_method(Settings()))
    fitted = assemble(training, task, training.run(task))
    seen = run_networks(fitted.description, fitted.model().networks, cohort, refusing=False)
    torch.testing.assert_close(
        seen.inputs.outputs[24:], fitted.inputs.outputs[24:], atol=0.05, rtol=0
    )


@pytest.mark.parametrize(
    "option", [{"recipe": "quick"}, {"size": 64}, {"epochs": 2}, {"cutoff": -8}, {"backbone": "x"}]
)
def test_options_that_cannot_act_are_refused(parent, cohort, option):
    with pytest.raises(BinoculaError, match=f"--{min(option)} would have no effect: --from"):
        binocula.train(cohort, from_model=parent, **option)


def test_a_prior_on_weights_is_ridge_regression_on_its_residuals():
    rng = np.random.default_rng(0)
    inputs, labels, prior = rng.normal(size=(30, 3)), rng.normal(size=30), rng.normal(size=3)
    expected = np.linalg.solve(inputs.T @ inputs + 7 * np.eye(3), inputs.T @ labels + 7 * prior)
    found = regress(inputs, labels, np.arange(30), np.full(3, 7.0), False, prior)
    np.testing.assert_allclose(found.weights, expected)


def test_errors_keep_the_prior_only_while_the_data_agree(cohort):
    earlier = torch.tensor([[1, 0.8], [0.8, 1]]).double()
    prior, labels = ErrorPrior([0, 2], torch.ones(2).double(), earlier, 1000), torch.zeros(40, 4)

    def shrunk(scale, rho):
        own = torch.full((4, 4), rho).double().fill_diagonal_(1)
        scales, correlation = prior.shrink(
            torch.full((4,), scale), own, labels, torch.ones(len(labels)).double(), cohort.layout
        )
        assert torch.linalg.eigvalsh(correlation).min() > 0
        torch.testing.assert_close(correlation.diagonal(), torch.ones(4).double())
        return float(scales[0]), float(scales[1]), float(correlation[0, 2])

    assert shrunk(1.1, 0.75) == pytest.approx((1, 1.1, 0.8), abs=0.01)
    assert shrunk(2.0, 0.0) == pytest.approx((2, 2, 0), abs=0.03)
