"""The user's own thresholds on a target, such as `long=al>=26`."""

import math
from collections.abc import Sequence

from binocula.conditions import Condition
from binocula.data.fields import field_of
from binocula.data.numbers import parse_number
from binocula.errors import BinoculaError
from binocula.outcomes import HIGH_MYOPIA, Event, Layout

_USAGE = "--event 'long=al>=26'"


def with_events(layout: Layout, texts: str | Sequence[str]) -> Layout:
    for text in [texts] if isinstance(texts, str) else texts:
        event = _parse(text, layout)
        taken = {HIGH_MYOPIA, *(field_of(target.name) for target in layout.reported)}
        taken |= {field_of(f"{t.name}_{grade:g}") for t in layout.targets for grade in t.grades}
        if event not in layout.events:
            if field_of(event.name) in taken:
                raise BinoculaError(
                    f"--event {text}: the name {event.name} is taken. Choose another."
                )
            layout = layout.model_copy(update={"events": (*layout.events, event)})
    return layout


def event_names(texts: str | Sequence[str]) -> list[str]:
    return [
        text.partition("=")[0].strip() for text in ([texts] if isinstance(texts, str) else texts)
    ]


def _parse(text: str, layout: Layout) -> Event:
    name, _, rest = (piece.strip() for piece in text.partition("="))
    if not name or set(name) & set("<>!"):
        raise BinoculaError(f"--event {text}: an event needs a name. Write {_USAGE}.")
    condition = Condition.parse(rest, _USAGE)
    scaled = {field_of(target.name): target for target in layout.targets if not target.binary}
    if not (target := scaled.get(field_of(condition.column))):
        names = ", ".join(target.name for target in scaled.values()) or "none"
        raise BinoculaError(f"--event {text}: the continuous and ordinal targets are: {names}.")
    try:
        value = parse_number(condition.value, target.unit)
    except ValueError:
        value = math.nan
    if math.isnan(value) or condition.comparison in ("=", "!="):
        raise BinoculaError(f"--event {text}: compare with <, <=, > or >= and a number.")
    return Event(name=name, target=target.name, comparison=condition.comparison, value=value)
