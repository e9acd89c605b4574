"""The figures of a result, each in words, with where it comes from and the bar that shows it."""

from dataclasses import dataclass

from binocula.app.findings import Findings
from binocula.app.wording import amount, inside, label, view_name
from binocula.conditions import COMPARISONS
from binocula.model.decisions import Row, side_of_threshold, view_of
from binocula.model.referral_rules import percent
from binocula.outcomes import Target
from binocula.phrases import listed

PREDICTED, TYPED, BOTH_EYES, ESTIMATED = "predicted", "typed", "both eyes", "other eye estimated"


@dataclass(frozen=True)
class Bar:
    """`low` and `high` are an interval's ends, and `mark` is a threshold or a cut-off."""

    min: float
    max: float
    value: float
    low: float | None = None
    high: float | None = None
    mark: float | None = None
    min_text: str = "0%"
    max_text: str = "100%"
    mark_text: str = ""


@dataclass(frozen=True)
class Figure:
    name: str
    label: str
    text: str
    detail: str = ""
    source: str = PREDICTED
    note: str = ""
    flag: str | None = None
    scale: Bar | None = None


def patient_risks(findings: Findings) -> list[Figure]:
    """Those of either eye, and any other that decides on referral."""
    layout, figures = findings.layout, []
    rules = {rule.name: rule for rule in findings.station.rules}
    for name in (target.name for target in layout.reported if target.binary and findings.judged):
        of_either, rule = f"{name}_either_eye" in findings.judged[0], rules.get(name)
        if not of_either and not rule:
            continue
        risk, note = findings.risk(name), findings.other_eye_note(name)
        title = f"Risk of {inside(label(layout, name))}{' in at least one eye' * of_either}"
        estimated = note and not findings.is_typed(findings.unjudged_views[0], name)
        source = ESTIMATED if estimated else BOTH_EYES if of_either else PREDICTED
        detail, flag, bar = "", None, Bar(0, 1, risk)
        if rule:
            limit, flag = percent(rule.threshold), "above" if risk >= rule.threshold else "below"
            side = side_of_threshold(risk, rule).capitalize()
            detail = f"{side} the referral threshold of {limit}."
            bar = Bar(0, 1, risk, mark=rule.threshold, mark_text=limit)
        figures.append(Figure(name, title, percent(risk), detail, source, note, flag, bar))
    return figures


def eye_figures(findings: Findings, row: Row) -> list[Figure]:
    return [
        (_risk if target.binary else _value)(findings, row, target)
        for target in findings.layout.reported
    ]


def basis(findings: Findings, row: Row) -> str:
    """What an eye's predictions rest on besides its own photograph; "" if on nothing."""
    layout, view = findings.layout, view_of(row)
    others = dict.fromkeys(view_of(other) for other in findings.judged if view_of(other) != view)
    typed = dict.fromkeys(entry.view or "" for entry in findings.used)
    parts = [f"the photograph of the {view_name(layout, other)}" for other in others]
    if typed:
        whose = listed(view_name(layout, other) for other in typed)
        parts.append("what was typed" + f" for the {whose}" * bool(layout.view_column))
    return f"The predictions also draw on {listed(parts)}." if parts else ""


def _risk(findings: Findings, row: Row, target: Target) -> Figure:
    name, risk = label(findings.layout, target.name), row[f"{target.name}_prob"]
    if findings.is_typed(view_of(row), target.name):
        settled = amount(round(risk), target)
        return Figure(target.name, name, settled, "From the typed value.", TYPED)
    return Figure(target.name, f"Risk of {inside(name)}", percent(risk), scale=Bar(0, 1, risk))


def _value(findings: Findings, row: Row, target: Target) -> Figure:
    layout, name = findings.layout, target.name
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    events = [event for event in layout.derived if event.target == name]
    met = [label(layout, e.name) for e in events if COMPARISONS[e.comparison](value, e.value)]
    note = f"This is within {listed(map(inside, met))}." if met else ""
    if findings.is_typed(view_of(row), name):
        detail = "Typed, not predicted."
        return Figure(name, label(layout, name), amount(value, target), detail, TYPED, note)
    level = findings.station.question.level
    detail = (
        f"Predicted; {level:.0%} interval {amount(low, target, False)} to {amount(high, target)}"
    )
    ends = [low, high, *findings.station.description.provenance.label_ranges.get(name, ())]
    ends += [*target.grades, *(event.value for event in events[:1])]
    mark = events[0].value if events else None
    texts = [amount(end, target) if end is not None else "" for end in (min(ends), max(ends), mark)]
    bar = Bar(min(ends), max(ends), value, low, high, mark, *texts)
    return Figure(name, label(layout, name), amount(value, target), detail, note=note, scale=bar)
