"""The referral list: a decision for each patient, most urgent first."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, fields, replace

import pandas as pd

from binocula.data.cohort import Cohort
from binocula.files import write_csv
from binocula.model.decisions import (
    AGAIN,
    EXCLUDED,
    NO,
    SHARED,
    URGENCY,
    YES,
    Decision,
    Row,
    decide,
    is_judged,
)
from binocula.model.referral_rules import Rule
from binocula.outputs.claims import Output
from binocula.progress import say


def referral_list(cohort: Cohort, rows: Sequence[Row], rules: Sequence[Rule]) -> pd.DataFrame:
    """`rows` are the cohort's `decision_rows`."""
    patients = ([rows[row] for row in own] for own in rows_by_patient(cohort.rows))
    return referral_table(checked_together([referral(own, rules) for own in patients]))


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
    """`pictures` are the digests of those that were judged."""

    patient: str
    decision: Decision
    images: str
    visit: str
    pictures: Sequence[str]


def referral(rows: Sequence[Row], rules: Sequence[Rule]) -> Referral:
    """For one patient's rows, of any visits. The most urgent visit stands."""
    visits: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        visits[row.get("visit", "")].append(row)
    decided = {visit: decide(own, rules) for visit, own in visits.items()}
    visit = min(decided, key=lambda visit: decided[visit].place)
    images = "; ".join(filter(None, (row["image"] for row in visits[visit])))
    others = [f" At visit {v}: {other.refer}." for v, other in decided.items() if v != visit]
    decision = replace(decided[visit], reason=decided[visit].reason + "".join(others))
    pictures = sorted({row["picture"] for row in rows if is_judged(row)})
    return Referral(visits[visit][0]["patient"], decision, images, visit, pictures)


def checked_together(entries: Sequence[Referral]) -> list[Referral]:
    """A picture under two patients, as when the last one's are exported again, clears neither."""
    counts = Counter(picture for entry in entries for picture in entry.pictures)
    return [
        replace(entry, decision=entry.decision.doubted(SHARED))
        if entry.decision.risk is not None and any(counts[one] > 1 for one in entry.pictures)
        else entry
        for entry in entries
    ]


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
    if given and any(rule.point for rule in rules):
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
