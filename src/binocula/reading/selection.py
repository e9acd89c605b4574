"""The rows of a cohort that meet a condition such as `site=B` or `visit>=2024-03-01`."""

import math
from collections.abc import Callable

import pandas as pd

from binocula.conditions import COMPARISONS, Condition
from binocula.data import numbers
from binocula.data.cohort import Cohort
from binocula.data.eyes import parse_eye
from binocula.data.fields import POSSIBLE_NAMES, field_of, key_of
from binocula.data.numbers import is_missing, tidy
from binocula.errors import BinoculaError, nearest
from binocula.outcomes import AL, QUANTITIES, SE
from binocula.reading.dates import ambiguity, column_days, days_of, is_date
from binocula.reading.sheets.columns import mostly

_IN_ROWS = {"patient": "patient", "eye": "view", "view": "view", "visit": "visit", "image": "image"}
_EQUALITY = ("=", "!=")


class ValueNotFound(BinoculaError):
    """No row has the value, which is most often a slip in typing. `holds` is the answer anyway."""

    holds: pd.Series


def parse_condition(text: str, option: str) -> Condition:
    return Condition.parse(text, f"{option} 'site=B'")


def shareable(cohort: Cohort, reason: str) -> str:
    """`patient=S001` and `name=Li Wei` are reasons too, and a report is passed on."""
    condition = Condition.parse(reason, "")
    name = condition.column
    own = {key_of(cohort.headers.get(field, field)) for field in ("patient", "image")}
    fields = {field_of(name), POSSIBLE_NAMES.get(key_of(name))}
    varied = field_of(name) in cohort.cells and cohort.cells[field_of(name)].nunique() > min(
        numbers.MAX_CATEGORIES, cohort.rows["patient"].nunique() // 2
    )
    named = key_of(name) in own or fields & {"patient", "image"}
    return f"by {name}" if named or (varied and condition.comparison in ("=", "!=")) else reason


def rows_where(cohort: Cohort, text: str, option: str) -> pd.Series:
    """By row, whether the condition holds; NA where the cell is missing or cannot be compared.

    `COLUMN=` holds where the cell is missing. `option`, such as `--test`, is for messages.
    """
    condition, said = parse_condition(text, option), f"{option} {text.strip()!r}"
    field, cells = _column(cohort, condition.column, said)
    known = cells[cells != ""]
    if not condition.value and condition.comparison in _EQUALITY:
        return COMPARISONS[condition.comparison](cells, "").astype("boolean")
    distinct = known.unique().tolist()
    if _compares_dates(distinct, condition.value):
        answers = _of_dates(known, condition, said, lambda row: cohort.where(row, field))
    else:
        answers = _of_numbers(distinct, condition, field, field in map(field_of, cohort.values))
        answers = answers or _of_text(distinct, condition, field)
    if distinct and not answers:
        raise BinoculaError(
            f"{said}: {condition.comparison} compares numbers with a number, or dates with a date. "
            f"{condition.column} holds values such as {distinct[0]!r}; for text, use = or !=."
        )
    holds = cells.map(answers).astype("boolean")
    if condition.comparison in _EQUALITY and not (holds == (condition.comparison == "=")).any():
        hint = f"The nearest: {nearest(condition.value, distinct)}" if distinct else "It is empty"
        error = ValueNotFound(f"{said}: no row has this {condition.column}. {hint}.")
        error.holds = holds
        raise error
    return holds


