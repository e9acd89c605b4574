"""Simulated cohorts, written as a clinic's would be: images and a plain sheet."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from PIL import Image

from binocula.data.simulations import blocks, fundus
from binocula.errors import BinoculaError
from binocula.files import PathLike, write_csv, write_text
from binocula.outcomes import AL, EYES, SE
from binocula.outputs.claims import Output, claim
from binocula.outputs.kinds import SIMULATION
from binocula.progress import track
from binocula.ranks import from_leader

DRAWN = "images/S[0-9]*"
Tables = tuple[pd.DataFrame, pd.DataFrame]


def simulate(
    kind: Literal["rc", "rr", "fundus"],
    out: PathLike,
    *,
    patients: int | None = None,
    seed: int = 0,
    rho: float | None = None,
    overwrite: bool = False,
) -> Path:
    """Writes `images/`, `labels.csv` and the best possible predictions, `oracle.csv`.

    Arguments:
        kind: CeCNN's simulation 6.1 (`rc`) or 6.2 (`rr`), or a cohort of two eyes (`fundus`).
        patients: 10,000 for `rc` and `rr` and 1,300 for `fundus` by default.
        rho: the correlation of the errors of `rc` (0 as published) or `rr` (0.7).

    Returns the path of `labels.csv`.
    """
    count = patients if patients is not None else 1300 if kind == "fundus" else 10_000
    if kind not in ("rc", "rr", "fundus"):
        raise BinoculaError(f"Unknown simulation {kind!r}: choose rc, rr or fundus.")
    if not 1 <= count <= 500_000 or seed < 0:
        raise BinoculaError("--patients must be 1 to 500,000, and --seed must not be negative.")
    if rho is not None and (kind == "fundus" or not -1 < rho < 1):
        raise BinoculaError("--rho is for rc and rr, and must lie between -1 and 1.")
    with claim(out, SIMULATION, overwrite) as output:
        from_leader(lambda: _write(output, kind, count, seed, rho))
    return Path(out, "labels.csv")


def _write(output: Output, kind: str, count: int, seed: int, rho: float | None) -> None:
    with output.writing(outdated=[DRAWN]) as draft:
        (draft / "images").mkdir()
        tables = (
            _fundus(draft, count, seed)
            if kind == "fundus"
            else _blocks(draft, kind, count, seed, rho)
        )
        for table, name in zip(tables, ("labels.csv", "oracle.csv"), strict=True):
            write_csv(table, draft / name)
        settings = {"kind": kind, "patients": count, "seed": seed, "rho": rho}
        write_text(draft / SIMULATION.marker, json.dumps(settings))


def _fundus(folder: Path, count: int, seed: int) -> Tables:
    drawn = fundus.draw_patients(count, np.random.default_rng(seed))
    rows = pd.DataFrame({"patient": np.repeat(_names(count), 2), "eye": list(EYES) * count})
    rows["image"] = "images/" + rows["patient"] + "_" + rows["eye"] + ".jpg"
    paths = rows["image"].tolist()

    def draw(row: int) -> None:
        rng = np.random.default_rng([seed, row + 1])
        image = fundus.draw_eye(drawn.shown.flat[row], row % 2 == 1, rng)
        image.save(folder / paths[row], quality=92)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(track(pool.map(draw, range(len(rows))), "Drawing eyes", len(rows)))
    return _tables(
        rows, [SE, AL], drawn.labels.reshape(-1, 2).round(2), drawn.oracle.reshape(-1, 2)
    )


def _blocks(folder: Path, kind: str, count: int, seed: int, rho: float | None) -> Tables:
    rng = np.random.default_rng(seed)
    if kind == "rc":
        sample = blocks.regression_classification(count, rho or 0, rng)
    else:
        sample = blocks.regression_regression(count, 0.7 if rho is None else rho, rng)
    rows = pd.DataFrame({"patient": _names(count)})
    rows["image"] = "images/" + rows["patient"] + ".png"
    for pixels, path in zip(sample.pixels, rows["image"], strict=True):
        Image.fromarray(pixels).save(folder / path)
    return _tables(rows, ["y1", "y2"], sample.labels, sample.oracle)


def _names(count: int) -> list[str]:
    return [f"S{number:05}" for number in range(1, count + 1)]


def _tables(
    rows: pd.DataFrame, names: list[str], labels: fundus.Array, oracle: fundus.Array
) -> Tables:
    return rows.join(pd.DataFrame(labels, columns=names)), rows.join(
        pd.DataFrame(oracle, columns=names)
    )
