"""Commands about data."""

import sys
from pathlib import Path
from typing import Literal

import binocula
from binocula.cli.options import PLAIN, Overwrite, Reading, Sheets, Targets
from binocula.progress import show


def check(
    sheets: Sheets,
    *,
    targets: Targets | None = None,
    out: Path | None = None,
    size: int = 224,
    overwrite: Overwrite = False,
    reading: Reading = PLAIN,
) -> None:
    """Say what is usable, what is not, and why.

    Parameters
    ----------
    out:
        A folder for the cleaned sheet and a page of labels and thumbnails.
    size:
        The side of the network's images, in pixels.
    """
    cohort = binocula.read_cohort(sheets, targets, strict=False, **reading.arguments())
    checkup = binocula.check(cohort, out=out, size=size, overwrite=overwrite)
    show(checkup)
    if not checkup.ok:
        sys.exit(1)


def simulate(
    kind: Literal["rc", "rr", "fundus"],
    *,
    out: Path,
    patients: int | None = None,
    seed: int = 0,
    rho: float | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a simulated cohort: images, labels.csv and the best possible predictions.

    Parameters
    ----------
    kind:
        CeCNN's simulation 6.1 (rc) or 6.2 (rr), or a cohort of two eyes (fundus).
    patients:
        10,000 for rc and rr, and 1,300 for fundus.
    rho:
        The correlation of the errors: as published, 0 for rc and 0.7 for rr.
    """
    sheet = binocula.simulate(kind, out, patients=patients, seed=seed, rho=rho, overwrite=overwrite)
    show(f"Wrote {sheet}")


def cache(*, clear: bool = False) -> None:
    """Show where decoded images and their features are kept.

    Parameters
    ----------
    clear:
        Delete them.
    """
    from binocula.data.cache_folder import cache_folder, cache_size, clear_cache, size_limit

    if clear:
        clear_cache()
    held, limit = cache_size() / 1e6, size_limit() / 1e9
    show(f"{cache_folder()} holds {held:,.0f} MB, of at most {limit:g} GB")
