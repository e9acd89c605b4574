from dataclasses import replace

import numpy as np
import pytest

from binocula.data.problems import Exclusion, Problem
from binocula.evaluation.study_results import Design
from binocula.report.flow import Flow
from binocula.report.patients import Patients
from binocula.report.study import make_study

GREY = "it is grey, and the training images were in colour"


def table_one(study):
    table = Patients(study).table()
    return {row[0]: dict(zip(table.header[1:], row[1:], strict=True)) for row in table.rows}


def test_table_one_counts_patients_once(made_up):
    study = made_up()
    table = table_one(study)
    counts = [table[name]["All"] for name in ("Patients", "Eyes", "Exams", "Images")]
    assert counts == ["60", "120", "120", "240"]
    assert table["Patients"] == {"All": "60", "A": "20", "B": "20", "C": "20"}
    ages, heights = 8 + np.arange(60) % 10, 120 + np.arange(60) % 7
    age = table["Age at first visit, mean (SD) of patients"]["All"]
    assert age == f"{ages.mean():.2f} ({ages.std(ddof=1):.3f})"
    height = table["height at first visit, mean (SD) of patients"]["All"]
    assert height.startswith(f"{heights.mean():.1f} ")
    assert table["Sex: F, patients (%)"]["All"] == "40 (66.7%)"
    high = (study.cohort.label("se") <= -6).reshape(60, 4)
    myopia = "High myopia (SE ≤ −6 D)"
    assert table[f"{myopia}: positive, eye exams (%)"]["All"].startswith(f"{high.sum()} (")
    ever = table[f"{myopia}: ever positive, patients (%)"]["All"]
    assert ever.startswith(f"{high.any(1).sum()} (")


def test_table_one_singles_nobody_out(made_up):
    def rare(table):
        table.loc[:3, ["sex", "site"]] = "Intersex", "D"
        table.loc[4:7, "age"] = 999
        return table

    table = table_one(made_up(rare))
    assert not any("Intersex" in name for name in table)
    assert {row["D"] for name, row in table.items() if "mean" in name or "%" in name} == {"–"}
    assert table["Age at first visit: missing, patients"]["All"] == "1"


@pytest.fixture(scope="module")
def leaky(made_up):
    """A holdout that loses records in every way."""

    def spoil(table):
        table.loc[:3, "image"], table.loc[4:5, ["se", "al"]] = None, None
        return table

    study = made_up(spoil)
    exclusions = Exclusion("lens=pseudophakic", 7, 6, 1), Exclusion("patient=ID9999", 4, 4, 1)
    cohort, test = replace(study.cohort, exclusions=exclusions), np.arange(180, 240)
    refusals = {**dict.fromkeys(range(180, 184), GREY), 184: "it cannot be read: /home/ID0046.jpg"}
    return replace(
        study,
        cohort=cohort,
        used=np.arange(6, 240),
        results=[made_up.predict(cohort, test[5:], "copula", refusals=refusals)],
        design=Design("holdout", {"Development": np.arange(6, 180), "Test": test}),
        groups={},
    )


def test_the_flow_adds_up(leaky):
    stages = Flow(leaky).stages
    assert [(stage.name, stage.records, stage.lost) for stage in stages] == [
        ("In the files", 251, {"Excluded: lens=pseudophakic": 7, "Excluded: by patient": 4}),
        ("Eligible", 240, {"No image": 4, "No label": 2}),
        ("Included", 234, {"Development": 174}),
        ("Test", 60, {f"Refused: {GREY}": 4, "Refused: it cannot be read": 1}),
        ("Predicted", 55, {}),
    ]
    assert [stage.details[0].split()[0] for stage in stages] == ["62", "60", "59", "15", "14"]


@pytest.mark.usefixtures("no_figures")
def test_the_report_counts_refusals_and_names_nobody(leaky):
    files = make_study(leaky).files
    assert f'"Refused: {GREY}",−4' in files["tables/02-flow.csv"]
    for name in (name for name in files if name.endswith((".csv", "flow.svg"))):
        assert not any(word in files[name] for word in ("ID00", "ID99", "photo1")), name


def test_a_validation_says_why_each_record_was_left_out(made_up):
    study = made_up(design=Design("validation"))
    cohort, where = study.cohort, study.cohort.where
    problems = [Problem("image of a patient known to the model", where(200), "left out.", False)]
    used = np.arange(201, 240)
    results = [made_up.predict(cohort, used, "copula", refusals=dict.fromkeys(range(200), GREY))]
    flow = Flow(replace(study, problems=problems, used=used, results=results))
    assert flow.stages[0].lost == {f"Refused: {GREY}": 200, "Patient known to the model": 1}


def test_a_second_photograph_is_an_image_and_no_exam(made_up):
    study = made_up(lambda t: t.loc[[*t.index, 0]].assign(image=[f"{n}.jpg" for n in range(241)]))
    again = int(np.flatnonzero(study.cohort.rows.duplicated(["exam", "view"]))[0])
    rows = np.delete(np.arange(241), again)
    results = [made_up.predict(study.cohort, rows, "copula", repeats={again: 0})]
    study = replace(study, results=results, design=Design("validation"))
    last = Flow(study).stages[-1]
    assert (last.name, last.details) == (
        "Included",
        ["60 patients, 120 eyes, 120 exams, 241 images"],
    )
    positive = "High myopia (SE ≤ −6 D): positive, eye exams (%)"
    assert table_one(study)[positive]["All"] == table_one(made_up())[positive]["All"]