def _column(cohort: Cohort, name: str, said: str) -> tuple[str, pd.Series]:
    """The field that `name` means, and its text by row: "" where it is missing."""
    field, own = field_of(name), key_of(name) + " "
    labels = {field_of(label): label for label in [*cohort.values, *cohort.layout.names]}
    labels |= {field_of(target.name): target.name for target in cohort.layout.reported}
    if own in cohort.others:  # its header is that of a field which another column won
        field, cells = own, cohort.cells[own]
    elif field in _IN_ROWS and cohort.rows[_IN_ROWS[field]].any():
        cells = cohort.rows[_IN_ROWS[field]]
        if field == "visit" and field in cohort.cells:  # there, day and month are settled
            cells = cells.mask(cohort.cells[field].map(is_date), cohort.cells[field])
        return field, cells
    elif field in labels:
        values, sides = cohort.label(labels[field]).tolist(), cohort.censored(labels[field])
        texts = [
            "" if math.isnan(value) else f"{('', '>', '<')[int(side)]}{value:.10g}"
            for value, side in zip(values, sides, strict=True)
        ]
        return field, pd.Series(texts, dtype=object)
    elif field in cohort.cells:
        cells = cohort.column(name)
    else:
        raise BinoculaError(
            f"{said}: {cohort.source} has no column {name!r}. The nearest are: "
            f"{nearest(name, [*cohort.headers.values(), *labels.values()])}."
        )
    return field, cells.mask(cells.isin(list(filter(is_missing, cells.unique()))), "")


def _compares_dates(cells: list[str], value: str) -> bool:
    """A number such as 45000 is a date only beside one that is written as a date."""
    written = [text for text in [value, *cells[:200]] if not text.isdigit()]
    return bool(days_of(value)) and mostly(cells[:200], is_date) and any(map(is_date, written))


def _of_dates(
    cells: pd.Series, condition: Condition, said: str, where: Callable[[int], str]
) -> dict[str, bool]:
    """A month or a year as the value stands for all of its days."""
    if len(meant := days_of(condition.value)) > 1:
        raise BinoculaError(f"{said}: the date may be {' or '.join(sorted(meant))}. Write it so.")
    (value,), compare, answers = meant, COMPARISONS[condition.comparison], {}
    for cell, days in column_days(cells).items():
        outcomes = {compare(day[: len(value)], value) for day in days if len(day) >= len(value)}
        if len(outcomes) > 1:
            raise BinoculaError(f"{said}: {where(cells.eq(cell).idxmax())}: {ambiguity(cell)}")
        if outcomes:
            answers[cell] = outcomes.pop()
    return answers


def _of_numbers(
    cells: list[str], condition: Condition, field: str, is_label: bool
) -> dict[str, bool]:
    """Empty unless both sides are numbers or flags. IDs are equal only as text."""
    equality, compare = condition.comparison in _EQUALITY, COMPARISONS[condition.comparison]
    if equality and field in _IN_ROWS:
        return {}
    mark = "." if is_label else numbers.decimal_mark(cells)

    def parse(text: str, mark: str | None = mark) -> float:
        if numbers.is_flag_word(text):
            return numbers.parse_flag(text)
        if field in (SE, "sphere"):
            return numbers.parse_refraction(text)
        return numbers.parse_number(text, QUANTITIES[AL].unit * (field == AL), mark)

    typed = numbers.parse_each([condition.value], lambda text: parse(text, None))[0]
    value = typed.get(condition.value, math.nan)
    found = numbers.parse_each(cells, lambda cell: parse(numbers.split_limit(cell)[1]))[0]
    found = {cell: number for cell, number in found.items() if not math.isnan(number)}
    if math.isnan(value) or not found:
        return {}
    answers = {cell: compare(cell, None) for cell in cells if equality and cell not in found}
    for cell, number in found.items():
        side = numbers.split_limit(cell)[0]
        # `<-20` is below -6, and may or may not be below -25.
        if not side:
            answers[cell] = compare(number, value)
        elif (number - value) * side >= 0:
            answers[cell] = compare(side * math.inf, value)
    return answers


def _of_text(cells: list[str], condition: Condition, field: str) -> dict[str, bool]:
    if condition.comparison not in _EQUALITY:
        return {}
    value = (parse_eye(condition.value) if field == "eye" else None) or condition.value
    return {cell: COMPARISONS[condition.comparison](tidy(cell), tidy(value)) for cell in cells}
