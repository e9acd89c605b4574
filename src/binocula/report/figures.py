"""The report's figures: those of accuracy, then those of folds, groups and fitting."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from binocula.evaluation.bands import MEASURED
from binocula.learners.learner import Curve
from binocula.outcomes import Target
from binocula.report.accuracy_figures import AccuracyFigures
from binocula.report.plotting import COLOURS, GUIDE, PANEL, Plot, legend, panels, wrapped
from binocula.report.scores import HEADLINE, Scores, name_of

_BOXED = ("rmse", "mae", "auc", "accuracy", "kappa")
_MARKERS, _NAMED_FOLDS = "os^Dv", 20
_LABEL, _LINE = 1.2, 0.15  # inches: the widest label of a tick, and the height of its lines
_BESIDE_LABELS = PANEL - _LABEL - 0.4
Matrices = tuple[str, list[list[list[float]]]]


class Figures:
    def __init__(self, scores: Scores, folds: pd.DataFrame) -> None:
        self.scores, self.study, self.folds = scores, scores.study, folds
        self.accuracy = AccuracyFigures(scores)
        self.main = [result for result in self.study.results if result.method == self.study.main]

    def __iter__(self) -> Iterator[Plot]:
        yield from self.accuracy
        main, targets = self.study.main, self.scores.targets
        banded = [t for t in targets if t.kind == "continuous" and self._bands(t)]
        if banded and MEASURED not in self.study.groups:
            caption = f"The mean error of method {main}, with its 95% confidence interval."
            figure = panels(banded, self._sizes, (PANEL, 2.2), _BESIDE_LABELS)
            yield Plot("sizes", "Bias by the measured value", caption, figure)
        if self.study.folds > 1:
            yield from self._by_fold()
        if (curve := self.study.learning_curve) is not None:
            caption = (
                f"Method {main}, with 95% confidence intervals. A curve that is still improving "
                "at its right end suggests that more patients would help."
            )
            drawn = [(t, curve[curve["target"] == t.name]) for t in targets]
            figure = panels([item for item in drawn if len(item[1])], self._learning_curve)
            yield Plot("learning-curve", "Accuracy by the number of patients", caption, figure)
        # A frozen model's correlations are those of its training data, and not of these.
        if self.study.design.kind not in ("validation", "apparent"):
            yield from self._correlations()
        if curves := self.main[0].curves:
            caption = f"The loss of method {main} in each epoch, for the first split."
            yield Plot("learning", "Loss by epoch", caption, panels(curves, _losses, (PANEL, 2.4)))

    def _bands(self, target: Target) -> list[str]:
        return self.scores.groups(MEASURED, target.name)

    def _sizes(self, axes: Axes, target: Target) -> None:
        groups = self._bands(target)
        found = pd.concat([self.scores.of(target.name, group) for group in groups])
        bias, places = found[found["metric"] == "bias"], range(len(groups))
        axes.hlines(places, bias["low"], bias["high"], color=COLOURS[0])
        axes.plot(bias["value"], places, "o", color=COLOURS[0], markersize=4)
        axes.axvline(0, **GUIDE)
        axes.set_yticks(places, [wrapped(g.removeprefix(f"{MEASURED}="), _LABEL) for g in groups])
        axes.locator_params("x", nbins=4)
        axes.set(title=self.scores.titled(target), xlabel="Predicted − measured", ylabel="Measured")
        axes.set_ylim(-0.5, len(groups) - 0.5)

    def _by_fold(self) -> Iterator[Plot]:
        methods, targets = list(self.accuracy.styles), {t.name: t for t in self.scores.targets}
        names = self._fold_names()
        labels = [wrapped(name, _LABEL) for name in names.values() or methods]

        def boxes(axes: Axes, part: pd.DataFrame) -> None:
            values = [part.loc[part["method"] == method, "value"].dropna() for method in methods]
            median = {"color": COLOURS[1]}
            axes.boxplot(
                values, orientation="horizontal", tick_labels=labels, widths=0.6, medianprops=median
            )
            axes.invert_yaxis()

        def points(axes: Axes, part: pd.DataFrame) -> None:
            entries, places = [], np.arange(len(names))
            for number, method in enumerate(methods):
                values = part[part["method"] == method].groupby("fold")["value"].mean()
                shifted = places + 0.6 * ((number + 0.5) / len(methods) - 0.5)
                style = {"color": self.accuracy.styles[method]["color"], "markersize": 4}
                marker = _MARKERS[number % len(_MARKERS)]
                drawn = axes.plot(values.reindex(list(names)), shifted, marker, **style)
                entries.append((drawn[0], method))
            axes.set_yticks(places, labels)
            axes.set_ylim(len(names) - 0.5, -0.5)
            legend(axes, entries, _BESIDE_LABELS - 0.5)

        def draw(axes: Axes, part: pd.DataFrame) -> None:
            (points if names else boxes)(axes, part)
            axes.locator_params("x", nbins=3)
            target, metric = targets[part["target"].iloc[0]], part["metric"].iloc[0]
            title = self.scores.label(target.name)
            axes.set(title=title, xlabel=name_of(metric, target, short=True))

        shown = self.folds["metric"].isin(_BOXED) & self.folds["target"].isin(targets)
        parts = [part for _, part in self.folds[shown].groupby(["target", "metric"], sort=False)]
        lines = (2 + max(label.count("\n") for label in labels)) * len(labels)
        caption = "Each box spans the middle half of the folds; the line is their median."
        if names:
            caption = "Each point is a method's result on the fold that was left out."
        if parts:
            figure = panels(parts, draw, (PANEL, 1.1 + _LINE * lines), _BESIDE_LABELS)
            yield Plot("folds", "Results by fold", caption, figure)

    def _fold_names(self) -> dict[int, str]:
        """The value of `--split` that each fold tested, unless they are too many to list."""
        design = self.study.design
        if design.kind != "split" or len(design.parts) > _NAMED_FOLDS:
            return {}
        return {
            result.fold: name or "(blank)"
            for name, rows in design.parts.items()
            for result in self.main
            if np.isin(result.rows, rows).any()
        }

    def _learning_curve(self, axes: Axes, item: tuple[Target, pd.DataFrame]) -> None:
        target, points = item[0], item[1].sort_values("patients")
        axes.vlines(points["patients"], points["low"], points["high"], color=COLOURS[0])
        axes.plot(points["patients"], points["value"], "o-", color=COLOURS[0], markersize=4)
        axes.set(
            title=self.scores.label(target.name),
            xlabel="Patients learnt from",
            ylabel=name_of(HEADLINE[target.kind], target, short=True),
            xlim=(0, None),
        )

    def _correlations(self) -> Iterator[Plot]:
        names = [wrapped(name, 1.6) for name in self.study.cohort.layout.outcome_names]
        matrices = {
            "In the predictions": [r.correlation for r in self.main if r.correlation],
            "In the training loss": [r.loss_correlation for r in self.main if r.loss_correlation],
        }
        drawn = [(title, found) for title, found in matrices.items() if found]

        def grid(axes: Axes, item: Matrices) -> None:
            matrix, places = np.mean(item[1], axis=0), range(len(names))
            axes.imshow(matrix, vmin=-1, vmax=1, cmap="RdBu", interpolation="none")
            axes.set_xticks(places, names, rotation=90)
            axes.set_yticks(places, names)
            axes.set_title(item[0])
            for (i, j), value in np.ndenumerate(matrix):
                colour = "white" if abs(value) > 0.6 else "black"
                text = f"{value:z.2f}".replace("-", "−")
                axes.text(j, i, text, ha="center", va="center", color=colour, fontsize=8)

        if len(names) > 1 and drawn:
            lines = 1 + max(name.count("\n") for name in names)
            margin = 0.6 + min(1.6, 0.09 * max(map(len, names)))
            side = margin + max(0.45, _LINE * (lines + 1)) * max(len(names), 4)
            caption = (
                "How the outcomes' errors go together, given the images: the copula's "
                "correlation, as fitted on the learning patients."
            )
            figure = panels(drawn, grid, (side, side))
            yield Plot("correlation", "Fitted correlations", caption, figure)


def _losses(axes: Axes, curve: Curve) -> None:
    entries = []
    for name, losses, colour in zip(
        ("training", "validation"), (curve.train, curve.valid), COLOURS, strict=False
    ):
        if losses:
            epochs = range(1, len(losses) + 1)
            entries.append((axes.plot(epochs, losses, ".-", color=colour, markersize=3)[0], name))
    axes.set(title=curve.stage.capitalize(), xlabel="Epoch", ylabel="Loss")
    legend(axes, entries)
