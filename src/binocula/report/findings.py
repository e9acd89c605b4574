"""The result, in words."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from binocula.evaluation.bands import MEASURED
from binocula.evaluation.scores import BASELINE
from binocula.evaluation.statistics import EVERYONE, MEASURES
from binocula.evaluation.study_results import StudyResults
from binocula.outcomes import SE, Target
from binocula.phrases import counted
from binocula.report.answers import statuses_of, tested
from binocula.report.numbers import number, quantity, share
from binocula.report.verdicts import against_baseline, between_methods, more_patients

# The measure that tells a model from guessing, its value for a guess, and what to call that.
_GUESSING = {
    "continuous": ("r2", 0.0, "the mean"),
    "binary": ("auc", 0.5, "chance"),
    "ordinal": ("kappa", 0.0, "chance"),
}


def findings_of(
    study: StudyResults, metrics: pd.DataFrame, comparisons: pd.DataFrame
) -> Iterator[str]:
    """A line for each target, then for refusals and warnings, then for each rival method."""
    layout = study.cohort.layout
    for target in layout.reported:
        own = metrics[metrics["target"] == target.name]
        if target.name in study.unscored:
            text = _given(study, target)
        elif (own["method"] == study.main).any():
            text = " ".join(_Finding(study, target, own, comparisons).sentences())
        else:
            text = "no test patient has this label."
        yield f"{layout.label(target.name)}: {text}{_left_out(study, target)}"
    yield from statuses_of(study)
    yield from between_methods(study, comparisons)
    yield from more_patients(study)


@dataclass(frozen=True)
class _Finding:
    """`metrics` are this target's."""

    study: StudyResults
    target: Target
    metrics: pd.DataFrame
    comparisons: pd.DataFrame

    def sentences(self) -> Iterator[str]:
        say = {"binary": self._of_risks, "ordinal": self._of_grades, "continuous": self._of_numbers}
        yield from say[self.target.kind](*tested(self.study, self.target))
        if self.study.design.kind == "split":
            yield from self._over_parts()

    def _of_numbers(self, noun: str, sample: str) -> Iterator[str]:
        mae = self._overall("mae")
        size = quantity(mae["value"], self.target.unit)
        yield f"predictions were off by {size} on average{_interval(mae)} in {sample}."
        yield from self._verdict()
        yield f"The 90% intervals held {self._share('coverage')} of the measured values."
        yield from self._extreme_bands(noun)

    def _of_grades(self, _: str, sample: str) -> Iterator[str]:
        kappa = self._overall("kappa")
        if pd.isna(kappa["value"]):
            yield f"all {sample} had one grade, so accuracy cannot be judged."
            return
        yield (
            f"quadratic kappa was {number(kappa['value'], 'kappa')}{_interval(kappa)} in {sample}, "
            "where 0 is chance and 1 is perfect."
        )
        yield from self._verdict()
        yield f"The grade was exactly right for {self._share('exact')}."

    def _of_risks(self, noun: str, sample: str) -> Iterator[str]:
        auc = self._overall("auc")
        positives = f"{auc['positives']:,.0f} positive"
        if noun != "patient" and auc["positives"]:
            positives += f" in {counted(auc['positive_patients'], 'patient')}"
        if pd.isna(auc["low"]) and (self.study.main != BASELINE or pd.isna(auc["value"])):
            yield f"too few to judge, in {sample}, with {positives}."
            return
        yield (
            f"AUC {number(auc['value'], 'auc')}{_interval(auc)}, where 0.5 is chance and 1 is "
            f"perfect, in {sample}, with {positives}."
        )
        yield from self._verdict()
        at = "thresholds with a mean" if self.study.folds > 1 else "a threshold"
        yield (
            f"At {at} of {share(self._overall('threshold')['value'])}, the model found "
            f"{self._share('sensitivity')} of the positive {noun}s and cleared "
            f"{self._share('specificity')} of the rest."
        )

    def _verdict(self) -> Iterator[str]:
        """By the table's test where the study has a baseline, and else by an interval."""
        study, headline = self.study, MEASURES[self.target.kind][0]
        if study.main == BASELINE:
            return
        if pd.isna(self._overall(headline)["low"]):
            yield "That is too few to judge."
        elif len(baseline := self._rows(headline, BASELINE)):
            yield against_baseline(
                study, self.comparisons, self.target, baseline["value"][EVERYONE]
            )
        else:
            metric, value, guess = _GUESSING[self.target.kind]
            if not self._overall(metric)["low"] > value:
                yield f"That is not detectably better than {guess}."

    def _extreme_bands(self, noun: str) -> Iterator[str]:
        """A bias is worth a sentence if it is clear, and as large as half the usual error."""
        bands = self._groups("bias", MEASURED)
        for end in (0, -1) if len(bands) else ():
            bias = bands.iloc[end]
            clear = bias["low"] > 0 or bias["high"] < 0
            if not clear or abs(bias["value"]) < self._overall("mae")["value"] / 2:
                continue
            fault = f"predictions were too {'high' if bias['value'] > 0 else 'low'}"
            if self.target.name == SE:  # "too high" would read as too myopic
                milder = end == 0 and bias["value"] > 0
                side = "hyperopic" if bias["value"] > 0 else "myopic"
                fault = "myopia was underestimated" if milder else f"predictions were too {side}"
            yield (
                f"In the {counted(bias['cases'], noun)} measured at {bias.name}, {fault} by "
                f"{quantity(abs(bias['value']), self.target.unit)} on average."
            )

    def _over_parts(self) -> Iterator[str]:
        groups, parts = self.study.groups, set(self.study.design.parts)
        column = max(groups, key=lambda name: len(parts & set(groups[name])), default="")
        metric = MEASURES[self.target.kind][0]
        values = self._groups(metric, column).dropna(subset="low")["value"].sort_values()
        if len(values) > 1:
            name = {"mae": "the average error", "auc": "the AUC"}.get(metric, metric)
            unit = self.target.unit * (metric == "mae")
            low, high = (
                f"{f'{number(values.iloc[end], metric)} {unit}'.rstrip()} ({values.index[end]})"
                for end in (0, -1)
            )
            rest = len(parts) - len(values)
            few = f"; {rest} of the {len(parts)} had too few to judge" * (rest > 0)
            yield f"By {column}, {name} ranged from {low} to {high}{few}."

    def _rows(self, metric: str, method: str) -> pd.DataFrame:
        chosen = (self.metrics["metric"] == metric) & (self.metrics["method"] == method)
        return self.metrics[chosen].set_index("group")

    def _overall(self, metric: str) -> pd.Series:
        return self._rows(metric, self.study.main).loc[EVERYONE]

    def _groups(self, metric: str, name: str) -> pd.DataFrame:
        rows = self._rows(metric, self.study.main)
        rows = rows[rows.index.str.startswith(f"{name}=")]
        return rows.set_axis(rows.index.str.removeprefix(f"{name}="))

    def _share(self, metric: str) -> str:
        row = self._overall(metric)
        repeat = " in the first repeat" * any(result.repeat > 1 for result in self.study.results)
        counts = f"{row['numerator']:,.0f} of {row['denominator']:,.0f}{repeat}"
        return f"{share(row['value'])} ({counts})"


def _interval(row: pd.Series) -> str:
    low, high = (number(row[end], row["metric"]) for end in ("low", "high"))
    return f" (95% CI {low} to {high})" if pd.notna(row["low"]) else ""


def _given(study: StudyResults, target: Target) -> str:
    cohort, rows = study.cohort, study.cases["_row"].unique()
    if target.name not in study.design.given:
        return "not scored, since it follows from a measurement that the model was given."
    known = pd.notna(cohort.label(target.name)[rows]).sum()
    return (
        f"not scored, since the model was given the measurement where there was one: for "
        f"{known:,} of {counted(len(rows), 'prediction')}."
    )


def _left_out(study: StudyResults, target: Target) -> str:
    """A limit has no error to measure, and does not settle an event that lies beyond it."""
    sources = {event.name: event.target for event in study.cohort.layout.derived}
    limits = study.cohort.censored(sources.get(target.name, target.name)) != 0
    if target.name in sources:
        limits &= pd.isna(study.cohort.label(target.name))
    count = limits[study.cases["_row"].unique()].sum() * (target.name not in study.unscored)
    return f" Labels that are only a limit are left out of these figures: {count}." * bool(count)
