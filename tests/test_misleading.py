"""Numbers that would mislead: contradictions, cut-offs, idle options, useless models."""

import base64
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import binocula
from binocula import BinoculaError
from binocula.app.about import about
from binocula.app.answers import answer_program
from binocula.app.requests import Query
from binocula.app.station import Station


def on_page(model, table, measured=None, **question):
    views = {
        row.eye: {
            "data": base64.b64encode(Path(row.image).read_bytes()),
            "measured": (measured or {}).get(row.eye, {}),
        }
        for row in table.itertuples()
    }
    return answer_program(Station.of(model), Query(views=views, **question))


@pytest.fixture
def pair(edited):
    return pd.read_csv(edited(lambda table: table[:2]))


@pytest.mark.parametrize(("name", "slip"), [("se", 9.0), ("se", -30.0), ("al", 15.0)])
def test_a_value_that_contradicts_the_photograph_moves_nothing(model, pair, edited, name, slip):
    path = edited(lambda _: pair.assign(**{name: [slip, None]}))
    plain, given = model.predict(path), model.predict(path, given=name)
    np.testing.assert_allclose(given.loc[:, "se":], plain.loc[:, "se":], atol=1e-6)
    assert f"{slip:.2f}" in given["status"][0]
    assert f"{plain[name][0]:.2f}" in given["status"][0]
    assert f"the measured {name} of OD" in given["status"][1]
    views = on_page(model, pair, {"OD": {name: slip}})["views"]
    assert [view["status"] for view in views.values()] == given["status"].tolist()
    assert views["OS"]["al"] == pytest.approx(plain["al"][1], abs=1e-3)


def test_a_slip_for_an_eye_without_an_image_moves_nothing(model, pair, edited):
    path = edited(lambda _: pair.assign(se=[15, None], image=[None, pair["image"][1]]))
    plain, given = model.predict(path), model.predict(path, given="se")
    assert given["al"][1] == pytest.approx(plain["al"][1])
    assert "se of OD (15.00 D) contradicts the photograph of OS" in given["status"][1]


def test_values_that_contradict_each_other_are_not_used(model, pair, edited):
    plain = model.predict(edited(lambda _: pair))
    sd = (plain["se_high"] - plain["se"]) / 1.645
    path = edited(lambda _: pair.assign(se=(plain["se"] + [3, -3] * sd).round(2)))
    given = model.predict(path, given="se")
    assert given["status"].str.contains("contradicts the other measured values").all()
    np.testing.assert_allclose(given["al"], plain["al"], atol=1e-6)


@pytest.fixture(scope="module")
def mild(sheet, quick):
    cohort = binocula.read_cohort(sheet, "al,high_myopia")
    return binocula.train(cohort, cutoff=-4.5, by="sex", **quick | {"size": 48})


def test_a_mild_cutoff_is_named_by_its_number(mild, pair, edited, tmp_path):
    assert about(Station.of(mild))["targets"][1]["label"] == "SE ≤ −4.5 D"
    for file in mild.save(tmp_path / "model").rglob("*.*"):
        assert b"high myopia" not in file.read_bytes().lower(), file.name
    assert "SE ≤ −4.5 D: AUC" in (tmp_path / "model/README.md").read_text("utf-8")
    assert mild.predict(edited(lambda _: pair)).iloc[0, -1] == -4.5


def test_another_cutoff_is_recorded_and_gets_no_threshold(model, pair, edited):
    assert model.predict(edited(lambda _: pair), cutoff=-0.5)["high_myopia_cutoff"][0] == -0.5
    other = on_page(model, pair, cutoff=-0.5)
    assert (other["labels"]["high_myopia"], other["thresholds"]) == ("SE ≤ −0.5 D", {})
    assert on_page(model, pair)["thresholds"] == model.description.thresholds


def test_validation_uses_the_models_cutoff_and_not_the_sheets_label(mild, edited):
    def validated(change):
        cohort = binocula.read_cohort(edited(lambda t: change(t[:40])), "al,high_myopia")
        return binocula.validate(mild, cohort).metrics

    def labelled(table):
        return table.assign(high_myopia=1 * (table["se"] <= -8))

    pd.testing.assert_frame_equal(validated(labelled), validated(lambda table: table))
    with pytest.raises(BinoculaError, match=r"SE ≤ −4.5 D.*--column se=HEADER"):
        validated(lambda table: labelled(table).drop(columns="se"))


