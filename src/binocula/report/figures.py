"""The report's figures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.metrics import roc_curve

from binocula.evaluation.metrics import Array
from binocula.evaluation.study_results import StudyResults
from binocula.learners.learner import Curve
from binocula.outcomes import Target
from binocula.report.plotting import COLOURS, Plot, panels

_GUIDE: dict[str, Any] = {"color": "#666666", "linewidth": 0.8, "linestyle": "--"}
_BOXED = {"rmse": "RMSE", "mae": "MAE", "auc": "AUC", "accuracy": "Accuracy", "kappa": "Kappa"}


class Figures:
    """Scatter plots and curves show the first repeat, so that each case appears once."""

    def __init__(self, study: StudyResults, folds: pd.DataFrame) -> None:
        self.study, self.folds = study, folds
        self.label = study.cohort.layout.label
        self.cases = study.cases[study.cases["repeat"] == 1]
        others = [m for m in study.methods if m not in (study.main, "mean")]
        self.compared = [study.main, *others]
        self.layers = list(zip(self.compared, COLOURS, strict=False))[::-1]  # the main one on top
        self.main = [result for result in study.results if result.method == study.main]

    def __iter__(self) -> Iterator[Plot]:
        layout, main = self.study.cohort.layout, self.study.main
        targets = [t for t in layout.reported if len(set(self._pairs(t, main)[0])) > 1]
        if self.study.folds > 1:
            boxes = self.folds[self.folds["metric"].isin(_BOXED)].groupby(
                ["target", "metric"], sort=False
            )
            caption = "Each box spans the middle half of the folds; the line is their median."
            svg = panels(
                [part for _, part in boxes], self._box, (3.4, 1.1 + 0.3 * len(self.compared))
            )
            yield Plot("folds", "Results by fold", caption, svg)
        if numbers := [target for target in targets if target.kind == "continuous"]:
            caption = f"Method {main}. A perfect prediction lies on the dashed line."
            yield Plot(
                "predicted", "Predicted against measured", caption, panels(numbers, self._scatter)
            )
            caption = "The solid line is the bias; about 95% of errors lie between the dashed ones."
            yield Plot(
                "agreement", "Agreement (Bland-Altman)", caption, panels(numbers, self._agreement)
            )
        if flags := [target for target in targets if target.binary]:
            caption = "The closer to the top left, the better; the dashed line is chance."
            yield Plot("roc", "ROC curves", caption, panels(flags, self._roc))
            caption = "Cases in groups of similar risk. Trustworthy risks lie on the dashed line."
            yield Plot("calibration", "Calibration", caption, panels(flags, self._calibration))
            caption = "Acting on the model is useful where its curve is above both grey lines."
            yield Plot("decision", "Decision curves", caption, panels(flags, self._decision))
        if len(layout.outcomes) > 1:
            side = 2.6 + 0.3 * len(layout.outcomes)
            matrices = {"In the predictions": [result.correlation for result in self.main]}
            if used := [r.loss_correlation for r in self.main if r.loss_correlation]:
                matrices["In the training loss"] = used
            caption = (
                "How the outcomes' errors go together, given the images (the copula's correlation)."
            )
            svg = panels(list(matrices.items()), self._correlation, (side, side))
            yield Plot("correlation", "Fitted correlations", caption, svg)
        if curves := self.main[0].curves:
            caption = f"The loss of method {main} in each epoch, for the first split."
            yield Plot(
                "learning", "Learning curves", caption, panels(curves, _learning, (3.4, 2.4))
            )

    def _titled(self, target: Target) -> str:
        return self.label(target.name) + (f" ({target.unit})" if target.unit else "")

    def _pairs(self, target: Target, method: str) -> tuple[Array, Array]:
        names = [f"{target.name}_truth", target.name + "_prob" * target.binary]
        truth, predicted = (
            self.cases.loc[self.cases["method"] == method, names].dropna().to_numpy().T
        )
        return truth, predicted

    def _box(self, axes: Axes, part: pd.DataFrame) -> None:
        values = [part.loc[part["method"] == m, "value"].dropna() for m in self.compared]
        axes.boxplot(
            values,
            orientation="horizontal",
            tick_labels=self.compared,
            widths=0.6,
            medianprops={"color": COLOURS[1]},
        )
        axes.invert_yaxis()
        axes.locator_params("x", nbins=4)
        axes.set(title=self.label(part["target"].iloc[0]), xlabel=_BOXED[part["metric"].iloc[0]])

    def _scatter(self, axes: Axes, target: Target) -> None:
        truth, predicted = self._pairs(target, self.study.main)
        _dots(axes, truth, predicted)
        axes.plot(*[[truth.min(), truth.max()]] * 2, **_GUIDE)
        axes.set(title=self._titled(target), xlabel="Measured", ylabel="Predicted")

    def _agreement(self, axes: Axes, target: Target) -> None:
        truth, predicted = self._pairs(target, self.study.main)
        error = predicted - truth
        _dots(axes, (predicted + truth) / 2, error)
        axes.axhline(error.mean(), color=COLOURS[1], linewidth=1)
        for side in (-1.96, 1.96):
            axes.axhline(error.mean() + side * error.std(ddof=1), **_GUIDE)
        axes.set(
            title=self._titled(target),
            xlabel="Mean of predicted and measured",
            ylabel="Predicted − measured",
        )

    def _roc(self, axes: Axes, target: Target) -> None:
        for method, colour in self.layers:
            axes.plot(*roc_curve(*self._pairs(target, method))[:2], color=colour, label=method)
        axes.plot([0, 1], [0, 1], **_GUIDE)
        axes.set(title=self._titled(target), xlabel="1 − specificity", ylabel="Sensitivity")
        axes.legend(loc="lower right")

    def _calibration(self, axes: Axes, target: Target) -> None:
        for method, colour in self.layers:
            truth, risk = self._pairs(target, method)
            bins = np.array_split(np.argsort(risk), np.clip(len(risk) // 20, 2, 10))
            points = np.array([(risk[b].mean(), truth[b].mean()) for b in bins])
            axes.plot(*points.T, "o-", color=colour, label=method, markersize=3)
        axes.plot([0, 1], [0, 1], **_GUIDE)
        axes.set(title=self._titled(target), xlabel="Predicted risk", ylabel="Observed share")
        axes.legend(loc="lower right")

    def _decision(self, axes: Axes, target: Target) -> None:
        cuts = np.linspace(0.01, 0.95, 95)
        odds = cuts / (1 - cuts)
        for method, colour in self.layers:
            truth, risk = self._pairs(target, method)
            called = risk >= cuts[:, None]
            axes.plot(
                cuts,
                (called @ truth - odds * (called @ (1 - truth))) / len(truth),
                color=colour,
                label=method,
            )
        share = truth.mean()
        axes.plot(cuts, share - odds * (1 - share), label="refer all", **_GUIDE)
        axes.axhline(0, color="#666666", linewidth=0.8, label="refer none")
        axes.set(
            title=self._titled(target),
            xlabel="Risk at which to refer",
            ylabel="Net benefit",
            ylim=(-0.1 * share, 1.4 * share),
        )
        axes.legend(loc="upper right", ncols=2)

    def _correlation(self, axes: Axes, item: tuple[str, list[list[list[float]]]]) -> None:
        matrix, names = np.mean(item[1], axis=0), self.study.cohort.layout.outcome_names
        axes.imshow(matrix, vmin=-1, vmax=1, cmap="RdBu")
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        axes.set_title(item[0])
        for (i, j), value in np.ndenumerate(matrix):
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(j, i, f"{value:z.2f}", ha="center", va="center", color=colour, fontsize=8)


def _learning(axes: Axes, curve: Curve) -> None:
    for name, losses, colour in zip(
        ("training", "validation"), (curve.train, curve.valid), COLOURS, strict=False
    ):
        if losses:
            axes.plot(
                range(1, len(losses) + 1), losses, ".-", color=colour, label=name, markersize=3
            )
    axes.set(title=curve.stage.capitalize(), xlabel="Epoch", ylabel="Loss")
    axes.legend()


def _dots(axes: Axes, x: Array, y: Array) -> None:
    axes.scatter(x, y, s=7, color=COLOURS[0], alpha=0.4, linewidths=0, rasterized=len(x) > 1500)
