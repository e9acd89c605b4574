"""Eyes, targets and amounts as the page names them."""

from binocula.outcomes import SE, Layout, Target

_SIDES = {"OD": "right eye", "OS": "left eye"}


def view_name(layout: Layout, view: str) -> str:
    """For the middle of a sentence, after `the`."""
    if layout.eyes:
        return _SIDES.get(view, "unknown eye")
    return f"{view} view" if layout.view_column and view else "photograph"


def view_label(layout: Layout, view: str) -> str:
    return capitalised(view_name(layout, view)) + f" ({view})" * (layout.eyes and view in _SIDES)


def label(layout: Layout, name: str) -> str:
    """A target's, an event's or a covariate's."""
    for event in layout.events:
        if event.name == name:
            target = layout.target(event.target)
            comparison = {"<=": "≤", ">=": "≥"}.get(event.comparison, event.comparison)
            limit = f"{event.value:zg} {target.unit}".strip().replace("-", "−")
            return f"{_readable(name)} ({inside(label(layout, target.name))} {comparison} {limit})"
    own = layout.label(name)
    return _readable(name) if own == name else own


def measured_label(layout: Layout, name: str) -> str:
    return f"Measured {'refraction' if name == SE else inside(label(layout, name))}"


def amount(value: float, target: Target, unit: bool = True) -> str:
    """A refraction always has its sign."""
    if target.binary:
        return "Yes" if value else "No"
    if target.grades:
        return f"{'grade ' * unit}{value:g}"
    text = f"{value:z.2f}" if target.unit else f"{float(f'{value:.4g}'):z.10g}"
    if target.name == SE and round(value, 2) > 0:
        text = f"+{text}"
    return f"{text} {target.unit * unit}".strip().replace("-", "−")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def inside(text: str) -> str:
    """A label for the middle of a sentence. An abbreviation keeps its capitals."""
    return text[0].lower() + text[1:] if text[1:2].islower() else text


def _readable(name: str) -> str:
    return capitalised(name.replace("_", " "))
