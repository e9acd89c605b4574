"""The time for the statistics and report of 5,000 eyes, 50 folds and 4 methods."""

import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

import binocula
from binocula.data.simulations.fundus import CORRELATION, draw_patients
from binocula.evaluation.results import Result
from binocula.evaluation.study_results import Design, StudyResults
from binocula.report.study import make_study

PATIENTS, METHODS = 2500, ["mean", "empirical", "uncertainty", "copula"]
rng = np.random.default_rng(0)
drawn = draw_patients(PATIENTS, rng)


def made_up(method: str, repeat: int, fold: int) -> Result:
    """The oracle's predictions with noise, in place of a trained model's."""
    rows = np.flatnonzero((np.arange(2 * PATIENTS) // 2 // repeat + fold) % 5 == 0)
    se, al = (drawn.oracle.reshape(-1, 2)[rows] + rng.normal(0, 0.3, (len(rows), 2))).T
    columns = {"se": se, "se_low": se - 3, "se_high": se + 3, "al": al, "al_low": al - 1.3}
    columns |= {"al_high": al + 1.3, "high_myopia_prob": ndtr((-6 - se) / 1.85)}
    return Result(
        method=method,
        repeat=repeat,
        fold=fold,
        rows=rows.tolist(),
        first=(rows % 2 == 0).tolist(),
        columns={name: values.tolist() for name, values in columns.items()},
        log_likelihood=rng.normal(-5, 1, len(rows) // 2).tolist(),
        thresholds={"high_myopia": 0.5},
        correlation=CORRELATION.tolist(),
    )


with tempfile.TemporaryDirectory() as folder:
    everyone, sheet = np.arange(2 * PATIENTS), Path(folder, "labels.csv")
    table = pd.DataFrame(drawn.labels.reshape(-1, 2), columns=["se", "al"])
    table.assign(patient=everyone // 2, eye=["OD", "OS"] * PATIENTS, image=everyone).to_csv(
        sheet, index=False
    )
    results = [made_up(m, r, f) for r, f, m in product(range(1, 11), range(1, 6), METHODS)]
    evidence = StudyResults(
        "Timing",
        binocula.read_cohort(sheet),
        everyone,
        [],
        results,
        "copula",
        "",
        {},
        Design("folds"),
    )
    start, busy = time.perf_counter(), time.process_time()
    make_study(evidence).write(Path(folder))
    print(
        f"{time.perf_counter() - start:.1f} s, {time.process_time() - busy:.1f} s of processor time"
    )
