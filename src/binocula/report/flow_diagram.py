"""Boxes and arrows for the flow of records."""

from dataclasses import dataclass, field

from matplotlib.figure import Figure

from binocula.phrases import counted
from binocula.report.plotting import drawing, wrapped

DEVELOPMENT = "Development"
_WIDTH, _BOX, _LINE, _PAD, _GAP = 7.0, 3.3, 0.155, 0.08, 0.22  # inches


@dataclass(frozen=True)
class Stage:
    """`lost` counts, by reason, the records that do not reach the next stage."""

    name: str
    records: int
    details: list[str] = field(default_factory=list)
    lost: dict[str, int] = field(default_factory=dict)
    lost_details: list[str] = field(default_factory=list)


def diagram(stages: list[Stage]) -> Figure:
    """Stages down the left, and what is lost between them on the right. A unit is an inch."""
    with drawing():
        figure = Figure()
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()

        def box(left: float, top: float, title: str, lines: list[str], colour: str) -> float:
            texts = [wrapped(line, _BOX - 3 * _PAD, 8) for line in lines]
            height = _LINE * (1 + sum(1 + text.count("\n") for text in texts)) + 2 * _PAD
            axes.fill_between(
                [left, left + _BOX], top, top + height, facecolor=colour, edgecolor="#55626e"
            )
            rows = [title, *(row for text in texts for row in text.split("\n"))]
            for place, row in enumerate(rows):
                at = left + _PAD, top + _PAD + _LINE * (place + 0.75)
                axes.text(*at, row, fontsize=8, fontweight="normal" if place else "bold")
            return top + height

        def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
            style = {"arrowstyle": "-|>", "color": "#55626e", "shrinkA": 0, "shrinkB": 0}
            axes.annotate("", end, start, arrowprops=style)

        top, middle, right = _PAD, _PAD + _BOX / 2, _WIDTH - _BOX - _PAD
        for stage in stages:
            title = f"{stage.name}: {counted(stage.records, 'record')}"
            end = bottom = box(_PAD, top, title, stage.details, "#eef5fa")
            if stage.lost:
                lines = [f"{reason}: {count:,}" for reason, count in stage.lost.items()]
                name = "Left out"
                if DEVELOPMENT in stage.lost:
                    name, lines = DEVELOPMENT, []
                title = f"{name}: {counted(sum(stage.lost.values()), 'record')}"
                end = box(right, bottom, title, lines + stage.lost_details, "white")
                arrow((middle, (bottom + end) / 2), (right, (bottom + end) / 2))
            top = end + _GAP
            if stage is not stages[-1]:
                arrow((middle, bottom), (middle, top))
        axes.set(xlim=(0, _WIDTH), ylim=(end + _PAD, 0))
        figure.set_size_inches(_WIDTH, end + _PAD)
    return figure
