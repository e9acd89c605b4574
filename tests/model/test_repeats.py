"""Several photographs of one eye at one visit."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import binocula
from binocula.data.repeats import joined_exams, name_without_count
from binocula.evaluation.results import evaluate_fitted
from binocula.learners.fitting import assemble
from binocula.learners.methods import default_method
from binocula.learners.training import Training
from binocula.reading.reader import read_inputs
from binocula.settings import Settings

NUMBERS = ["se", "se_low", "al", "al_high", "high_myopia_either_eye"]


@pytest.fixture(scope="module")
def table(sheet):
    table = pd.read_csv(sheet)[["patient", "eye", "image", "se", "al"]]
    return table.assign(image=[str(sheet.parent / image) for image in table["image"]], visit="1")


def again(rows, folder, change=lambda image: image.rotate(3, Image.Resampling.BICUBIC), name=2):
    paths = [str(folder / f"{row.patient}_{row.eye}_{name}.png") for row in rows.itertuples()]
    for source, path in zip(rows["image"], paths, strict=True):
        change(Image.open(source)).save(path, compress_level=0)
    return rows.assign(image=paths)


def stacked(*parts):
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def exam(model, table):
    """Both eyes of a patient for whom nothing is wrong."""
    found = model.predict(table[:20])
    fine = (found["status"] == "ok").groupby(found["patient"]).all()
    return table[table["patient"] == fine.idxmax()].reset_index(drop=True)


def test_an_eye_has_one_answer_in_any_order(model, exam, tmp_path):
    rows = stacked(again(exam[:1], tmp_path), exam)
    found, single = model.predict(rows), model.predict(exam)
    assert found["image"].tolist() == rows["image"].tolist()
    assert found[NUMBERS].iloc[0].equals(found[NUMBERS].iloc[1])
    alternative = model.predict(rows.drop(1))
    assert found["se"][0] != pytest.approx(single["se"][0], abs=1e-3)
    assert found["se"][0] == pytest.approx((single["se"][0] + alternative["se"][0]) / 2, abs=1e-3)
    backwards = model.predict(rows[::-1])
    np.testing.assert_allclose(backwards[NUMBERS][::-1], found[NUMBERS], atol=1e-4)
    assert len(model.embed(rows).drop(columns="image").drop_duplicates()) == 3


def test_a_measurement_on_one_row_serves_the_eye(model, exam, tmp_path):
    rows = stacked(again(exam[:1], tmp_path).assign(se=np.nan, al=np.nan), exam)
    found = model.predict(rows, given="se", explain=tmp_path / "maps")
    assert found["se"][:2].tolist() == pytest.approx([exam["se"][0]] * 2)
    assert len(list((tmp_path / "maps").glob("*_al.png"))) == 3


@pytest.mark.parametrize(
    ("change", "status"),
    [(lambda image: image.point(lambda _: 0), "refused"), (ImageOps.mirror, "other eye")],
)
def test_a_bad_photograph_moves_no_other_row(model, exam, tmp_path, change, status):
    found = model.predict(stacked(again(exam[:1], tmp_path, change), exam))
    assert status in found["status"][0]
    assert found["status"][1:].tolist() == ["ok", "ok"]
    np.testing.assert_allclose(found[NUMBERS][1:], model.predict(exam)[NUMBERS], atol=1e-4)
    assert np.isnan(found["se"][0]) if status == "refused" else found["se"][0] == found["se"][1]


def test_photographs_that_disagree_are_not_ok(model, table, exam, tmp_path):
    right = table[table["eye"] == "OD"].reset_index(drop=True)
    alone = model.predict(right).query("status == 'ok'")["se"]
    ends = right.loc[[alone.idxmin(), alone.idxmax()]].assign(patient=exam["patient"][0])
    rows = stacked(again(ends[:1], tmp_path, Image.Image.copy, 1), exam[1:])
    rows = stacked(again(ends[1:], tmp_path, Image.Image.copy, 2), rows).drop(columns=["se", "al"])
    assert model.predict(rows)["status"].str.contains("photographs of OD disagree").all()


@pytest.mark.parametrize(
    ("names", "cells", "exams"),
    [
        (("1", "2"), {}, [0, 0, 0, 0]),
        (("baseline", "year5"), {}, [0, 0, 1, 1]),
        (("macula", "disc"), {"visit": "1"}, [0, 0, 0, 0]),
        (("1", "2"), {"age": [9, 9, 14, 14]}, [0, 0, 1, 1]),
        (("1", "2"), {"iop": [12, 12, 19, 19]}, [0, 0, 1, 1]),
        (("1", "2"), {"se": ["-6", "-2", "-6.00", "-2"]}, [0, 0, 0, 0]),
        (("1", "2"), {"se": [-6, -2, -7, -2], "visit": "1"}, [0, 1, 2, 1]),
        (("1", "2"), {"se": [-6, -2, None, None]}, [0, 1, 2, 3]),
    ],
)
def test_nothing_is_joined_on_a_guess(model, exam, tmp_path, names, cells, exams):
    rows = stacked(*(again(exam, tmp_path, name=name) for name in names))
    cohort = read_inputs(
        rows[["patient", "eye", "image"]].assign(**cells), model.description.layout
    )
    assert joined_exams(cohort, ["iop"])["exam"].tolist() == exams


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("007_OD.jpg", "007_OD (2).jpg", True),
        ("007_OD_a.jpg", "007_OS_take2.jpg", True),
        ("K1.1.jpg", "K1.2.jpg", True),
        ("IMG_0412.JPG", "IMG_0413.JPG", True),
        ("007_20240105_101500_R1.jpg", "007_20240105_101630_R2.jpg", True),
        ("007_OD_year1.jpg", "007_OD_year5.jpg", False),
        ("007_OD_v1.jpg", "007_OD_v2.jpg", False),
        ("007_OD_6m.jpg", "007_OD_12m.jpg", False),
        ("007_OD_2019.jpg", "007_OD_2024.jpg", False),
        ("1/007_OD.jpg", "2/007_OD.jpg", False),
    ],
)
def test_only_a_count_may_differ_between_names(first, second, same):
    assert (name_without_count(first, "OD") == name_without_count(second, "OD")) == same


def test_training_and_its_test_pool_as_predict_does(table, quick, tmp_path):
    repeats = again(table[:80:2], tmp_path)
    cohort = binocula.read_cohort(stacked(table[:80], repeats), "se,al")
    training = Training.start(cohort, Settings.of(**quick | {"size": 32}))
    data = training.data
    learn, test = data.everyone[data.patients < 30], data.everyone[data.patients >= 30]
    task = training.task(learn, test, 0, default_method(training.settings))
    fitted = assemble(training, task, training.run(task))
    assert fitted.description.calibration.noise.share == pytest.approx(0.75)

    result = evaluate_fitted("copula", fitted, data, test)
    assert sorted([*result.rows, *result.repeats, *result.refusals]) == sorted(data.rows(test))
    eyes = cohort.rows[["patient", "view"]]
    assert result.repeats
    assert not eyes.iloc[result.rows].duplicated().any()
    assert all(eyes.iloc[row].equals(eyes.iloc[first]) for row, first in result.repeats.items())
    found = fitted.model().predict(cohort)
    np.testing.assert_allclose(result.columns["se_low"], found["se_low"][result.rows], atol=0.02)
    assert list(result.repeat_statuses.values()) == found["status"][list(result.repeats)].tolist()
