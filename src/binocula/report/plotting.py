"""Matplotlib figures as SVG and PNG, in one style and without global state."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

from binocula.data_uris import data_uri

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
GUIDE: dict[str, Any] = {"color": "#666666", "linewidth": 0.8, "linestyle": "--"}
PANEL = 3.4  # inches across
_DPI = 300
_CJK = (
    "Microsoft YaHei",
    "PingFang SC",
    "Arial Unicode MS",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
)
_STYLE = {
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


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    caption: str
    figure: Figure

    @cached_property
    def _svg(self) -> bytes:
        return self._saved("svg", dpi=200, metadata={"Date": None, "Creator": None})

    @property
    def uri(self) -> str:
        return data_uri(self._svg, "image/svg+xml")

    def svg(self) -> str:
        return self._svg.decode()

    def png(self) -> bytes:
        fast = {"compress_level": 1}
        return self._saved("png", dpi=_DPI, metadata={"Software": None}, pil_kwargs=fast)

    def _saved(self, kind: str, **options: Any) -> bytes:
        data = io.BytesIO()
        with drawing():
            self.figure.savefig(data, format=kind, **options)
        return data.getvalue()


@contextmanager
def drawing() -> Iterator[None]:
    style = _STYLE | {"font.family": ["sans-serif", *_installed(_CJK)]}
    # A letter that no font has is a box in the PNG; in the page the browser draws it.
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        yield


@cache
def _installed(fonts: tuple[str, ...]) -> list[str]:
    return sorted(set(fonts) & set(fontManager.get_font_names()))


def wrapped(text: str, inches: float, points: float = 9) -> str:
    """The text in lines no wider than that. A user's name may be of any length."""
    font = FontProperties(size=points)

    def width(line: str) -> float:
        return float(text_to_path.get_text_width_height_descent(line, font, False)[0]) / 72

    lines, letters = [" ".join(text.split())], len(text)
    while letters > 1 and (widest := max(map(width, lines))) > inches:
        letters = max(1, min(letters - 1, int(max(map(len, lines)) * inches / widest)))
        lines = textwrap.wrap(text, letters)
    return "\n".join(lines)


def legend(axes: Axes, entries: Sequence[tuple[Artist, str]], width: float = PANEL - 1.2) -> None:
    """Under the panel, where it covers no curve."""
    named = [artist for artist, _ in entries]
    labels = [wrapped(label, width, 8) for _, label in entries]
    below = axes.transAxes + ScaledTranslation(0, -0.45, axes.figure.dpi_scale_trans)
    axes.legend(
        named, labels, loc="upper left", bbox_to_anchor=(0, 0), bbox_transform=below, borderpad=0
    )


def panels[Item](
    items: Sequence[Item],
    draw: Callable[[Axes, Item], None],
    size: tuple[float, float] = (PANEL, 2.9),
    title_width: float = PANEL - 0.9,
) -> Figure:
    """One panel for each item, in inches. They grow by what long titles and legends take."""
    across = 2 if len(items) == 4 else min(len(items), 3)
    down = math.ceil(len(items) / across)
    with drawing():
        figure, extra = Figure(), 0.0
        for number, item in enumerate(items, 1):
            axes = figure.add_subplot(down, across, number)
            draw(axes, item)
            axes.set_title(wrapped(axes.get_title(), title_width, 10), y=1)
            key = axes.get_legend()
            lines = [1.5 + text.get_text().count("\n") for text in key.get_texts()] if key else []
            extra = max(extra, 0.17 * axes.get_title().count("\n") + 0.135 * sum(lines))
        figure.set_size_inches(size[0] * across, (size[1] + extra) * down)
        ConstrainedLayoutEngine().execute(figure)  # once, and not again for each kind of file
    return figure
