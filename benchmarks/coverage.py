"""How often the report's 95% intervals hold the truth, and its tests' false alarms.

Patients have two eyes and one to three visits. Both their labels and their errors are alike.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from reporting import show
from scipy import stats
from scipy.special import ndtr, ndtri

from binocula.evaluation.intervals import Estimate, interval
from binocula.evaluation.jackknife import Patients
from binocula.evaluation.metrics import auc, continuous_metrics, mean_absolute, share_of
from binocula.evaluation.significance import paired_test

# Patients, and how many of them are positive.
SIZES = [(10, 2), (10, 5), (30, 3), (30, 10), (100, 2), (100, 20), (500, 10), (500, 100)]
# The most visits of a patient, and the correlation between their cases.
CLUSTERS = [(1, 0.5), (3, 0.9)]
ERRORS = {
    "normal": stats.norm(),
    "Laplace": stats.laplace(),
    "t, 3 df": stats.t(3),
    "exponential": stats.expon(-0.7),
    "log-normal": stats.lognorm(1),
}
# The positives' spread, and the share of patients among them who look like negatives.
POSITIVES = {"equal spread": (1, 0), "twice the spread": (2, 0), "some missed": (1, 0.015)}
GRID = np.linspace(-5.5, 5.5, 20001)
rng = np.random.default_rng(0)


def cohort(count: int, visits: int) -> Patients:
    return Patients(np.repeat(np.arange(count), 2 * rng.integers(1, visits + 1, count)), count)


def alike(patients: Patients, correlation: float) -> np.ndarray:
    shared, own = rng.normal(size=patients.count), rng.normal(size=len(patients.owners))
    return correlation**0.5 * shared[patients.owners] + (1 - correlation) ** 0.5 * own


def labels(patients: Patients, positive: int) -> np.ndarray:
    """A positive patient's first eye is positive, and each other case is with a chance of 0.7."""
    first = np.diff(patients.owners, prepend=-1) > 0
    return (patients.owners < positive) & (first | (rng.random(len(first)) < 0.7))


def measured(draw: Callable[[], Estimate], truth: float, runs: int) -> dict[str, float]:
    estimates = [draw() for _ in range(runs)]
    low, high = np.array([interval(estimate) for estimate in estimates]).T
    shown = np.isfinite(low)
    return {
        "shown": shown.mean(),
        "coverage": ((low <= truth) & (truth <= high))[shown].mean(),
        "width": np.median((high - low)[shown]),
        "needed": 2 * 1.96 * np.std([estimate.value for estimate in estimates]),
    }


def drawn_auc(size: tuple, cluster: tuple, truth: float, spread: float, missed: float) -> Estimate:
    patients = cohort(size[0], cluster[0])
    positive, noise = labels(patients, size[1]), alike(patients, cluster[1])
    shift = ndtri((truth - missed / 2) / (1 - missed)) * np.hypot(1, spread)
    seen = positive & (rng.random(patients.count) >= missed)[patients.owners]
    return auc(patients, positive, np.where(seen, shift + spread * noise, noise))


def drawn_sensitivity(size: tuple, cluster: tuple, truth: float) -> Estimate:
    patients = cohort(size[0], cluster[0])
    positive, found = labels(patients, size[1]), alike(patients, cluster[1]) < ndtri(truth)
    return share_of(patients.among(positive), found[positive])


def drawn_error(metric: str, count: int, cluster: tuple, quantiles: np.ndarray) -> Estimate:
    patients = cohort(count, cluster[0])
    error = np.interp(alike(patients, cluster[1]), GRID, quantiles)
    if metric == "MAE":
        return mean_absolute(patients, error)
    return continuous_metrics(patients, 0 * error, error, error, error)["rmse"]


def settings() -> Iterator[tuple[str, int, str, Callable[[], Estimate], float]]:
    """The metric, the patients, a description, a simulation, and its true value."""
    for size, cluster in product(SIZES, CLUSTERS):
        case = f"{size[1]} positive, visits up to {cluster[0]}"
        for truth, name in product([0.7, 0.9, 0.99], POSITIVES):
            draw = partial(drawn_auc, size, cluster, truth, *POSITIVES[name])
            yield "AUC", size[0], f"{truth}, {name}, {case}", draw, truth
        for truth in (0.5, 0.8, 0.95):
            draw = partial(drawn_sensitivity, size, cluster, truth)
            yield "Sensitivity", size[0], f"{truth}, {case}", draw, truth
    for name, errors in ERRORS.items():
        quantiles = errors.ppf(ndtr(GRID))
        truths = {"MAE": errors.expect(abs), "RMSE": errors.moment(2) ** 0.5}
        for count, cluster, metric in product([10, 30, 100, 500], CLUSTERS, truths):
            draw = partial(drawn_error, metric, count, cluster, quantiles)
            yield metric, count, f"{name}, visits up to {cluster[0]}", draw, truths[metric]


def false_alarms(runs: int) -> Iterator[dict]:
    """Two methods that are equally good, and one that is no better than chance."""
    for count, ill in SIZES[:-2]:
        p = []
        for _ in range(runs):
            patients = cohort(count, 3)
            positive, shared = labels(patients, ill), alike(patients, 0.8)
            noises = [0.8 * shared + 0.6 * alike(patients, 0.8) for _ in range(2)]
            chance = Estimate(np.full(1 + count, 0.5), "fixed")
            pairs = [
                [mean_absolute(patients, np.sinh(noise)) for noise in noises],
                [auc(patients, positive, 1.5 * positive + noise) for noise in noises],
                [auc(patients, positive, shared), chance],
            ]
            p.append([paired_test(*pair)[3] for pair in pairs])
        rates = (np.array(p) < 0.05).mean(0)
        names = ["MAE", "AUC", "AUC against chance"]
        yield {"": f"{count} patients, {ill} positive"} | dict(zip(names, rates, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=600, help="cohorts for each setting")
    runs = parser.parse_args().runs
    table = pd.DataFrame(
        {"metric": metric, "patients": count, "case": case} | measured(draw, truth, runs)
        for metric, count, case, draw, truth in settings()
    )
    table["width"] /= table.pop("needed")
    groups = table.groupby(["metric", "patients"])
    worst = table.loc[groups["coverage"].idxmin()].drop(columns="width")
    worst["median coverage"] = groups["coverage"].median().to_numpy()
    worst["median width, over 3.92 SD"] = groups["width"].median().to_numpy()
    show("The worst coverage", worst.set_index("metric"))
    show("Tests at 5%, with no difference", pd.DataFrame(false_alarms(runs)).set_index(""))
