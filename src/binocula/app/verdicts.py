"""The decision of `predict --referrals` as a plain sentence, and why."""

from collections.abc import Iterator
from dataclasses import dataclass

from binocula.app.findings import Findings
from binocula.app.wording import amount, inside, label, view_name
from binocula.conditions import COMPARISONS
from binocula.model.decisions import (
    AGAIN,
    YES,
    decide,
    doubts,
    met_by_measurement,
    side_of_threshold,
    view_of,
)
from binocula.model.referral_rules import Rule, percent
from binocula.phrases import listed

NOT_CLEARED = "Not cleared: photograph this patient again."
_REFER = "Refer this patient for an eye examination."


@dataclass(frozen=True)
class Verdict:
    """`refer` is None where the model has nothing to refer for.

    It is `borderline` if the patient is not referred, though an estimate meets the definition.
    """

    refer: str | None
    headline: str
    reasons: list[str]
    borderline: bool = False


def verdict(findings: Findings) -> Verdict:
    rules = findings.station.rules
    if met := met_by_measurement(findings.rows, rules):
        names = listed(inside(label(findings.layout, rule.name)) for rule in met)
        reason = f"A typed value is within {names}, whatever the photographs show."
        return Verdict(YES, _REFER, [reason])
    if not findings.judged:
        reason = "This patient has not been screened, and must not be counted as clear."
        return Verdict(AGAIN, "Photograph again: no photograph could be used.", [reason])
    if not rules:
        return Verdict(None, "This model gives figures, and no advice on referral.", [])
    decision = decide(findings.rows, rules)
    reached = [rule for rule in rules if findings.risk(rule.name) >= rule.threshold]
    reasons = [_against(findings, rule) for rule in reached or rules]
    borderline = [] if reached else [text for r in rules for text in _past_limit(findings, r)]
    estimates = dict.fromkeys(findings.other_eye_note(rule.name) for rule in rules)
    reasons += [*borderline, *filter(None, estimates)]
    doubted = [f"But {why}." for why in doubts(findings.rows)]
    reasons += doubted
    if reached:
        return Verdict(YES, _REFER, reasons)
    if findings.refused_views:
        again = listed(view_name(findings.layout, view) for view in findings.refused_views)
        headline = f"Not cleared: photograph the {again} again."
    elif doubted:
        headline = NOT_CLEARED
    elif borderline:
        headline = "Not referred by the risk, but borderline: measure before clearing this patient."
    elif decision.status != "ok":
        headline = "Not referred, but read the warnings before clearing this patient."
    else:
        headline = "No referral from this screening."
    return Verdict(decision.refer, headline, reasons, bool(borderline))


def _against(findings: Findings, rule: Rule) -> str:
    risk, name = findings.risk(rule.name), inside(label(findings.layout, rule.name))
    where = " in at least one eye" * (f"{rule.name}_either_eye" in findings.judged[0])
    return (
        f"The risk of {name}{where} is {percent(risk)}, {side_of_threshold(risk, rule)} the "
        f"referral threshold of {percent(rule.threshold)}."
    )


def _past_limit(findings: Findings, rule: Rule) -> Iterator[str]:
    """A threshold over a half leaves an eye unreferred whose best estimate meets the definition."""
    layout = findings.layout
    for event in (event for event in layout.derived if event.name == rule.name):
        target = layout.target(event.target)
        for view, value in {view_of(row): row[target.name] for row in findings.judged}.items():
            if COMPARISONS[event.comparison](value, event.value):
                whose = f" of the {view_name(layout, view)}" * bool(layout.view_column)
                yield (
                    f"Yet the predicted {inside(label(layout, target.name))}{whose}, "
                    f"{amount(value, target)}, is itself within {inside(label(layout, rule.name))}."
                )
