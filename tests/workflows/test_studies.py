import re
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import binocula
from binocula import BinoculaError
from binocula.evaluation.splits import random_folds
from binocula.learners.training_set import TrainingSet


def value(study, method, target, metric, column="value"):
    return study.metrics.set_index(["method", "target", "metric", "group"]).loc[
        (method, target, metric, "all"), column
    ]


def test_no_patient_crosses_a_split_and_a_rare_class_is_spread(edited):
    def visits(table):
        return table.drop(columns="sex").assign(
            patient=table.index // 6,
            visit=table.index // 2 % 3,
            long=1 * (table.index // 2 % 18 == 0),
        )

    exams = TrainingSet.of(binocula.read_cohort(edited(visits), "al,long"))
    splits = list(random_folds(exams, 5, 2, 0))
    for split in splits:
        assert not set(exams.patients[split.learn]) & set(exams.patients[split.test])
        assert exams.labels[split.test, 1].sum() == 1
    assert sorted(np.concatenate([split.test for split in splits[:5]])) == list(range(90))
    assert set(splits[0].test) != set(splits[5].test)


def test_shuffled_labels_give_chance(edited, quick):
    def shuffle(table):
        order = np.random.default_rng(0).permutation(len(table))
        return table.assign(
            **{name: table[name].to_numpy()[order] for name in ("se", "al", "long")}
        )

    study = binocula.cross_validate(
        binocula.read_cohort(edited(shuffle), "al,long"), "copula", folds=4, **quick
    )
    assert value(study, "copula", "al", "r2") == pytest.approx(0, abs=0.1)
    assert value(study, "copula", "long", "auc") == pytest.approx(0.5, abs=0.12)
    assert "not detectably better" in study.findings[0]


def test_a_study_and_its_report(edited, quick, tmp_path):
    path = edited(
        lambda t: t.assign(
            patient="=" + t["patient"] + "_id", sex=t["sex"].replace("M", "<script>")
        )
    )
    out, options = tmp_path / "study", quick | {"folds": 3, "covariates": "sex", "by": "sex"}
    study = binocula.cross_validate(binocula.read_cohort(path, "se,al"), out=out, **options)
    predictions = pd.read_csv(out / "predictions.csv")
    assert list(predictions)[:8] == [
        "method",
        "repeat",
        "fold",
        "patient",
        "eye",
        "image",
        "status",
        "se",
    ]
    assert predictions["method"].value_counts().to_dict() == dict.fromkeys(
        ["mean", "covariates", "copula"], 180
    )
    assert predictions["patient"].str.startswith("'=").all()
    assert value(study, "copula", "al", "r2") > 0.2 > value(study, "covariates", "al", "r2")

    own = study.predictions.query("method == 'copula'").sort_values(["patient", "eye"])
    by_patient = (
        (own["al"].to_numpy() - pd.read_csv(path)["al"]).abs().to_numpy().reshape(90, 2).mean(1)
    )
    expected = stats.bootstrap(
        [by_patient], np.mean, method="percentile", rng=0
    ).confidence_interval
    assert value(study, "copula", "al", "mae") == pytest.approx(by_patient.mean())
    low, high = value(study, "copula", "al", "mae", ["low", "high"])
    assert low < expected.low < expected.high < high < low + 1.5 * (expected.high - expected.low)

    page = (out / "report.html").read_text("utf-8")
    assert "copula (the image model)" in page
    assert "empirical" not in page
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|_id\b|image/jpeg|(src|href)=\"(?!data:)", page)
    assert len(list(out.glob("figures/*.svg"))) == page.count("<img") == 9

    with pytest.raises(BinoculaError, match=r"seed 0 \(now 1\)"):
        binocula.cross_validate(binocula.read_cohort(path, "se,al"), out=out, seed=1, **options)
    with pytest.raises(BinoculaError, match="other data"):
        binocula.cross_validate(
            binocula.read_cohort(edited(lambda t: t[2:]), "se,al"), out=out, **options
        )


