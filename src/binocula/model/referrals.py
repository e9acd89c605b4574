"""From predictions to a decision for each patient. Nobody is cleared by a refusal."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd

from binocula.data.cohort import Cohort
from binocula.files import write_csv
from binocula.model.prediction import answered
from binocula.model.referral_rules import Rule, percent
from binocula.outcomes import EYES
from binocula.outputs.claims import Output
from binocula.progress import say

YES, AGAIN, EXCLUDED, NO = URGENCY = ("yes", "photograph again", "excluded", "no")
Row = Mapping[str, Any]  # of the predictions


@dataclass(frozen=True)
class Decision:
    """`risk` and `threshold` are those of the outcome that comes nearest to referral."""

    refer: str
    risk: float | None
    threshold: float | None
    reason: str
    status: str

    @property
    def place(self) -> tuple[int, float]:
        return URGENCY.index(self.refer), -(self.risk or 0)


def decide(rows: Sequence[Row], rules: Sequence[Rule]) -> Decision:
    """For one patient's rows of one visit."""
    judged = [row for row in rows if not row["status"].startswith("refused")]
    refusals = {
        _of(row, row["status"].removeprefix("refused: ")): view_of(row)
        for row in rows
        if row not in judged
    }
    if not judged:
        excluded = all(row["status"].startswith("refused: excluded by") for row in rows)
        reason = f"No photograph could be judged. {'; '.join(refusals)}."
        return Decision(EXCLUDED if excluded else AGAIN, None, None, reason, "refused")
    risks = {rule: max(risk_of(row, rule.name) for row in judged) for rule in rules}
    reached = [rule for rule in rules if risks[rule] >= rule.threshold]
    leading = (
        max(reached, key=risks.__getitem__)
        if reached
        else max(rules, key=lambda rule: risks[rule] / rule.threshold)
    )
    reasons = [_against(rule, risks[rule]) for rule in reached or rules]
    notes = [
        _of(row, row["status"].removeprefix("warning: ")) for row in judged if row["status"] != "ok"
    ]
    seen = {view_of(row) for row in judged}
    notes += [
        f"refused, and to be photographed again: {why}"
        for why, view in refusals.items()
        if view not in seen
    ]
    estimated = any(f"{rule.name}_either_eye" in judged[0] for rule in rules)
    for eye in (eye for eye in EYES if estimated and eye not in seen):
        reasons.append(
            f"{eye} was not judged: its part of the risk is estimated from the other eye."
        )
    status = answered(list(dict.fromkeys(notes)))
    return Decision(
        YES if reached else NO, risks[leading], leading.threshold, " ".join(reasons), status
    )


def referral_list(cohort: Cohort, predictions: pd.DataFrame, rules: Sequence[Rule]) -> pd.DataFrame:
    """A row a patient, most urgent first. Of several visits, the most urgent one stands."""
    records = predictions.to_dict("records")
    patients = ([records[row] for row in rows] for rows in rows_by_patient(cohort.rows))
    return referral_table([referral(rows, rules) for rows in patients])


def rows_by_patient(rows: pd.DataFrame) -> list[list[int]]:
    """The positions of each patient's among a cohort's rows."""
    found: dict[Hashable, list[int]] = defaultdict(list)
    keys = rows[["patient", "stated", "exam"]].itertuples(index=False)
    for row, (patient, stated, exam) in enumerate(keys):
        # What is only a file's name may be shared by strangers.
        found[patient if stated and patient else exam, stated].append(row)
    return list(found.values())


@dataclass(frozen=True)
class Referral:
    patient: str
    decision: Decision
    images: str
    visit: str = ""


def referral(rows: Sequence[Row], rules: Sequence[Rule]) -> Referral:
    """For one patient's rows, of any visits."""
    visits: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        visits[row.get("visit", "")].append(row)
    decided = {visit: decide(own, rules) for visit, own in visits.items()}
    visit = min(decided, key=lambda visit: decided[visit].place)
    images = "; ".join(filter(None, (row["image"] for row in visits[visit])))
    return Referral(visits[visit][0]["patient"], decided[visit], images, visit)


def referral_table(entries: Sequence[Referral]) -> pd.DataFrame:
    ordered = sorted(entries, key=lambda entry: entry.decision.place)
    columns = ["patient", *(field.name for field in fields(Decision)), "images", "visit"]
    table = pd.DataFrame([vars(e) | asdict(e.decision) for e in ordered], columns=columns)
    return table if table["visit"].any() else table.drop(columns="visit")


def write_referrals(
    table: pd.DataFrame, rules: Sequence[Rule], output: Output, given: Sequence[str]
) -> None:
    with output.writing() as draft:
        write_csv(table, draft)
    say(f"Wrote {output.given}: {tally(table)}.")
    for rule in rules:
        say(f"  {rule}")
    if given:
        say(f"  Those shares are for photographs alone, without the measured {', '.join(given)}.")


def tally(table: pd.DataFrame) -> str:
    counts = table["refer"].value_counts()
    words = {
        YES: "to refer",
        AGAIN: "to photograph again",
        EXCLUDED: "excluded",
        NO: "not referred",
    }
    shown = (kind for kind in URGENCY if kind != EXCLUDED or kind in counts)
    return ", ".join(f"{counts.get(kind, 0):,} {words[kind]}" for kind in shown)


def risk_of(row: Row, name: str) -> float:
    return float(row.get(f"{name}_either_eye", row[f"{name}_prob"]))


def _against(rule: Rule, risk: float) -> str:
    side = "at or above" if risk >= rule.threshold else "below"
    shown, limit = percent(risk), percent(rule.threshold)
    if shown == limit and side == "below":
        side = "just below"
    return f"{rule.label}: risk {shown}, {side} the threshold of {limit}."


def view_of(row: Row) -> str:
    return str(row.get("eye", row.get("view", "")))


def _of(row: Row, note: str) -> str:
    return f"{name}: {note}" if (name := view_of(row) or row["image"]) else note
