"""The visit that is nearest to a day."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from binocula.reading.dates import Days, is_whole_date

NEAR_MISS = 31  # days, up to which a note suggests --within


class Nearest(NamedTuple):
    """A row of the visit and the days to it; or the kind and cause of there being none."""

    row: int | None
    gap: int = 0
    kind: str = ""
    cause: str = ""


class Visits:
    """The patients' visits, from each (row, patient, eye, days) that is a date."""

    def __init__(self, rows: Iterable[tuple[int, str, str, Days]]) -> None:
        self._rows: dict[tuple[str, int], int] = {}
        found = defaultdict(set)
        for row, patient, eye, days in rows:
            for day in map(day_number, days) if patient and is_whole_date(days) else ():
                self._rows.setdefault((patient, day), row)
                found[patient, eye].add(day)
                found[patient, ""].add(day)
        self._days = {key: sorted(days) for key, days in found.items()}

    def nearest(self, patient: str, eye: str, day: str, within: int) -> Nearest:
        """A visit that recorded this eye comes before one that recorded only the other."""
        number, cause = day_number(day), "this patient has no dated visit"
        for key in ((patient, eye), (patient, "")):
            if days := self._days.get(key):
                after = bisect_left(days, number)
                beside = days[max(after - 1, 0) : after + 1]
                gap = min(abs(visit - number) for visit in beside)
                closest = [visit for visit in beside if abs(visit - number) == gap]
                if gap <= within and len(closest) == 1:
                    return Nearest(self._rows[patient, closest[0]], gap)
                named = " and ".join(date.fromordinal(visit).isoformat() for visit in closest)
                if gap <= within:
                    cause = f"{day} is as near to the visits of {named}"
                    return Nearest(None, gap, "equally near two visits", cause)
                cause = f"{day} is {gap} days from this patient's nearest visit, {named}"
        return Nearest(None, 0, f"no visit within {within} days", cause)

    def near_miss(self, patient: str, eye: str, days: Days) -> int | None:
        """The days to a visit that `--within` might join this to."""
        whole = days if is_whole_date(days) else ()
        found = [self.nearest(patient, eye, day, NEAR_MISS) for day in whole]
        return min((one.gap for one in found if one.row is not None), default=None)


@lru_cache(2**16)
def day_number(day: str) -> int:
    return date.fromisoformat(day).toordinal()


def near_miss_message(gaps: list[int], thing: str) -> str:
    many = f"{len(gaps)} {thing}s join no visit, but lie"
    subject = many if len(gaps) > 1 else f"1 {thing} joins no visit, but lies"
    return (
        f"{subject} within {max(gaps)} day{'s' * (max(gaps) != 1)} of one. To join each to the "
        f"nearest visit, pass --within {max(gaps)}."
    )
