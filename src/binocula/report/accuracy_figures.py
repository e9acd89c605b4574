"""Figures of predictions against labels, of the first repeat so that a case appears once."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import betaincinv
from sklearn.metrics import roc_curve

from binocula.evaluation.metrics import Array
from binocula.evaluation.subgroups import MIN_PATIENTS
from binocula.outcomes import Target
from binocula.phrases import counted
from binocula.report.counts import case_noun
from binocula.report.numbers import number
from binocula.report.plotting import COLOURS, GUIDE, Plot, legend, panels
from binocula.report.scores import Scores

_RISK_EDGES = np.linspace(0.1, 0.9, 9)


class AccuracyFigures:
    def __init__(self, scores: Scores) -> None:
        self.scores, self.main, study = scores, scores.study.main, scores.study
        self.cases = study.cases[study.cases["repeat"] == 1]
        others = [method for method in study.methods if method not in (self.main, "mean")]
        looks = cycle((colour, dashes) for dashes in ("-", "-.", ":") for colour in COLOURS)
        self.styles: dict[str, dict[str, Any]] = {
            method: {"color": colour, "linestyle": dashes, "zorder": 2 + (method == self.main)}
            for method, (colour, dashes) in zip([self.main, *others], looks, strict=False)
        }

    def __iter__(self) -> Iterator[Plot]:
        targets = [t for t in self.scores.targets if len(set(self._pairs(t, self.main)[0])) > 1]
        repeated = " The first repeat is drawn; the values are means over all repeats." * (
            len(self.cases) < len(self.scores.study.cases)
        )
        if numbers := [target for target in targets if target.kind == "continuous"]:
            caption = f"Method {self.main}. A perfect prediction lies on the dashed line.{repeated}"
            figure = panels(numbers, self._scatter)
            yield Plot("predicted", "Predicted against measured", caption, figure)
            caption = (
                f"Method {self.main}. About 95% of errors lie between the limits of agreement."
            )
            figure = panels(numbers, self._agreement)
            yield Plot("agreement", "Agreement (Bland-Altman)", caption + repeated, figure)
        if flags := [target for target in targets if target.binary]:
            caption = (
                "The closer to the top left, the better; the dashed line is chance. Brackets hold "
                f"95% confidence intervals.{repeated}"
            )
            yield Plot("roc", "ROC curves", caption, panels(flags, self._roc))
            caption = (
                "Trustworthy risks lie on the dashed line. Each point is a tenth of the range of "
                "risk, joined with its neighbours where patients are few. The "
                f"bars of method {self.main} are exact 95% intervals that count a patient once."
            )
            figure = panels(flags, self._calibration)
            yield Plot("calibration", "Calibration", caption + repeated, figure)
            caption = "Acting on the model is useful where its curve is above both grey lines."
            yield Plot("decision", "Decision curves", caption, panels(flags, self._decision))

    def _known(self, target: Target, method: str) -> pd.DataFrame:
        names = [f"{target.name}_truth", target.name + "_prob" * target.binary, "_row"]
        known = self.cases.loc[self.cases["method"] == method, names].dropna()
        return known.set_axis(["truth", "predicted", "row"], axis=1)

    def _pairs(self, target: Target, method: str) -> tuple[Array, Array]:
        known = self._known(target, method)
        return known["truth"].to_numpy(), known["predicted"].to_numpy()

    def _said(self, target: Target, metric: str) -> str:
        return number(self.scores.value(self.main, target.name, metric), metric)

    def _scatter(self, axes: Axes, target: Target) -> None:
        truth, predicted = self._pairs(target, self.main)
        dots = _dots(axes, truth, predicted)
        axes.plot(*[[truth.min(), truth.max()]] * 2, **GUIDE)
        axes.set(title=self.scores.titled(target), xlabel="Measured", ylabel="Predicted")
        cases = counted(len(truth), case_noun(self.scores.study.cohort, target))
        error = f"MAE {self._said(target, 'mae')} {target.unit}".rstrip()
        legend(axes, [(dots, f"{cases}; {error}")])

    def _agreement(self, axes: Axes, target: Target) -> None:
        truth, predicted = self._pairs(target, self.main)
        _dots(axes, (predicted + truth) / 2, predicted - truth)
        names = "bias", "agreement_low", "agreement_high"
        bias, low, high = (self.scores.value(self.main, target.name, name) for name in names)
        middle = axes.axhline(bias, color=COLOURS[1], linewidth=1)
        limit, _ = (axes.axhline(value, **GUIDE) for value in (low, high))
        axes.set(
            title=self.scores.titled(target),
            xlabel="Mean of predicted and measured",
            ylabel="Predicted − measured",
        )
        limits = f"Limits {number(low)} to {number(high)} {target.unit}"
        legend(axes, [(middle, f"Bias {number(bias)} {target.unit}"), (limit, limits)])

    def _roc(self, axes: Axes, target: Target) -> None:
        entries = []
        for method, style in self.styles.items():
            line = axes.plot(*roc_curve(*self._pairs(target, method))[:2], **style)[0]
            entries.append((line, f"{method}: AUC {self.scores.cell(method, target.name, 'auc')}"))
        axes.plot([0, 1], [0, 1], **GUIDE)
        axes.set(title=self.scores.titled(target), xlabel="1 − specificity", ylabel="Sensitivity")
        legend(axes, entries)

    def _calibration(self, axes: Axes, target: Target) -> None:
        entries, patients = [], self.scores.study.cohort.rows["patient"].to_numpy()
        for method, style in self.styles.items():
            known = self._known(target, method)
            risk, observed, low, high = calibration_points(
                known["truth"].to_numpy(), known["predicted"].to_numpy(), patients[known["row"]]
            ).T
            if method == self.main:
                axes.vlines(risk, low, high, color=style["color"], linewidth=0.9)
            line = axes.plot(risk, observed, marker="o", markersize=3, linewidth=1, **style)[0]
            slope = self.scores.cell(method, target.name, "calibration_slope").value
            entries.append((line, f"{method}: slope {slope}"))
        axes.plot([0, 1], [0, 1], **GUIDE)
        axes.set(title=self.scores.titled(target), xlabel="Predicted risk", ylabel="Observed share")
        legend(axes, entries)

    def _decision(self, axes: Axes, target: Target) -> None:
        cuts, entries = np.linspace(0.01, 0.95, 95), []
        odds = cuts / (1 - cuts)
        for method, style in self.styles.items():
            truth, risk = self._pairs(target, method)
            called = risk >= cuts[:, None]
            benefit = (called @ truth - odds * (called @ (1 - truth))) / len(truth)
            entries.append((axes.plot(cuts, benefit, **style)[0], method))
        share = self._pairs(target, self.main)[0].mean()
        entries.append((axes.plot(cuts, share - odds * (1 - share), **GUIDE)[0], "refer all"))
        entries.append((axes.axhline(0, color=GUIDE["color"], linewidth=0.8), "refer none"))
        axes.set(
            title=self.scores.titled(target),
            xlabel="Risk at which to refer",
            ylabel="Net benefit",
            ylim=(-0.1 * share, 1.1 * share),
        )
        legend(axes, entries)


def calibration_points(truth: Array, risk: Array, patients: np.ndarray) -> Array:
    """(points, 4): the mean risk, the observed share, and its Clopper-Pearson interval.

    Groups of equal size would pile up at 0 where the outcome is rare. A patient's cases are alike,
    so the interval is that of as many cases as there are patients.
    """
    tenth, groups, waiting = np.digitize(risk, _RISK_EDGES), [], np.zeros(len(risk), bool)
    fewest = np.clip(len(set(patients)) // 5, MIN_PATIENTS, 20)
    for step in range(len(_RISK_EDGES) + 1):
        waiting = waiting | (tenth == step)
        if len(set(patients[waiting])) >= fewest:
            groups.append(waiting)
            waiting = np.zeros_like(waiting)
    groups[-1:] = [np.any([waiting, *groups[-1:]], axis=0)]
    points = []
    for group in groups:
        observed, count = truth[group].mean(), len(set(patients[group]))
        hits, misses = observed * count, (1 - observed) * count
        low = betaincinv(hits, misses + 1, 0.025) if hits else 0
        high = betaincinv(hits + 1, misses, 0.975) if misses else 1
        points.append((risk[group].mean(), observed, low, high))
    return np.array(points)


def _dots(axes: Axes, x: Array, y: Array) -> Any:
    style: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.4, "markeredgewidth": 0}
    return axes.plot(x, y, "o", markersize=2.7, rasterized=len(x) > 1500, **style)[0]