@pytest.mark.usefixtures("no_figures")
def test_every_method_shares_the_warm_up_and_budget(short_sheet, tmp_path):
    losses = [
        "empirical",
        "uncertainty",
        "copula",
        "copula-kernel",
        "copula-published",
        "adapters",
        "adapters-copula",
    ]
    cohort = binocula.read_cohort(short_sheet, "al,high_myopia")
    binocula.cross_validate(
        cohort,
        [*losses, "independent-eyes"],
        out=tmp_path,
        folds=2,
        recipe="oucopula",
        size=16,
        epochs=2,
    )
    curves = pd.read_json(tmp_path / "folds/repeat-1-fold-1.json").set_index("method")["curves"]
    assert all(curves[name][0] == curves["empirical"][0] for name in losses)
    assert {tuple(len(stage["train"]) for stage in stages) for stages in curves} == {(2, 1)}
    assert len({stages[1]["train"][0] for stages in curves}) == 6  # the adapters' arms repeat two
    assert set(pd.read_csv(tmp_path / "splits.csv")["role"]) == {"train", "validation", "test"}


@pytest.mark.usefixtures("no_figures")
def test_a_killed_study_resumes_to_the_same_numbers(tmp_path):
    sheet = binocula.simulate("rr", tmp_path / "data", patients=120)
    options = {"recipe": "cecnn", "backbone": "simulation", "epochs": 2, "folds": 4}
    flags = [f"--{name}={setting}" for name, setting in options.items()]
    out, first = tmp_path / "killed", tmp_path / "killed/folds/repeat-1-fold-1.json"
    process = subprocess.Popen(
        [sys.executable, "-m", "binocula", "cv", sheet, "--targets=y1,y2", f"--out={out}", *flags]
    )
    while not first.exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert 1 <= len(list(first.parent.glob("*.json"))) < 4
    written, cohort = first.stat().st_mtime_ns, binocula.read_cohort(sheet)
    resumed, unbroken = (binocula.cross_validate(cohort, out=o, **options) for o in (out, None))
    assert first.stat().st_mtime_ns == written
    pd.testing.assert_frame_equal(resumed.metrics, unbroken.metrics, check_exact=True)


def test_validation_finds_a_shift_and_recalibration_removes_it(model, tmp_path):
    path = binocula.simulate("fundus", tmp_path / "site", patients=60, seed=1)
    pd.read_csv(path).eval("al = al + 2").to_csv(path, index=False)
    cohort = binocula.read_cohort(path, "se,al")
    study = binocula.validate(
        model, cohort, out=tmp_path / "report", recalibrate=tmp_path / "new", gallery=True
    )
    assert value(study, "model", "al", "bias") == pytest.approx(-2, abs=0.2)
    assert value(study, "recalibrated", "al", "bias") == pytest.approx(0, abs=0.1)
    lengths = cohort.label("al")
    assert value(study, "mean", "al", "mae") == pytest.approx(
        np.abs(lengths - lengths.mean()).mean()
    )
    assert (tmp_path / "report/report.html").read_text("utf-8").count("image/jpeg") == 8
    assert (
        binocula.load(tmp_path / "new").predict(path)["al"] - cohort.label("al")
    ).mean() == pytest.approx(0, abs=0.05)


def test_validation_given_a_measurement_scores_what_predict_answers(model, tmp_path):
    path = binocula.simulate("fundus", tmp_path / "site", patients=30, seed=2)
    study = binocula.validate(model, path, targets="al", given="se")
    own = study.predictions.query("method == 'model'").set_index("image")
    expected = model.predict(path, given="se").set_index("image")
    pd.testing.assert_frame_equal(
        own[["al", "status"]], expected[["al", "status"]], check_like=True
    )
    assert set(study.metrics["target"]) == {"al", "joint"}
    assert value(study, "no-image", "al", "mae") < value(study, "mean", "al", "mae")
    with pytest.raises(BinoculaError, match="nothing to validate"):
        binocula.validate(model, path, given="se,al")
