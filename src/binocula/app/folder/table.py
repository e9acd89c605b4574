"""A folder's rows as the list of `predict --referrals`."""

from dataclasses import fields
from typing import Any, Literal

from pydantic import BaseModel

from binocula.files import csv_text
from binocula.model.referrals import Decision, Referral, referral_table, tally


class ListedRow(BaseModel):
    """What the list needs of a row; the rest is passed over."""

    number: int
    patient: str
    refer: Literal["yes", "photograph again", "no"]
    risk: float | None
    threshold: float | None
    reason: str
    status: str
    images: str
    visit: str

    @property
    def referral(self) -> Referral:
        decision = Decision(*(getattr(self, field.name) for field in fields(Decision)))
        return Referral(self.patient, decision, self.images, self.visit)


class Rows(BaseModel):
    rows: list[ListedRow]


def table_of(listed: Rows) -> dict[str, Any]:
    """Whatever the order in which the rows came, ties stand as in the folder."""
    entries = {row.number: row.referral for row in sorted(listed.rows, key=lambda row: row.number)}
    table = referral_table(list(entries.values()))
    order = sorted(entries, key=lambda number: entries[number].decision.place)
    return {"order": order, "tally": tally(table), "csv": csv_text(table)}
