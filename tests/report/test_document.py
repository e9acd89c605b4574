import html
import io
import pickle
import re
from dataclasses import replace
from fnmatch import fnmatch

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from binocula.evaluation.study_results import Design
from binocula.model.storage import REPORT_FILES
from binocula.report.accuracy_figures import calibration_points
from binocula.report.study import make_study

CURVE = pd.DataFrame(
    [(part, 40 * part, "se", "mae", 2 - part, 1.8 - part, 2.2 - part) for part in (0.25, 0.5, 1)],
    columns=["share", "patients", "target", "metric", "value", "low", "high"],
)


@pytest.fixture(scope="module")
def study(made_up):
    return make_study(
        made_up(
            methods=("mean", "=1+1", "copula"),
            learning_curve=CURVE.assign(gain=-0.1, p_holm=0.2, over="folds"),
        )
    )


def tables_of(study, kind):
    names = [name for name in study.files if fnmatch(name, f"tables/??-{kind}.csv")]
    return [pd.read_csv(io.StringIO(study.files[name]), index_col=0, dtype=str) for name in names]


def test_every_table_is_a_csv_and_every_figure_a_png(study, full_dpi, monkeypatch, tmp_path):
    monkeypatch.setattr("binocula.report.plotting._DPI", full_dpi)
    (tmp_path / "tables").mkdir()
    for name in ("tables/98-subgroups.csv", "tables/01-mine.csv"):
        (tmp_path / name).touch()
    study.write(tmp_path)
    assert not (tmp_path / "tables/98-subgroups.csv").exists()
    (tmp_path / "tables/01-mine.csv").unlink()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert len(list(tmp_path.glob("tables/*.csv"))) == page.count("<h3>Table ") > 10
    assert len(list(tmp_path.glob("figures/*.png"))) == page.count("<img") == 10
    with Image.open(tmp_path / "figures/roc.png") as picture:
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.1)
        assert picture.width == 1020
    for name in study.files:
        assert any(fnmatch(name, pattern) for pattern in REPORT_FILES), name
    assert pickle.loads(pickle.dumps(study.files)) == dict(study.files)
    assert b"ID00" + b"59" not in pickle.dumps(study.files)


def test_tables_give_counts_units_and_each_site(study):
    se, _, myopia, _ = tables_of(study, "accuracy")
    assert list(se) == ["mean", "'=1+1", "copula"]
    assert "Mean absolute error, D" in se.index
    assert myopia["copula"]["Threshold"] == "40.0%"
    found = study.predictions.query("method == 'copula'")["high_myopia_prob"].ge(0.4).sum()
    assert myopia["copula"]["Positive predictive value"].endswith(f" of {found}]")
    sites = tables_of(study, "subgroups")[0]
    assert list(sites.index) == ["A", "B", "C", "All, pooled"]
    assert sites["MAE, D"]["All, pooled"] == se["copula"]["Mean absolute error, D"]
    assert list(tables_of(study, "eyes")[0])[1:] == ["Axial length, mm²", "Sum, of mixed units"]
    assert tables_of(study, "learning-curve")[0].iloc[0].tolist() == [
        "10",
        "1.750 (1.550 to 1.950)",
    ]
    assert len(tables_of(study, "sizes")) == 2


def test_figures_print_the_values_of_the_tables(study):
    se, _, myopia, _ = tables_of(study, "accuracy")
    assert f"copula: AUC {myopia['copula']['AUC'].split()[0]}" in study.files["figures/roc.svg"]
    limit = se["copula"]["Lower limit of agreement, D"].split()[0]
    assert f"Limits {limit} to" in study.files["figures/agreement.svg"]


def test_calibration_points_spread_over_the_risks_of_a_rare_outcome():
    rng = np.random.default_rng(0)
    risk = rng.beta(0.1, 1.5, 1000)
    truth = (rng.random(1000) < risk).astype(float)
    points = calibration_points(truth, risk, np.arange(1000))
    assert (points[:, 0] < 0.1).sum() == 1
    assert points[-1, 0] > 0.5
    exact = stats.binomtest(int(truth[risk < 0.1].sum()), int((risk < 0.1).sum())).proportion_ci()
    assert points[0, 2:] == pytest.approx(exact)


def test_the_checklist_points_at_what_the_report_has(study):
    items = tables_of(study, "checklist")[0]["In this report"]
    assert {int(item.rstrip("abcdefg")) for item in items.index} == set(range(1, 28))
    assert len(items) == 52
    page = html.unescape(study.files["report.html"])
    titles = dict(re.findall(r"<h3>(\w+ \d+)\. (.*?)</h3>", page))

    def cited(item):
        return [titles[place] for place in re.findall(r"(?:Table|Figure) \d+", items[item])]

    assert all(
        cited(item) or "Methods" in items[item] for item in items.index if "Met:" in items[item]
    )
    assert cited("20a") == ["Flow of records", "Flow diagram", "Included patients"]
    assert [title.split(", ")[-1] for title in cited("23b")] == ["by site"] * 3
    assert items["17"] == "Author to supply."


def test_a_validation_shows_no_training_correlation_and_no_given_target(made_up):
    results = made_up(design=Design("validation", given=["se"]), groups={})
    results = replace(results, results=[made_up.predict(results.cohort, results.used, "copula")])
    study = make_study(results)
    assert "figures/correlation.svg" not in study.files
    assert "Spherical" not in study.files["figures/predicted.svg"]
    items = tables_of(study, "checklist")[0]["In this report"]
    assert items["12c"].startswith("Not applicable")
    assert items["23b"].startswith("Author to supply")
