"""Matplotlib figures as SVG text, in one style and without global state."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from binocula.data_uris import data_uri

Item = TypeVar("Item")
COLOURS = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#8c564b",
    "#6a3d9a",
    "#777777",
]


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    caption: str
    svg: str

    @property
    def uri(self) -> str:
        return data_uri(self.svg.encode(), "image/svg+xml")


def panels(
    items: Sequence[Item],
    draw: Callable[[Axes, Item], None],
    size: tuple[float, float] = (3.4, 3.1),
) -> str:
    """One panel for each item, three to a row."""
    style = {
        "svg.fonttype": "none",
        "svg.hashsalt": "binocula",
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "legend.fontsize": 8,
    }
    across, down = min(len(items), 3), math.ceil(len(items) / 3)
    # The browser draws the text, so a letter that matplotlib's font lacks does no harm.
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure((size[0] * across, size[1] * down), layout="constrained")
        for number, item in enumerate(items, 1):
            draw(figure.add_subplot(down, across, number), item)
        text = io.StringIO()
        figure.savefig(text, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return text.getvalue()
