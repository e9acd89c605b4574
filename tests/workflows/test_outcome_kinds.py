"""Grades, censored labels and events, from the sheet to the report and the predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import binocula
from binocula import BinoculaError
from binocula.app.server import create_app
from binocula.calibration.shapes import Positive, Skewed
from binocula.data.images import prepare

CHANCES = ["macula_0_prob", "macula_1_prob", "macula_2_prob", "macula_4_prob"]


def test_a_grade_is_one_of_the_sheets_and_its_chances_sum_to_one(graded_model, graded_sheet):
    found = graded_model.predict(graded_sheet, event="severe=macula>=2")
    assert set(found[["macula", "macula_low", "macula_high"]].to_numpy().ravel()) <= {0, 1, 2, 4}
    np.testing.assert_allclose(found[CHANCES].sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(found["severe_prob"], found[CHANCES[2:]].sum(axis=1), atol=1e-6)
    assert found["macula"].corr(pd.read_csv(graded_sheet)["macula"]) > 0.4


def test_an_event_is_read_off_the_same_distribution_as_the_interval(graded_model, graded_sheet):
    first = pd.read_csv(graded_sheet)[:2]
    high = graded_model.predict(first)["al_high"][0]
    found = graded_model.predict(first, event=[f"top=AL>{high:.6f}", "myopic=se<=-6"])
    assert found["top_prob"][0] == pytest.approx(0.05, abs=1e-4)
    assert found["myopic_either_eye"].equals(found["high_myopia_either_eye"])
    assert found["long_prob"].max() <= found["long_either_eye"][0] <= found["long_prob"].sum()


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("al>=26", "needs a name"),
        ("long=al>=27", "is taken"),
        ("macula_1=al>=27", "is taken"),
        ("x=iop>21", "targets are: se, al, macula"),
        ("x=al=26", "compare with"),
        ("x=al>long", "a number"),
    ],
)
def test_a_bad_event_is_explained(graded_model, graded_sheet, event, message):
    with pytest.raises(BinoculaError, match=message):
        graded_model.predict(graded_sheet, event=event)


def test_a_given_grade_or_limit_is_conditioned_on(graded_model, graded_sheet):
    first = pd.read_csv(graded_sheet)[:2].assign(se=["<-7", ""], macula=[2, None])
    plain, given = graded_model.predict(first), graded_model.predict(first, given="se,macula")
    assert given.loc[0, ["macula", "macula_2_prob", "high_myopia_prob"]].tolist() == pytest.approx(
        [2, 1, 1]
    )
    assert given["se_low"][0] < given["se"][0] < given["se_high"][0] <= -7
    assert given["se"][0] < plain["se"][0]


def test_a_far_limit_or_an_unknown_grade_is_not_used(graded_model, graded_sheet):
    first = pd.read_csv(graded_sheet)[:2].assign(se=["<-30", ""], macula=[None, 3])
    given = graded_model.predict(first, given="se,macula")
    assert "(below -30.00 D) contradicts the photograph" in given["status"][0]
    assert "(3) is no known grade" in given["status"][1]
    np.testing.assert_allclose(given["al"], graded_model.predict(first)["al"])


def test_a_clinic_without_the_top_grade_starts_from_the_model(graded_sheet, graded_model, tmp_path):
    table = pd.read_csv(binocula.simulate("fundus", tmp_path / "new", patients=20, seed=5))
    table["image"] = [tmp_path / "new" / name for name in table["image"]]
    cohort = binocula.read_cohort(table.assign(macula=1 * (table["al"] > 26)), "macula:ordinal")
    found = binocula.train(cohort, from_model=graded_model, holdout=0).predict(table[:2])
    np.testing.assert_allclose(found[CHANCES].sum(axis=1), 1, atol=1e-6)


def test_the_report_of_grades_agrees_with_scikit_learn(graded_sheet, quick):
    cohort = binocula.read_cohort(graded_sheet, "se,macula:ordinal")
    study = binocula.cross_validate(cohort, "copula", folds=2, event="deep=se<-13", **quick)
    cases = study.predictions.query("not status.str.startswith('refused')")
    truth = cases.merge(pd.read_csv(graded_sheet), on=["patient", "eye"])["macula_y"]
    found = study.metrics.query("group == 'all'").set_index(["target", "metric"])["value"]
    kappa = cohen_kappa_score(truth, cases["macula"], weights="quadratic")
    assert found["macula", "kappa"] == pytest.approx(kappa)
    auc = roc_auc_score(truth >= 2, cases[CHANCES[2:]].sum(axis=1))
    assert found["macula", "auc_from_2"] == pytest.approx(auc)
    assert "Predicted 4" in study.files["report.html"]
    assert f"left out of these figures: {(cohort.censored('se') != 0).sum()}." in study.findings[0]


def test_a_limit_settles_only_the_events_that_it_implies(graded_sheet):
    cohort = binocula.read_cohort(graded_sheet, "se").with_events(
        ["deep=se<-13", "mild=se>-3", "off=se<-11"]
    )
    limits = cohort.censored("se") == -1
    assert limits.sum() > 3
    assert set(cohort.label("se")[limits]) == {-11}
    assert cohort.label("high_myopia")[limits].all()
    assert cohort.label("off")[limits].tolist() == [1] * limits.sum()
    assert not cohort.label("mild")[limits].any()
    assert np.isnan(cohort.label("deep")[limits]).all()


def test_a_grade_that_the_model_never_saw_is_named(graded_model, graded_sheet):
    table = pd.read_csv(graded_sheet).replace({"macula": {4: 3}})
    with pytest.raises(BinoculaError, match="knows no grade 3"):
        binocula.validate(graded_model, table)


def test_the_page_is_told_of_grades_and_events(graded_model):
    about = TestClient(create_app(graded_model), "http://127.0.0.1").get("/api/model").json()
    assert about["targets"][2]["grades"] == [0, 1, 2, 4]
    assert about["targets"][-1]["label"] == "Long (axial length ≥ 26 mm)"


def test_every_shape_is_learnt_by_gradient_and_exported(graded_sheet, tmp_path):
    import onnxruntime

    table = pd.read_csv(graded_sheet)[::2].drop(columns="eye")
    cohort = binocula.read_cohort(table, "se,al,macula:ordinal", columns={"eye": ""})
    options = {"recipe": "cecnn", "backbone": "lenet-small", "size": 48, "epochs": 1}
    model = binocula.train(cohort, holdout=0, **options)
    calibration = model.description.calibration
    shapes = [
        Skewed(skew=0.7, lightness=1.3, width=0.8),
        Positive(intercept=0.1, slope=0.9, floor=1, typical=26),
        calibration.shapes[2],
    ]
    changes = {"calibration": calibration.model_copy(update={"shapes": shapes})}
    model = replace(model, description=model.description.model_copy(update=changes))
    binocula.load(model.save(tmp_path / "model")).export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    images = np.stack([prepare(path, 48) for path in table["image"][:4]])[:, None]
    found = np.hstack(session.run(None, {"images": images, "mask": np.ones((4, 1), bool)}))
    assert {"macula_high", *CHANCES} <= set(names)
    np.testing.assert_allclose(found, model.predict(table[:4])[names], atol=1e-3, rtol=1e-4)
