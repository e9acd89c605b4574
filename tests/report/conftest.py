"""Studies of made-up predictions, which need no training."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import binocula
from binocula.evaluation.results import Result
from binocula.evaluation.study_results import Design, StudyResults


def clinic_table(patients):
    """Both eyes at two visits, the later one listed first."""
    rng, row = np.random.default_rng(0), np.arange(4 * patients)
    patient, later = row // 4, row % 4 < 2
    se = rng.normal(-4, 3, patients)[patient] + rng.normal(0, 0.5, len(row)) - later
    return pd.DataFrame(
        {
            "patient": [f"ID{number:04}" for number in patient],
            "eye": ["OD", "OS"] * 2 * patients,
            "visit": np.where(later, "03/01/2024", "25/06/2022"),
            "image": [f"photo{number}.jpg" for number in row],
            "se": se.round(2),
            "al": (24 - 0.4 * se + rng.normal(0, 0.4, len(row))).round(2),
            "age": 8 + patient % 10 + 2 * later,
            "sex": np.array(["F", "M", "female"])[patient % 3],
            "height": 120 + patient % 7 + 10 * later,
            "site": np.array(["A", "B", "C"])[patient * 3 // patients],
        }
    )


def predictions_of(cohort, rows, method, noise=1.0, **fields):
    rng, columns = np.random.default_rng(len(method)), {}
    for target in cohort.layout.targets:
        truth = pd.Series(cohort.label(target.name))
        guess = 0.8 * truth.fillna(0).to_numpy()[rows] + 0.2 * truth.mean()
        guess += rng.normal(0, 0.4 * noise * truth.std(), len(rows))
        columns |= {target.name: guess, f"{target.name}_low": guess - truth.std()}
        columns[f"{target.name}_high"] = guess + truth.std()
    columns["high_myopia_prob"] = ndtr((-6 - columns["se"]) / 1.3)
    first = ~cohort.rows["exam"].iloc[rows].duplicated().to_numpy()
    return Result(
        method=method,
        rows=list(map(int, rows)),
        first=first.tolist(),
        columns={name: values.tolist() for name, values in columns.items()},
        log_likelihood=rng.normal(-5, 1, first.sum()).tolist(),
        thresholds={"high_myopia": 0.4},
        correlation=(0.5 + 0.5 * np.eye(len(cohort.layout.outcomes))).tolist(),
        **fields,
    )


@pytest.fixture(scope="session")
def made_up(tmp_path_factory):
    """By default, each site is left out in turn."""

    def make(change=lambda t: t, methods=("mean", "copula"), targets="se,al", patients=60, **own):
        sheet = tmp_path_factory.mktemp("made-up") / "clinic.csv"
        change(clinic_table(patients)).to_csv(sheet, index=False)
        cohort = binocula.read_cohort(sheet, targets)
        sites = cohort.column("site").to_numpy(str)
        parts = {str(site): np.flatnonzero(sites == site) for site in np.unique(sites)}
        results = [
            predictions_of(cohort, rows, method, 1 + 0.1 * place, fold=fold)
            for fold, rows in enumerate(parts.values(), 1)
            for place, method in enumerate(methods[::-1])
        ]
        fields = {
            "title": "Cross-validation report",
            "cohort": cohort,
            "used": np.arange(len(sites)),
            "problems": [],
            "results": results[::-1],
            "main": methods[-1],
            "methods_text": "What ran.",
            "groups": {"site": sites},
            "design": Design("split", parts, ["height"]),
        }
        return StudyResults(**fields | own)

    make.predict = predictions_of
    return make
