"""The user's own splits, the learning curve, and comparisons between studies."""

import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import binocula
from binocula import BinoculaError
from binocula.cli import main
from binocula.evaluation.chosen_splits import named_folds, named_test
from binocula.evaluation.common_cases import on_common_exams
from binocula.evaluation.learning_curve import smaller_splits
from binocula.evaluation.results import Result
from binocula.evaluation.splits import random_folds
from binocula.learners.training_set import TrainingSet


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def with_visits(table):
    """45 patients with two visits each. Every ninth moves to the next site."""
    exam = table.index // 2
    patient, later = exam // 2, exam % 2
    site = (patient + later * (patient % 9 == 0)) % 3
    return table.drop(columns=["sex", "age"]).assign(
        patient=[f"P{number}" for number in patient],
        visit=[f"{2022 + p % 3 + k}-05-20" for p, k in zip(patient, later, strict=True)],
        site=np.array(["North", "East", "West"])[site],
    )


def with_sites(table):
    return table.assign(site=np.array(["North", "east", "East ", "West"])[table.index // 2 % 4])


def patients(data, exams):
    return set(data.cohort.rows["patient"].iloc[data.rows(exams)])


@pytest.fixture
def visits(edited):
    return TrainingSet.of(binocula.read_cohort(edited(with_visits), "al"))


def test_no_patient_crosses_a_later_period(visits, capsys):
    split = named_test(visits, "visit>=2024-01-01", 0)
    dates = visits.cohort.rows["visit"]
    assert not patients(visits, split.learn) & patients(visits, split.test)
    assert sorted(visits.rows(split.test)) == dates.index[dates >= "2024"].tolist()
    assert patients(visits, split.learn) == {f"P{number}" for number in range(0, 45, 3)}
    assert "not learnt from: 15" in capsys.readouterr().err


def test_no_patient_crosses_sites(visits, capsys):
    folds = named_folds(visits, "site", 0)
    assert list(folds) == ["East", "North", "West"]
    for name, split in folds.items():
        assert not patients(visits, split.learn) & patients(visits, split.test)
        assert set(visits.cohort.column("site")[visits.rows(split.test)]) == {name}
    assert sorted(np.concatenate([s.test for s in folds.values()])) == list(visits.everyone)
    assert "Patients on both sides" in capsys.readouterr().err


def test_a_learning_curve_nests_and_keeps_its_test_patients(visits):
    splits = list(random_folds(visits, 3, 2, 0))
    smaller = [split for split in smaller_splits(visits, splits) if split.fold == 1]
    assert [split.share for split in smaller] == [50, 75]  # a quarter is under ten patients
    half, most, whole = (patients(visits, split.learn) for split in [*smaller, splits[0]])
    assert half < most < whole
    assert all(np.array_equal(split.test, splits[0].test) for split in smaller)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(fold=t.index % 2), "row 3.*rows differ"),
        (lambda t: t.assign(fold=(t.index // 2 % 3).where(t.index > 1)), "row 3.*is empty"),
        (lambda t: t.assign(fold=1), "2 to 100 values"),
        (lambda t: t.assign(fold=1 * (t.index < 8)), "too little to learn from"),
    ],
)
def test_folds_that_cannot_hold_are_refused(edited, change, cause):
    with pytest.raises(BinoculaError, match=cause):
        named_folds(TrainingSet.of(binocula.read_cohort(edited(change), "al")), "fold", 0)


@pytest.mark.usefixtures("no_figures")
def test_a_named_test_set_never_touches_the_saved_model(edited, quick, sheet):
    def shifted(table):
        table = with_sites(table)
        return table.assign(al=table["al"] + (table["site"] == "West"))

    first, second = (
        binocula.train(binocula.read_cohort(edited(change), "al"), test="site=west", **quick)
        for change in (with_sites, shifted)
    )
    assert first.description.calibration == second.description.calibration
    assert first.description.provenance.test_patients == 22
    bias = [m.description.provenance.performance["al"]["bias"] for m in (first, second)]
    assert bias[0] - bias[1] == pytest.approx(1)
    methods = text_of(first.report["report.html"])
    assert "chosen by the condition site=west" in methods
    assert not re.search("Youden|refitted|at random|copula likelihood", methods)
    with pytest.raises(BinoculaError, match="--holdout would have no effect"):
        binocula.train(binocula.read_cohort(sheet, "al"), test="sex=F", holdout=0.3, **quick)


@pytest.fixture(scope="module")
def studies(sheet, quick, tmp_path_factory):
    """By site, without and with a telling covariate. The second sheet is in another order."""
    folder, table = tmp_path_factory.mktemp("studies"), with_sites(pd.read_csv(sheet))
    table["image"] = [str(sheet.parent / image) for image in table["image"]]
    made = {}
    for name, rows, options in [
        ("plain", table, {"learning_curve": True}),
        ("aged", table[::-1], {"covariates": "age", "methods": "mean,copula"}),
    ]:
        rows.to_csv(folder / f"{name}.csv", index=False)
        cohort = binocula.read_cohort(folder / f"{name}.csv", "al")
        made[name] = binocula.cross_validate(
            cohort, split="site", out=folder / name, **quick, **options
        )
    return folder, made


def test_each_site_and_the_pooled_result(studies):
    folder, made = studies
    metrics = made["plain"].metrics.query("metric == 'mae' and method == 'copula'")
    counts = metrics.set_index("group")["patients"]
    assert counts[["all", "site=North", "site=east", "site=West"]].tolist() == [90, 23, 45, 22]
    assert set(made["plain"].metrics["method"]) == {"mean", "copula"}  # no loss ran
    roles = pd.read_csv(folder / "plain/splits.csv")
    assert not roles.duplicated(["fold", "patient"]).any()
    page = text_of(made["plain"].files["report.html"])
    assert "Each of the 3 values of site was tested in turn" in page
    assert "nested samples of 25%, 50% and 75%" in page
    assert any("more patients" in finding.lower() for finding in made["plain"].findings)


@pytest.mark.usefixtures("no_figures")
def test_a_study_by_site_resumes_and_refuses_other_folds(studies, quick, capsys):
    folder, made = studies
    cohort, options = binocula.read_cohort(folder / "plain.csv", "al"), {"out": folder / "plain"}
    again = binocula.cross_validate(cohort, split="site", learning_curve=True, **options, **quick)
    assert again.findings == made["plain"].findings
    assert "9 of 9 folds are finished" in capsys.readouterr().err
    with pytest.raises(BinoculaError, match=r"started with.*split"):
        binocula.cross_validate(cohort, folds=3, **options, **quick)


def test_compare_pairs_the_cases_of_two_studies(studies, tmp_path):
    folder, made = studies
    main(["compare", str(folder / "plain"), str(folder / "aged"), "--out", str(tmp_path / "c")])
    test = pd.read_csv(tmp_path / "c/comparisons.csv").set_index(["method", "reference", "metric"])
    errors = {
        name: study.metrics.query("metric == 'mae' and group == 'all' and method == 'copula'")
        for name, study in made.items()
    }
    expected = errors["aged"]["value"].item() - errors["plain"]["value"].item()
    assert test.loc[("aged", "plain", "mae"), "difference"] == pytest.approx(expected, abs=1e-6)
    assert expected < test.loc[("aged", "plain", "mae"), "high"] < 0
    page = text_of((tmp_path / "c/report.html").read_text("utf-8"))
    assert "They differed in covariates (plain: none; aged: age)" in page


@pytest.mark.usefixtures("no_figures")
def test_compare_refuses_unlike_studies(studies, quick, edited, tmp_path):
    plain = studies[0] / "plain"
    unlike = {
        "folds differ": (with_sites, {"folds": 3}),
        "labels for al differ": (lambda t: with_sites(t).eval("al = al + 0.1"), {"split": "site"}),
        "different patients": (lambda t: with_sites(t)[2:], {"split": "site"}),
    }
    for cause, (change, options) in unlike.items():
        cohort = binocula.read_cohort(edited(change), "al")
        binocula.cross_validate(
            cohort, "mean", out=tmp_path / cause, recipe="quick", size=96, **options
        )
        with pytest.raises(BinoculaError, match=cause):
            binocula.compare(plain, tmp_path / cause)
    broken = shutil.copytree(plain, tmp_path / "broken")
    (broken / "folds/repeat-1-fold-2.json").unlink()
    for other, cause in {
        broken: "not finished",
        plain: "named once",
        tmp_path: "not a study",
    }.items():
        with pytest.raises(BinoculaError, match=cause):
            binocula.compare([plain, other])


def test_an_exam_that_one_method_refused_in_part_counts_for_none():
    def result(method, rows, first):
        return Result(
            method=method,
            rows=rows,
            first=first,
            columns={"al": [20.0 + row for row in rows]},
            log_likelihood=[-row for row, starts in zip(rows, first, strict=True) if starts],
            thresholds={},
            correlation=[],
        )

    whole = result("a", [0, 1, 2, 3], [True, False, True, False])
    for kept in on_common_exams([whole, result("b", [0, 2, 3], [True, True, False])]):
        assert (kept.rows, kept.columns["al"], kept.log_likelihood) == ([2, 3], [22, 23], [-2])
        assert 0 in kept.refusals
