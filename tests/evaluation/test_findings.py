from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import binocula
from binocula.evaluation import statistics, wording
from binocula.evaluation.results import Result
from binocula.evaluation.study_results import Design, StudyResults
from binocula.evaluation.subgroups import in_natural_order
from binocula.report.findings import findings_of
from binocula.report.numbers import number, share


def made_up(se, predicted, kind="holdout", folds=1, visits=1):
    """A study of SE in both eyes, with a model and the mean of the other folds."""
    rows = np.arange(len(se))
    patient = rows // (2 * visits)
    table = pd.DataFrame({"patient": patient, "visit": rows // 2 % visits, "se": se})
    cohort = binocula.read_cohort(table.assign(eye=np.resize(["OD", "OS"], len(se)), image=rows))
    fold, results = patient % folds, []
    for index in range(folds):
        own = rows[fold == index]
        mean = np.mean(se[fold != index] if folds > 1 else se)
        for method, values in {"mean": np.full(len(own), mean), "model": predicted[own]}.items():
            columns = {"se": values, "se_low": values - 2, "se_high": values + 2}
            result = Result(
                method=method,
                fold=1 + index,
                rows=own.tolist(),
                first=(own % 2 == 0).tolist(),
                columns=columns | {"high_myopia_prob": ndtr(-6 - values)},
                log_likelihood=(-abs(values - se[own]))[::2].tolist(),
                thresholds={"high_myopia": 0.5},
                correlation=[],
            )
            results.append(result)
    sites = np.array(list("ABCDE"))[fold]
    design = Design(kind, {str(site): rows[sites == site] for site in np.unique(sites)})
    return StudyResults("", cohort, rows, [], results, "model", "", {"site": sites}, design)


def reported(study):
    metrics = statistics.summarise(study)
    tests = statistics.compare(study, statistics.by_fold(study))
    return metrics, tests, list(findings_of(study, metrics, tests))


def refractions(patients):
    rng = np.random.default_rng(0)
    return rng.normal(-5, 3, patients).repeat(2) + rng.normal(0, 0.5, 2 * patients)


def test_three_patients_and_one_positive_are_too_few():
    se = np.array([-7, -5, -2, -1, 0, -3.0])
    study = made_up(se, se + 0.27)
    metrics, tests, findings = reported(study)
    assert metrics["low"].isna().all()
    assert tests["p"].isna().all()
    assert "6 eyes of 3 patients. That is too few to judge." in findings[0]
    assert "too few to judge, in 6 eyes of 3 patients, with 1 positive" in findings[1]
    assert wording.test_text(study) == ""


@pytest.mark.parametrize(("kind", "folds"), [("holdout", 1), ("folds", 5), ("split", 2)])
def test_the_opening_says_what_the_test_says(kind, folds):
    se, wins = refractions(60), []
    noise = np.random.default_rng(1).normal(size=60).repeat(2)
    for size in (0.3, 2.8):
        _, tests, findings = reported(made_up(se, se + size * noise, kind, folds))
        test = tests.set_index(["target", "metric"]).loc["se", "mae"]
        wins.append(test["p_holm"] < 0.05)
        assert ("not detectably better" not in findings[0]) == wins[-1]
        assert f"{abs(test['difference']):.3f} D" in findings[0]
        assert ("By site, the average error ranged" in findings[0]) == (kind == "split")
    assert wins == [True, False]


def test_two_positives_that_every_fold_ranks_first_are_no_win():
    se = np.r_[[-8.0] * 4, np.linspace(-4, 0, 16)]
    metrics, tests, findings = reported(made_up(se, se + 0.1, "folds", 2))
    assert tests.set_index("metric")["p"]["auc"] > 0.05
    assert "not detectably better" in findings[1]
    assert "(4 of 4)" in findings[1]
    own = metrics.query("group == 'all' and metric == 'auc'").set_index("method")
    assert own.loc["model", ["positives", "positive_patients"]].tolist() == [4, 2]


def test_the_mean_has_the_auc_of_chance_and_the_most_myopic_band_is_named():
    se = refractions(120)
    metrics, _, findings = reported(made_up(se, (se - 5) / 2, "split", 3, visits=2))
    mean = metrics.query("group == 'all' and method == 'mean'").set_index("metric")
    assert mean["value"]["auc"] == 0.5
    assert mean["low"][["auc", "threshold", "width"]].isna().all()
    bands = metrics.query("method == 'model' and metric == 'bias' and group.str.contains('meas')")
    assert bands["cases"].sum() == 240
    assert bands["patients"].min() >= 5
    bias = np.mean((-5 - se[se <= -9]) / 2)
    assert bands.iloc[0][["group", "value"]].tolist() == ["measured=≤ −9 D", pytest.approx(bias)]
    assert f"≤ −9 D, myopia was underestimated by {bias:.3f} D" in findings[0]
    assert "240 eye exams (120 eyes of 60 patients)" in findings[0]


def test_refusals_warnings_and_given_targets_are_in_the_opening():
    study = made_up(refractions(10), refractions(10) + 1)
    changes = {
        "refusals": {20: "it is blurred", 21: "it is blurred", 22: "it is nearly blank"},
        "statuses": ["warning: dark; mirrored", "warning: dark", *["ok"] * 18],
    }
    results = [result.model_copy(update=changes) for result in study.results]
    text = " ".join(reported(replace(study, results=results))[2])
    assert "refused 3 of 23 test images" in text
    assert "it is blurred (2); it is nearly blank (1)" in text
    assert "2 of 20 predictions that came with a warning: dark (2); mirrored (1)" in text
    metrics, _, findings = reported(replace(study, design=Design("validation", given=["se"])))
    assert set(metrics["target"]) == {"joint"}
    assert all("not scored" in line for line in findings)


@pytest.mark.parametrize(
    "labels",
    [
        ["-12 to -7", "-6.5 to -1", "2 to 9", "10 to 14", "missing", "other"],
        ["<5", "5-9", "10-14", "≥15"],
        ["site-2", "Site-10", "zed", "missing"],
    ],
)
def test_groups_come_in_their_natural_order(labels):
    assert in_natural_order(np.array(labels[::-1])) == labels


def test_rounding_makes_nothing_zero_or_all():
    assert [number(v) for v in (1e-4, -1e-15, -2.5)] == ["0.00010", "0.000", "−2.500"]
    assert [share(v) for v in (0.995, 0.9999, 1, -1e-17)] == ["99.5%", ">99.9%", "100.0%", "0.0%"]
