"""Covariates, subgroups and broken images, from the sheet to the model."""

import shutil

import numpy as np
import pandas as pd
import pytest

import binocula
from binocula import BinoculaError
from binocula.data.covariates import Covariate
from binocula.evaluation.subgroups import subgroups


@pytest.mark.parametrize("arms", [("None", "atropine"), ("none", "0.05")])
def test_the_untreated_arm_is_a_category(edited, arms):
    cohort = binocula.read_cohort(edited(lambda t: t.assign(arm=np.repeat(arms, 90))), "al")
    assert Covariate.fit("arm", cohort.column("arm")).levels == {"none": 0.5, arms[1]: 0.5}
    assert set(subgroups(cohort, "arm")["arm"]) == set(arms)


@pytest.mark.parametrize(
    ("targets", "covariate", "change"),
    [
        ("al,high_myopia", "se", lambda t: t),
        ("se", "sphere", lambda t: t.drop(columns="se").assign(sphere=t["se"], cyl=-0.5)),
        ("long", "al", lambda t: t),
        ("al", "ratio,cr", lambda t: t.assign(cr=7 + t.index % 9 / 8).eval("ratio = al / cr")),
        ("se", "both", lambda t: t.assign(both=t.groupby("patient")["se"].transform("mean"))),
        ("al", "microns", lambda t: t.assign(microns=t["al"] * 1000)),
        ("se", "group", lambda t: t.assign(group=np.where(t["se"] < -5, "high", "low"))),
    ],
)
def test_a_covariate_that_gives_a_label_away(edited, quick, targets, covariate, change):
    cohort = binocula.read_cohort(edited(change), targets)
    with pytest.raises(BinoculaError, match=f"covariate {covariate.replace(',', ' with ')} gives"):
        binocula.train(cohort, covariates=covariate, **quick)


def test_an_impossible_age_stops_training_and_prediction(edited, quick):
    def aged(age):
        return edited(lambda t: t[:40].assign(age=[age, age, *(t["age"][2:40] - 50)]))

    options = quick | {"covariates": "age", "holdout": 0}
    with pytest.raises(BinoculaError, match=r"cell F2 \(age\): '999.0' is outside 0 to 120"):
        binocula.train(binocula.read_cohort(aged(999), "se"), **options)
    model = binocula.train(binocula.read_cohort(aged(999), "se", skip_invalid=True), **options)
    assert model.description.covariates[0].high < 70
    unknown = model.predict(aged(None))
    for age in (-50, 150):
        with pytest.raises(BinoculaError, match="is outside 0 to 120"):
            model.predict(aged(age))
    skipped = model.predict(aged(150), skip_invalid=True)
    pd.testing.assert_series_equal(skipped["se"], unknown["se"])
    assert "age is invalid" in skipped["status"][0]


def test_missing_and_shared_images_can_be_left_out(edited, quick, tmp_path):
    def spoil(table):
        shutil.copy(table["image"][4], tmp_path / "copy.jpg")
        table.loc[[0, 2], "image"] = ["gone.jpg", "copy.jpg"]
        return table

    with pytest.raises(BinoculaError, match=r"gone\.jpg.*--skip-invalid"):
        binocula.train(binocula.read_cohort(edited(spoil), "al"), **quick)
    cohort = binocula.read_cohort(edited(spoil), "al", skip_invalid=True)
    assert "gone.jpg" in repr(binocula.check(cohort, size=96))
    model = binocula.train(cohort, holdout=0, **quick)
    assert model.description.provenance.images == {"OD": 87, "OS": 90}
