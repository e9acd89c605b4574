"""Numbers that cannot be measurements: impossible ones, and codes such as 999 for `unknown`."""

import re

import numpy as np
import pandas as pd

Range = tuple[float, float]

KNOWN_RANGES = {"age": (0.0, 120.0)}
_CODE = re.compile(r"-?(9+(\.9+)?|9+[78]|7{2,}|8{2,}|10{3,})|-1")
_ENOUGH = 10  # values to judge by
_WILD = 5  # a gap of this many ranges parts a slip from the long tail of a skewed quantity


def implausible(values: pd.Series, field: str, stated: Range | None) -> dict[int, str]:
    """The cause for each such row. The user's `stated` range replaces all other judgement."""
    causes = outside(values, field, stated or KNOWN_RANGES.get(field, (-np.inf, np.inf)))
    rest = values.dropna().drop(list(causes))
    if stated or len(rest) < _ENOUGH:
        return causes
    suspects = [value for value in rest.unique() if is_code(value)]
    if rest.nunique() > _ENOUGH and (rest == 0).mean() < 0.2:
        suspects.append(0)
    others = np.sort(rest[~rest.isin(suspects)])
    if not len(others) or others[0] == others[-1]:
        return causes
    low, high = _without_wild(others)
    far = rest.isin(suspects) & ~rest.between(low - (high - low) / 2, high + (high - low) / 2)
    # Among positive values a negative code stands out by its sign, however near it is.
    far |= rest.isin(suspects) & (rest < 0) & (low >= 0) & (len(others) >= 3 * _ENOUGH)
    far |= ~rest.isin(suspects) & ~rest.between(low, high)
    cause = (
        f"is far from the other values ({low:g} to {high:g}), like a code for a gap. "
        f"{_remedy(field)}"
    )
    return causes | dict.fromkeys(rest.index[far], cause)


def outside(values: pd.Series, field: str, limits: Range) -> dict[int, str]:
    cause = f"is outside {limits[0]:g} to {limits[1]:g}. {_remedy(field)}"
    return dict.fromkeys(values.index[(values < limits[0]) | (values > limits[1])], cause)


def is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.12g}"))


def _without_wild(ordered: np.ndarray) -> Range:
    """The range of sorted values, less the few at either end that a wide gap parts from it."""
    few = max(1, len(ordered) // 10)
    low, high = ordered[few], ordered[-1 - few]
    if low == high:
        return ordered[0], ordered[-1]
    for value in ordered[-few:]:
        high = value if value - high <= _WILD * (high - low) else high
    for value in ordered[few::-1]:
        low = value if low - value <= _WILD * (high - low) else low
    return low, high


def _remedy(field: str) -> str:
    return f"If it is real, allow it with --range {field}=LOW..HIGH"
