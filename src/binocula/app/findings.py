"""One patient's rows of the predictions, with what they rest on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from binocula.app.station import Station
from binocula.app.typed import Entry
from binocula.app.wording import view_name
from binocula.model.decisions import Row, is_judged, risk_of, view_of
from binocula.outcomes import Layout


@dataclass(frozen=True)
class Findings:
    """`rows` are the photographs of one visit. `used` are the measurements that they rest on."""

    station: Station
    rows: Sequence[Row]
    used: Collection[Entry] = ()

    @cached_property
    def layout(self) -> Layout:
        return self.station.layout

    @cached_property
    def judged(self) -> list[Row]:
        return list(filter(is_judged, self.rows))

    @cached_property
    def unjudged_views(self) -> list[str]:
        seen = set(map(view_of, self.judged))
        return [view for view in self.layout.views if self.layout.view_column and view not in seen]

    @cached_property
    def refused_views(self) -> list[str]:
        """Those that were photographed in vain."""
        tried = set(map(view_of, self.rows))
        return [view for view in self.unjudged_views if view in tried]

    def is_typed(self, view: str, name: str) -> bool:
        """Whether a target, or the target of an event, was measured in this view."""
        name = next((event.target for event in self.layout.derived if event.name == name), name)
        shared = not self.layout.target(name).per_view
        return any(entry.name == name and (shared or entry.view == view) for entry in self.used)

    def risk(self, name: str) -> float:
        """The patient's: that of either eye."""
        return max(risk_of(row, name) for row in self.judged)

    def other_eye_note(self, name: str) -> str:
        """Where an eye without a result stands in the risk of either eye."""
        if f"{name}_either_eye" not in self.judged[0] or not self.unjudged_views:
            return ""
        view = self.unjudged_views[0]
        eye, other = view_name(self.layout, view), view_name(self.layout, view_of(self.judged[0]))
        start = f"The {eye} has no {'usable ' * (view in self.refused_views)}photograph"
        if self.is_typed(view, name):
            return f"{start}: its part of this risk comes from the value typed for it."
        typed = " and what was typed" * bool(self.used)
        return f"{start}: its part of this risk is estimated from the {other}{typed}."
