"""A folder's rows as the list of `predict --referrals`."""

from dataclasses import fields
from typing import Any, Literal

from pydantic import BaseModel

from binocula.app.folder.batches import Batch
from binocula.app.verdicts import NOT_CLEARED
from binocula.files import csv_text
from binocula.model.decisions import SHARED, Decision
from binocula.model.referrals import Referral, checked_together, referral_table, tally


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
    pictures: list[str]
    headline: str
    advice: list[str]
    batch: Batch

    @property
    def referral(self) -> Referral:
        decision = Decision(*(getattr(self, field.name) for field in fields(Decision)))
        return Referral(self.patient, decision, self.images, self.visit, self.pictures)

    def shared(self, refer: str) -> dict[str, Any]:
        """What changes, in its record too, once another patient turns out to have its picture."""
        batch = self.batch.model_dump()
        for file in batch["patients"][0]["files"]:
            file["warning"] = "; ".join(filter(None, [file["warning"], SHARED]))
        return {
            "refer": refer,
            "headline": self.headline if refer == self.refer else NOT_CLEARED,
            "advice": [*self.advice, f"But {SHARED}."],
            "attention": True,
            "batch": batch,
        }


class Rows(BaseModel):
    rows: list[ListedRow]


def table_of(listed: Rows) -> dict[str, Any]:
    """Whatever the order in which the rows came, ties stand as in the folder."""
    rows = sorted(listed.rows, key=lambda row: row.number)
    pairs = list(zip(rows, checked_together([row.referral for row in rows]), strict=True))
    table = referral_table([entry for _, entry in pairs])
    return {
        "order": [row.number for row, _ in sorted(pairs, key=lambda pair: pair[1].decision.place)],
        "changes": {r.number: r.shared(e.decision.refer) for r, e in pairs if e != r.referral},
        "tally": tally(table),
        "csv": csv_text(table),
    }
