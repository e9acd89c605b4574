"""Numbers as a manuscript prints them. Rounding never makes one look like zero or like all."""

import math

SHARES = frozenset(
    {"exact", "within_0.5", "within_1", "coverage", "accuracy", "threshold"}
    | {"sensitivity", "specificity", "ppv", "npv"}
)
_UNKNOWN = "–"
_ROUNDING_ERROR = 1e-12


def number(value: float, metric: str = "") -> str:
    """Three decimals under 10, fewer above, and two significant digits under 0.01."""
    if not math.isfinite(value):
        return _UNKNOWN
    if metric in SHARES:
        return share(value)
    if _ROUNDING_ERROR < abs(value) < 0.01:
        decimals = 1 - math.floor(math.log10(abs(value)))
    elif metric.startswith(("auc", "kappa", "r2")) and 0.9995 <= value < 1 - _ROUNDING_ERROR:
        return ">0.999"
    else:
        decimals = sum(abs(value) < limit for limit in (10, 100, 1000))
    return f"{value:z.{decimals}f}".replace("-", "−")


def share(value: float) -> str:
    """A percentage with one decimal. Only none is 0% and only all is 100%."""
    if not math.isfinite(value):
        return _UNKNOWN
    if _ROUNDING_ERROR < value < 0.0005:
        return "<0.1%"
    if 0.9995 <= value < 1 - _ROUNDING_ERROR:
        return ">99.9%"
    return f"{value:z.1%}".replace("-", "−")


def quantity(value: float, unit: str) -> str:
    return f"{number(value)} {unit}".rstrip()


def p_value(p: float) -> str:
    """With its sign, to follow a `p`."""
    return "< 0.001" if p < 0.001 else f"= {p:.3f}"
