"""A study's metrics with confidence intervals, and its tests between methods."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from binocula.evaluation.bands import MEASURED, bands
from binocula.evaluation.intervals import FEWEST_PATIENTS, TINY, interval
from binocula.evaluation.jackknife import Array
from binocula.evaluation.scores import counted_cases, scores
from binocula.evaluation.significance import corrected_t_test, holm, paired_test
from binocula.evaluation.study_results import StudyResults
from binocula.evaluation.subgroups import MIN_PATIENTS, in_natural_order
from binocula.outcomes import CUTOFF_COLUMN, HIGH_MYOPIA, Target

EVERYONE, JOINT = "all", "joint"
# The sign of an improvement.
COMPARED = {"mae": -1, "rmse": -1, "auc": 1, "kappa": 1, "log_likelihood": 1}
# The first is the one that the opening quotes.
MEASURES = {"continuous": ("mae", "rmse"), "binary": ("auc",), "ordinal": ("kappa",)}
_COUNTS = ["cases", "patients", "positives", "positive_patients", "numerator", "denominator"]


def summarise(study: StudyResults) -> pd.DataFrame:
    """Each metric over all held-out cases, averaged over repeats, with a 95% interval.

    A subgroup has no metrics for a target on which too few of its patients were tested. Repeats
    may refuse different images; the counts are the first repeat's.
    """
    records = []
    for target, name, cases in _by_target(study):
        for group, inside in _groups(study, cases, target):
            for method in study.methods:
                own = inside[inside["method"] == method]
                counts = _counts(_first_repeat(own), target)
                if counts[1] < (1 if group == EVERYONE else MIN_PATIENTS):
                    continue
                for metric, found in scores(own, target).items():
                    if metric == "r2" and group.startswith(f"{MEASURED}="):
                        continue  # a band leaves no variation to explain
                    figures = found.value, *interval(found), *counts, *found.counts
                    records.append((method, name, group, metric, *figures))
    columns = ["method", "target", "group", "metric", "value", "low", "high", *_COUNTS]
    table = pd.DataFrame(records, columns=columns)
    if (cutoff := study.cohort.layout.myopia_cutoff) is not None:
        table[CUTOFF_COLUMN] = np.where(table["target"] == HIGH_MYOPIA, cutoff, np.nan)
    return table


def by_fold(study: StudyResults) -> pd.DataFrame:
    records = []
    for target, name, cases in _by_target(study):
        for key, part in cases.groupby(["method", "repeat", "fold"], sort=False, observed=True):
            found = scores(part, target)
            records += [(*key, name, metric, found[metric].value) for metric in found]
    return pd.DataFrame(records, columns=["method", "repeat", "fold", "target", "metric", "value"])


def compare(study: StudyResults, folds: pd.DataFrame) -> pd.DataFrame:
    """Each method minus each earlier one. `p_holm` is adjusted over the measures of that pair.

    With too few patients, a difference has no interval and no p. A test `over` folds is of the
    mean of their differences, which is not quite the difference of the pooled figures.
    """
    records = []
    for target, name, cases in _by_target(study):
        over_folds = study.design.kind == "folds" and cases["_patient"].nunique() >= FEWEST_PATIENTS
        for metric in MEASURES[target.kind] if target else ("log_likelihood",):
            values = folds[(folds["target"] == name) & (folds["metric"] == metric)]
            table = values.pivot(index=["repeat", "fold"], columns="method", values="value")
            for reference, method in combinations([m for m in study.methods if m in table], 2):
                differences = (table[method] - table[reference]).to_numpy()
                if over_folds and _can_tell(differences):
                    test, over = corrected_t_test(differences, study.folds), "folds"
                elif pair := _shared(cases, method, reference):
                    test = paired_test(*(scores(own, target)[metric] for own in pair))
                    over = "patients"
                else:
                    continue
                if np.isfinite(test[0]):
                    records.append((method, reference, name, metric, *test, over))
    columns = ["method", "reference", "target", "metric", "difference", "low", "high", "p", "over"]
    tests = pd.DataFrame(records, columns=columns)
    return tests.assign(p_holm=tests.groupby(["method", "reference"])["p"].transform(holm))


def _by_target(study: StudyResults) -> Iterator[tuple[Target | None, str, pd.DataFrame]]:
    for target in (*study.cohort.layout.reported, None):
        if len(cases := counted_cases(study, target)):
            yield target, target.name if target else JOINT, cases


def _groups(
    study: StudyResults, cases: pd.DataFrame, target: Target | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    cohort, groups = study.cohort, study.groups
    yield EVERYONE, cases
    if len(cohort.layout.views) > 1 and target and target.per_view:
        groups = {str(cohort.layout.view_column): cohort.rows["view"].to_numpy(str)} | groups
    for name, labels in groups.items():
        for label in in_natural_order(labels):
            yield f"{name}={label}", cases[(labels == label)[cases["_row"]]]
    if target and target.kind == "continuous":
        truth = cases[f"{target.name}_truth"].to_numpy()
        for label, inside in bands(target, truth, cases["_patient"].to_numpy()).items():
            yield f"{MEASURED}={label}", cases[inside]


def _first_repeat(cases: pd.DataFrame) -> pd.DataFrame:
    return cases[cases["repeat"] == cases["repeat"].min()]


def _counts(cases: pd.DataFrame, target: Target | None) -> tuple[float, ...]:
    counts = len(cases), cases["_patient"].nunique()
    if not (target and target.binary):
        return *counts, np.nan, np.nan
    positive = cases["_patient"][cases[f"{target.name}_truth"] == 1]
    return *counts, len(positive), positive.nunique()


def _shared(cases: pd.DataFrame, *methods: str) -> list[pd.DataFrame]:
    """Each method's cases that the other has too: separate studies may refuse different images."""
    both = cases[cases["method"].isin(methods)]
    both = both[both.duplicated(["repeat", "_row"], keep=False)]
    return [both[both["method"] == method] for method in methods if len(both)]


def _can_tell(differences: Array) -> bool:
    """Folds cannot if some lack a rare class, or if each has the same AUC of 1."""
    if len(differences) < 2 or np.isnan(differences).any():
        return False
    return bool(np.ptp(differences) > TINY or abs(differences[0]) < TINY)