def test_the_saved_threshold_is_the_one_that_was_tested(model):
    made, threshold = model.description.provenance, model.description.thresholds["high_myopia"]
    assert threshold == pytest.approx(made.performance["high_myopia"]["threshold"])
    assert f"threshold of {threshold:.1%}" in " ".join(made.findings)


@pytest.mark.parametrize(
    ("targets", "options", "idle"),
    [
        ("al", {"epochs": 500}, "epochs"),
        ("al", {"margin": "kernel"}, "margin"),
        ("long", {"recipe": "default", "margin": "kernel"}, "margin"),
        ("al", {"recipe": "default", "margin": "kernel", "methods": "copula"}, "margin"),
        ("al", {"cutoff": -8}, "cutoff"),
        ("al,high_myopia", {"cutoff": 0}, "cutoff"),
        ("al", {"recipe": "cecnn"}, "weights"),
        ("al", {"holdout": 0, "by": "sex"}, "by"),
        ("al", {"holdout": 0, "gallery": True}, "gallery"),
        ("al", {"methods": "mean"}, "backbone"),
    ],
)
def test_an_option_without_effect_is_refused(edited, quick, targets, options, idle):
    cohort = binocula.read_cohort(edited(lambda t: t.assign(high_myopia=t["long"])[:40]), targets)
    run = binocula.cross_validate if "methods" in options else binocula.train
    with pytest.raises(BinoculaError, match=f"--{idle} would have no effect"):
        run(cohort, **quick | options)


@pytest.mark.usefixtures("no_figures")
def test_a_study_that_recorded_an_idle_option_resumes_without_it(edited, quick, tmp_path, capsys):
    cohort = binocula.read_cohort(edited(lambda table: table[:40]), "al")
    options = quick | {"methods": "copula", "folds": 2, "out": tmp_path / "study"}
    binocula.cross_validate(cohort, **options)
    marker = tmp_path / "study/study.json"
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"epochs": 500}))
    binocula.cross_validate(cohort, **options)
    assert "2 of 2 folds are finished" in capsys.readouterr().err


def test_every_prediction_of_a_useless_model_says_so(edited, quick, pair):
    rng = np.random.default_rng(0)
    path = edited(lambda t: t.assign(noise=rng.normal(size=180), coin=rng.integers(2, size=180)))
    model = binocula.train(binocula.read_cohort(path, "al,noise,coin"), holdout=0, **quick)
    caution = "warning: the model predicts noise, coin no better than the mean"
    assert model.predict(edited(lambda _: pair))["status"].str.startswith(caution).all()
    assert on_page(model, pair)["views"]["OD"]["status"].startswith(caution)


def test_a_model_of_format_1_is_judged_by_its_test(model, pair, edited):
    made = model.description.provenance.model_copy(
        update={"performance": {"se": {"r2": -0.02}, "al": {"r2": 0.5}}, "findings": []}
    )
    old = model.description.model_copy(update={"unskilled": None, "provenance": made})
    path = edited(lambda _: pair)
    assert replace(model, description=old).predict(path)["status"].str.contains("ts se no").all()
    assert not model.predict(path)["status"].str.contains("no better").any()


@pytest.mark.usefixtures("no_figures")
def test_no_subgroup_of_under_five_tested_patients_is_shown(model, edited):
    def lopsided(table):
        table = table[:40].assign(site=["Rare"] * 2 + [None] * 4 + ["A"] * 22 + ["B"] * 12)
        table.loc[32:, "al"] = None  # leaves two patients of B with this label
        return table[(table["eye"] == "OD") | (table.index < 4)]

    study = binocula.validate(model, binocula.read_cohort(edited(lopsided), "se,al"), by="site")
    groups = {group for group in study.metrics["group"] if not group.startswith("measured=")}
    assert groups == {"all", "eye=OD", "site=A", "site=B"}
    assert study.metrics["patients"].min() >= 5
    assert not any(f">{name}<" in study.files["report.html"] for name in ("other", "OS", "Rare"))
