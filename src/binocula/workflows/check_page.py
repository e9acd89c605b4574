"""The page of `binocula check`: the verdict, the usable labels, and a sample of exams."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray
from PIL import Image

from binocula.data.cohort import Cohort
from binocula.data.images.cache import ImageStack
from binocula.data_uris import inline
from binocula.outcomes import Target
from binocula.outputs.kinds import CHECK
from binocula.report.pages import render
from binocula.report.plotting import COLOURS, Plot, panels

_THUMBNAILS = 48
_UNLIKE = 4  # robust standard deviations from the typical picture
_ENOUGH = 20  # pictures, to have a typical one
_BLOCK = 256


@dataclass(frozen=True)
class Thumbnail:
    uri: str
    caption: str
    doubt: str


def check_page(cohort: Cohort, images: ImageStack, checkup: object) -> str:
    def histogram(axes: Axes, target: Target) -> None:
        values = pd.Series(cohort.label(target.name)[cohort.has_image]).dropna()
        if target.binary:
            axes.bar(["no", "yes"], [(values == 0).sum(), (values == 1).sum()], color=COLOURS[0])
        else:
            axes.hist(values, 30, color=COLOURS[0])
        axes.set(title=cohort.layout.label(target.name), xlabel=target.unit, ylabel="Images")

    targets, readable = cohort.layout.reported, np.flatnonzero(list(map(bool, images.digests)))
    drawn = panels(targets, histogram, (3.4, 2.4)) if targets else None
    doubts = _doubts(cohort, images, readable)
    exams = [
        (_title(exam), [_thumbnail(cohort, images, row, doubts.get(row, "")) for row in exam.index])
        for exam in _sample(cohort.rows.iloc[readable], doubts)
    ]
    return render(
        CHECK.marker,
        title="Data check",
        checkup=checkup,
        plots=[Plot("labels", "Labels of the usable images", "", drawn)] if drawn else [],
        exams=exams,
        shown=sum(len(thumbnails) for _, thumbnails in exams),
        readable=len(readable),
        doubtful=len(doubts),
        size=images.size,
    )


def _doubts(cohort: Cohort, images: ImageStack, readable: NDArray[np.intp]) -> dict[int, str]:
    """Why each picture deserves a look: a problem of its row, or its own appearance."""
    problems = {re.split(", cell |, column ", p.where)[0]: p for p in cohort.problems}
    names, doubts = cohort.rows["image"].tolist(), dict.fromkeys(readable.tolist(), "")
    for place, rows in pd.Series(readable).groupby(list(map(cohort.where, doubts))):
        if problem := problems.get(place):
            # A wide row has several pictures, of which its problem may name some.
            named = [row for row in rows if names[row] in problem.message]
            doubts |= dict.fromkeys(named or rows, problem.kind)
    if len(readable) >= _ENOUGH:
        blocks = np.array_split(readable, 1 + len(readable) // _BLOCK)
        channels = np.concatenate([_colour(images[block]) for block in blocks])
        gaps = np.abs(channels - np.median(channels, axis=0))
        spread = np.maximum(1.48 * np.median(gaps, axis=0), 2)
        for row in readable[(gaps > _UNLIKE * spread).any(axis=1)].tolist():
            doubts[row] = doubts[row] or "unlike the others in light or colour"
    return {row: doubt for row, doubt in doubts.items() if doubt}


def _colour(pixels: NDArray[np.uint8]) -> NDArray[np.float64]:
    coarse = pixels[:, ::8, ::8]
    return np.hstack([coarse.mean(axis=(1, 2)), coarse.std(axis=(1, 2))])


def _sample(rows: pd.DataFrame, doubts: dict[int, str]) -> list[pd.DataFrame]:
    """Whole exams: the doubtful ones, then others from all over the cohort."""
    doubtful = rows["exam"][list(doubts)].unique()
    others = np.setdiff1d(rows["exam"], doubtful)
    room = max(_THUMBNAILS - rows["exam"].isin(doubtful).sum(), 0)
    count = min(len(others), room * rows["exam"].nunique() // max(len(rows), 1))
    chosen = [*doubtful, *others[np.linspace(0, len(others), count, False, dtype=int)]]
    exams: list[pd.DataFrame] = []
    left = _THUMBNAILS
    for number in chosen[:_THUMBNAILS]:
        exam = rows[rows["exam"] == number].sort_values("view", kind="stable")
        if exams and len(exam) > left:
            break
        exams.append(exam[:left])
        left -= len(exam)
    return exams


def _title(exam: pd.DataFrame) -> str:
    return ", ".join(filter(None, exam[["patient", "visit"]].iloc[0]))


def _thumbnail(cohort: Cohort, images: ImageStack, row: int, doubt: str) -> Thumbnail:
    labels = ((t, cohort.label(t.name)[row]) for t in cohort.layout.targets[:3])
    known = [f"{t.name} {value:.4g} {t.unit}".strip() for t, value in labels if not np.isnan(value)]
    picture = Image.fromarray(images[np.array([row])][0][:, : images.size * 3 // 2])
    caption = ", ".join(filter(None, [cohort.rows["view"].iat[row], *known]))
    return Thumbnail(inline(picture), caption, doubt)
