"""Whether to refer one patient. Nobody is cleared by a refusal, or by photographs in doubt."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from binocula.model.pooling import DISAGREE
from binocula.model.prediction import CohortOutputs, answered
from binocula.model.referral_rules import Rule, percent
from binocula.outcomes import EYES, Layout

YES, AGAIN, EXCLUDED, NO = URGENCY = ("yes", "photograph again", "excluded", "no")
SHARED = "the same picture is also given as another patient's"
Row = Mapping[str, Any]  # as `decision_rows` gives them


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

    def doubted(self, why: str) -> "Decision":
        """A doubt stops a patient from being cleared, and not from being referred."""
        status = f"{self.status}; {why}" if self.status != "ok" else answered([why])
        return replace(
            self,
            refer=AGAIN if self.refer == NO else self.refer,
            reason=f"{self.reason} But {why}.",
            status=self.status if why in self.status else status,
        )


def decision_rows(
    seen: CohortOutputs, predictions: pd.DataFrame, layout: Layout, given: Sequence[str]
) -> list[Row]:
    """The predictions, each with its `position` and its `picture`'s digest.

    `measured` names the outcomes that a `given` value of the row's exam meets, even one that the
    photographs contradict.
    """
    cohort, sources = (
        replace(seen.cohort, layout=layout),
        {e.name: e.target for e in layout.derived},
    )
    names = [t.name for t in layout.reported if t.binary and sources.get(t.name, t.name) in given]
    trusted, exams = cohort.rows["fault"] == "", cohort.rows["exam"]
    met = {n: (trusted & (cohort.label(n) == 1)).groupby(exams).transform("any") for n in names}
    return [
        record
        | {
            "position": row,
            "picture": seen.digests[row],
            "measured": [name for name in names if met[name].iat[row]],
        }
        for row, record in enumerate(predictions.to_dict("records"))
    ]


def decide(rows: Sequence[Row], rules: Sequence[Rule]) -> Decision:
    """For one patient's rows of one visit."""
    judged = list(filter(is_judged, rows))
    notes = [
        _of(row, row["status"].removeprefix("warning: ")) for row in judged if row["status"] != "ok"
    ]
    unseen = dict.fromkeys(
        _of(row, row["status"].removeprefix("refused: ")) for row in _in_vain(rows)
    )
    status = answered([*dict.fromkeys(notes), *(f"refused: {why}" for why in unseen)])
    if met := met_by_measurement(rows, rules):
        reason = " ".join(f"{rule.label}: a measured value meets it." for rule in met)
        return Decision(YES, 1.0, met[0].threshold, reason, status)
    if all(row["status"].startswith("refused: excluded by") for row in rows):
        return Decision(EXCLUDED, None, None, f"{'; '.join(unseen)}.", EXCLUDED)
    if not judged:
        reason = f"No photograph could be judged. {'; '.join(unseen)}."
        return Decision(AGAIN, None, None, reason, "refused")
    decision = _by_risk(judged, rules, status)
    for why in doubts(rows):
        decision = decision.doubted(why)
    return replace(decision, refer=AGAIN) if decision.refer == NO and unseen else decision


def met_by_measurement(rows: Sequence[Row], rules: Sequence[Rule]) -> list[Rule]:
    return [rule for rule in rules if any(rule.name in row["measured"] for row in rows)]


def doubts(rows: Sequence[Row]) -> Iterator[str]:
    """Why the photographs that were judged may not be this patient's eyes."""
    judged = list(filter(is_judged, rows))
    if len({(row["picture"], view_of(row)) for row in judged}) > len(
        {row["picture"] for row in judged}
    ):
        yield "one picture is given for two eyes"
    if any(DISAGREE in row["status"] for row in judged):
        yield "the photographs of one eye disagree"
    if any(SHARED in row["status"] for row in judged):
        yield SHARED


def is_judged(row: Row) -> bool:
    return not row["status"].startswith("refused")


def risk_of(row: Row, name: str) -> float:
    return float(row.get(f"{name}_either_eye", row[f"{name}_prob"]))


def view_of(row: Row) -> str:
    return str(row.get("eye", row.get("view", "")))


def side_of_threshold(risk: float, rule: Rule) -> str:
    if risk >= rule.threshold:
        return "at or above"
    return "just below" if percent(risk) == percent(rule.threshold) else "below"


def _in_vain(rows: Sequence[Row]) -> list[Row]:
    """The refused rows of the eyes that were not judged. An eye left out on purpose is none."""
    seen = {view_of(row) for row in rows if is_judged(row)}
    refused = [row for row in rows if not is_judged(row) and view_of(row) not in seen]
    meant = ("refused: excluded by", "refused: no image")
    return [row for row in refused if not (seen and row["status"].startswith(meant))]


def _by_risk(judged: Sequence[Row], rules: Sequence[Rule], status: str) -> Decision:
    risks = {rule: max(risk_of(row, rule.name) for row in judged) for rule in rules}
    reached = [rule for rule in rules if risks[rule] >= rule.threshold]
    if reached:
        leading = max(reached, key=risks.__getitem__)
    else:
        leading = max(rules, key=lambda rule: risks[rule] / rule.threshold)
    reasons = [
        f"{rule.label}: risk {percent(risks[rule])}, {side_of_threshold(risks[rule], rule)} the "
        f"threshold of {percent(rule.threshold)}."
        for rule in reached or rules
    ]
    if any(f"{rule.name}_either_eye" in judged[0] for rule in rules):
        reasons += [
            f"{eye} was not judged: its part of the risk is estimated from the other eye."
            for eye in EYES
            if eye not in map(view_of, judged)
        ]
    refer = YES if reached else NO
    return Decision(refer, risks[leading], leading.threshold, " ".join(reasons), status)


def _of(row: Row, note: str) -> str:
    return f"{name}: {note}" if (name := view_of(row) or row["image"]) else note
