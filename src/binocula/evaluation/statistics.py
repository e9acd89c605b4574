"""Metrics with confidence intervals, and tests between methods."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from binocula.evaluation.grades import ordinal_metrics
from binocula.evaluation.metrics import Array, Metrics, average, binary_metrics, continuous_metrics
from binocula.evaluation.study_results import StudyResults
from binocula.evaluation.subgroups import MIN_PATIENTS
from binocula.outcomes import CUTOFF_COLUMN, HIGH_MYOPIA, Target

DRAWS = 1000
EVERYONE, JOINT = "all", "joint"
COMPARED = {"rmse": -1, "auc": 1, "kappa": 1, "log_likelihood": 1}  # the sign of an improvement
_BLOCK = 2**22


def summarise(study: StudyResults) -> pd.DataFrame:
    """Each metric over all held-out cases, averaged over repeats, with a 95% interval.

    The bootstrap draws patients, and uses the same draws for every method and repeat. A subgroup
    has no metrics for a target on which too few of its patients were tested. Repeats may refuse
    different images; the counts are the first repeat's.
    """
    cohort, rng = study.cohort, np.random.default_rng(0)
    tested = study.cases["_row"].unique()
    patient = np.zeros(len(cohort.rows), int)
    patient[tested], names = pd.factorize(cohort.rows["patient"].to_numpy()[tested])
    counts = np.ones((1 + DRAWS, len(names)), np.uint8)
    for draw in counts[1:]:
        draw[:] = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
    records = []
    for group, members in _groups(study):
        inside = study.cases[members[study.cases["_row"]]].sort_values("_row")
        for target in (*cohort.layout.reported, None):
            if group.startswith(("eye=", "view=")) and not (target and target.per_view):
                continue
            parts = dict(list(_counted(inside, target).groupby(["method", "repeat"])))
            if not parts:
                continue
            # A repeat's methods predict the same cases, so they share their weights.
            owners = {repeat: patient[part["_row"]] for (_, repeat), part in parts.items()}
            own = owners[min(owners)]
            if group != EVERYONE and len(set(own)) < MIN_PATIENTS:
                continue
            blocks = []
            for draws in np.array_split(np.arange(1, 1 + DRAWS), 1 + DRAWS * len(own) // _BLOCK):
                drawn_counts, block = counts[np.r_[0, draws]], {}
                for repeat, repeat_owners in owners.items():
                    weights = drawn_counts[:, repeat_owners].astype(float)
                    for key in (key for key in parts if key[1] == repeat):
                        block[key] = _metrics(weights, parts[key], target)
                blocks.append(block)
            for method in study.methods:
                keys = [key for key in parts if key[0] == method]
                for metric in blocks[0][keys[0]]:
                    values = [
                        np.mean([block[key][metric] for key in keys], axis=0) for block in blocks
                    ]
                    drawn = pd.Series(np.concatenate([v[1:] for v in values]))
                    row = (method, target.name if target else JOINT, group, metric, values[0][0])
                    records.append((*row, *drawn.quantile([0.025, 0.975]), len(own), len(set(own))))
    columns = ["method", "target", "group", "metric", "value", "low", "high", "cases", "patients"]
    table = pd.DataFrame(records, columns=columns)
    if (cutoff := cohort.layout.myopia_cutoff) is not None:
        table[CUTOFF_COLUMN] = np.where(table["target"] == HIGH_MYOPIA, cutoff, np.nan)
    return table


def by_fold(study: StudyResults) -> pd.DataFrame:
    records = []
    for target in (*study.cohort.layout.reported, None):
        for key, part in _counted(study.cases, target).groupby(
            ["method", "repeat", "fold"], sort=False
        ):
            found = _metrics(np.ones((1, len(part))), part, target)
            name = target.name if target else JOINT
            records += [(*key, name, metric, values[0]) for metric, values in found.items()]
    return pd.DataFrame(records, columns=["method", "repeat", "fold", "target", "metric", "value"])


def compare(folds: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    """Each method minus each earlier one. `p_holm` is adjusted over the targets of that pair."""
    records = []
    chosen = folds[folds["metric"].isin(COMPARED)]
    for (target, metric), part in chosen.groupby(["target", "metric"], sort=False):
        table = part.pivot(index=["repeat", "fold"], columns="method", values="value")
        for reference, method in combinations(methods, 2):
            differences = (table[method] - table[reference]).dropna().to_numpy()
            if len(differences) > 1:
                test = corrected_t_test(differences, folds["fold"].max())
                records.append((method, reference, target, metric, *test))
    columns = ["method", "reference", "target", "metric", "difference", "low", "high", "p"]
    tests = pd.DataFrame(records, columns=columns)
    return tests.assign(p_holm=tests.groupby(["method", "reference"])["p"].transform(_holm))


def corrected_t_test(differences: Array, folds: int) -> tuple[float, float, float, float]:
    """The mean, its 95% interval and p (Nadeau and Bengio 2003), allowing for shared training."""
    mean, freedom = float(differences.mean()), len(differences) - 1
    error = float(np.sqrt((1 / len(differences) + 1 / (folds - 1)) * differences.var(ddof=1)))
    p = 2 * float(stdtr(freedom, -abs(mean) / error)) if error > 1e-12 else float(abs(mean) < 1e-12)
    margin = float(stdtrit(freedom, 0.975)) * error
    return mean, mean - margin, mean + margin, p


def _holm(p: pd.Series) -> pd.Series:
    ordered = p.sort_values()
    return (ordered * np.arange(len(p), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def _groups(study: StudyResults) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    cohort, groups = study.cohort, study.groups
    yield EVERYONE, np.ones(len(cohort.rows), bool)
    if len(cohort.layout.views) > 1:
        groups = {str(cohort.layout.view_column): cohort.rows["view"].to_numpy(str)} | groups
    for name, labels in groups.items():
        for label in np.unique(labels):
            yield f"{name}={label}", labels == label


def _counted(cases: pd.DataFrame, target: Target | None) -> pd.DataFrame:
    return cases.dropna(subset=f"{target.name}_truth" if target else "_log_likelihood")


def _metrics(weights: Array, cases: pd.DataFrame, target: Target | None) -> Metrics:
    if target is None:
        return {"log_likelihood": average(weights, cases["_log_likelihood"].to_numpy())[0]}
    if target.grades:
        return ordinal_metrics(weights, cases, target)
    if target.binary:
        ends = ("_truth", "_prob", "_threshold")
        return binary_metrics(weights, *(cases[target.name + end].to_numpy() for end in ends))
    columns = (cases[target.name + end].to_numpy() for end in ("_truth", "", "_low", "_high"))
    return continuous_metrics(weights, *columns)
