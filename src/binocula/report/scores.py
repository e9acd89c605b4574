"""A study's metrics as tables and figures look them up, each with its name and unit."""

import math

import pandas as pd

from binocula.evaluation.grades import AUC_FROM
from binocula.evaluation.statistics import EVERYONE
from binocula.evaluation.study_results import StudyResults
from binocula.outcomes import Target
from binocula.report.numbers import number
from binocula.report.text_tables import Cell

NAMES = {
    "kappa": "Quadratic kappa",
    "exact": "Exactly the right grade",
    "log_score": "Log-score (higher is better)",
    "mae": "Mean absolute error",
    "rmse": "Root mean squared error",
    "r2": "R² (share of variation explained)",
    "bias": "Bias (predicted − measured)",
    "agreement_low": "Lower limit of agreement",
    "agreement_high": "Upper limit of agreement",
    "within_0.5": "Within ±0.5",
    "within_1": "Within ±1",
    "coverage": "Coverage of the 90% interval",
    "width": "Width of the 90% interval",
    "auc": "AUC",
    "accuracy": "Accuracy at a risk of 0.5",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope (ideal 1)",
    "calibration_intercept": "Calibration intercept (ideal 0)",
    "threshold": "Threshold",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "log_likelihood": "Log-likelihood of an exam (higher is better)",
}
_SHORT = {"mae": "MAE", "rmse": "RMSE", "mse": "MSE", "kappa": "Kappa", "bias": "Bias"}
_SHORT |= {"accuracy": "Accuracy", "log_likelihood": "Log-likelihood"}
_IN_UNITS = ("mae", "rmse", "bias", "agreement_low", "agreement_high", "width")
HEADLINE = {"binary": "auc", "ordinal": "kappa", "continuous": "mae"}


class Scores:
    def __init__(self, study: StudyResults, metrics: pd.DataFrame) -> None:
        self.study, self.metrics, self.label = study, metrics, study.cohort.layout.label
        self._rows = {(r.method, r.target, r.group, r.metric): r for r in metrics.itertuples()}
        scored = set(metrics["target"])  # not one that was given, or that no test patient has
        self.targets = [t for t in study.cohort.layout.reported if t.name in scored]

    def value(self, method: str, target: str, metric: str, group: str = EVERYONE) -> float:
        row = self._rows.get((method, target, group, metric))
        return float(row.value) if row else math.nan

    def cell(self, method: str, target: str, metric: str, group: str = EVERYONE) -> Cell:
        if not (row := self._rows.get((method, target, group, metric))):
            return Cell(number(math.nan))
        counts = f"{row.numerator:,.0f} of {row.denominator:,.0f}" if row.denominator > 0 else ""
        return estimate(row.value, row.low, row.high, metric)._replace(counts=counts)

    def of(self, target: str, group: str = EVERYONE) -> pd.DataFrame:
        """The main method's rows."""
        found = self.metrics
        own = (found["target"] == target) & (found["group"] == group)
        return found[own & (found["method"] == self.study.main)]

    def groups(self, name: str, target: str | None = None) -> list[str]:
        found = self.metrics if target is None else self.metrics[self.metrics["target"] == target]
        return [group for group in found["group"].unique() if group.startswith(f"{name}=")]

    def titled(self, target: Target) -> str:
        return self.label(target.name) + f" ({target.unit})" * bool(target.unit)


def estimate(value: float, low: float, high: float, metric: str = "") -> Cell:
    ends = number(low, metric), number(high, metric)
    shown = math.isfinite(value) and high - low > 1e-9  # a constant has no interval
    return Cell(number(value, metric), " to ".join(ends) * shown)


def name_of(metric: str, target: Target | None, short: bool = False) -> str:
    if metric.startswith(AUC_FROM):
        return f"AUC, grade {metric.removeprefix(AUC_FROM)} or above"
    name, unit = (NAMES | _SHORT if short else NAMES)[metric], target.unit if target else ""
    if unit and metric.startswith("within"):
        return f"{name} {unit}"
    return f"{name}, {unit}" if unit and metric in _IN_UNITS else name
