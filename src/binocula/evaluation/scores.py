"""The metrics of one method's predictions of one target."""

from dataclasses import replace

import numpy as np
import pandas as pd

from binocula.evaluation.grades import AUC_FROM, ordinal_metrics
from binocula.evaluation.intervals import Estimate, mean_of
from binocula.evaluation.jackknife import Array, Patients
from binocula.evaluation.metrics import Metrics, binary_metrics, continuous_metrics
from binocula.evaluation.study_results import StudyResults
from binocula.outcomes import Target

BASELINE = "mean"
_CHANCE = {"auc": 0.5, "kappa": 0.0, "calibration_slope": np.nan}
_SET_BY_A_CONSTANT = ("r2", "sensitivity", "specificity", "ppv", "npv")


def counted_cases(study: StudyResults, target: Target | None) -> pd.DataFrame:
    """The cases that have this label, each with its `_patient`. None stands for all targets."""
    prefix = target.name if target else "_log_likelihood"
    own = {name for name in study.cases if name.startswith(prefix)}
    cases = study.cases[list({"repeat", "fold", "_row"} | own)]
    cases = cases.assign(method=study.cases["method"].astype("category"))  # quicker to select by
    cases = cases.dropna(subset=f"{prefix}_truth" if target else prefix)
    patients = pd.factorize(study.cohort.rows["patient"])[0]
    return cases.assign(_patient=patients[cases["_row"]])


def scores(cases: pd.DataFrame, target: Target | None) -> Metrics:
    """Of one method's `counted_cases`: pooled within each repeat, and averaged over repeats."""
    names, owners = np.unique(cases["_patient"], return_inverse=True)
    columns, found = {name: cases[name].to_numpy() for name in cases if name != "method"}, []
    for repeat in np.unique(columns["repeat"]):
        inside = np.flatnonzero(columns["repeat"] == repeat)
        own = {name: values[inside] for name, values in columns.items()}
        found.append(_metrics(Patients(owners[inside], len(names)), own, target))
    metrics = {name: mean_of([one[name] for one in found]) for name in found[0]}
    if cases["method"].iloc[0] == BASELINE:
        return {name: _of_a_constant(name, estimate) for name, estimate in metrics.items()}
    return metrics


def _metrics(patients: Patients, cases: dict[str, Array], target: Target | None) -> Metrics:
    if target is None:
        return {"log_likelihood": Estimate(patients.means(cases["_log_likelihood"])[0])}
    if target.grades:
        return ordinal_metrics(patients, cases, target)
    if target.binary:
        ends = ("_truth", "_prob", "_threshold")
        return binary_metrics(patients, *(cases[target.name + end] for end in ends))
    columns = (cases[target.name + end] for end in ("_truth", "", "_low", "_high"))
    return continuous_metrics(patients, *columns)


def _of_a_constant(metric: str, estimate: Estimate) -> Estimate:
    """The mean ranks nobody. Pooled over folds it would seem to, as each fold has its own."""
    chance = _CHANCE.get("auc" if metric.startswith(AUC_FROM) else metric)
    if chance is not None:
        return Estimate(np.where(np.isnan(estimate.values), np.nan, chance), "fixed")
    return replace(estimate, scale="fixed") if metric in _SET_BY_A_CONSTANT else estimate
