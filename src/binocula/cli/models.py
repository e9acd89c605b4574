"""Commands that use a saved model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import binocula
from binocula.cli import options as o
from binocula.errors import BinoculaError
from binocula.files import OTHER_SHEETS, check_csv_name, write_csv
from binocula.outputs import claims
from binocula.outputs.kinds import EMBEDDING, PREDICTIONS
from binocula.progress import say, show
from binocula.ranks import across_ranks, ranks

if TYPE_CHECKING:
    import pandas as pd


@across_ranks()
def predict(
    model: o.ModelFolder,
    inputs: list[Path],
    *,
    out: Path | None = None,
    referrals: Path | None = None,
    sensitivity: float | None = None,
    given: o.Given = (),
    level: float = 0.9,
    cutoff: float | None = None,
    event: o.Events = (),
    explain: Path | None = None,
    accept_unfamiliar: o.Unfamiliar = False,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.PLAIN,
) -> None:
    """Predict for each image, with intervals and risks.

    Parameters
    ----------
    inputs:
        Sheets, or folders and images.
    out:
        The CSV file of predictions, a row an image.
    referrals:
        The CSV file of decisions, a row a patient: for each --event, or else for high myopia.
    sensitivity:
        The share of affected patients that referral is to find; 0.9 by default.
    level:
        The coverage of the intervals.
    cutoff:
        The SE at or below which myopia is high, in place of the model's.
    explain:
        A folder for a heat map of each image and target.
    """
    if out:
        check_csv_name(out, "--out")
    elif not referrals:
        raise BinoculaError("Give --out FILE for the predictions, --referrals FILE, or both.")
    with claims.reading(*inputs), claims.claim(out, PREDICTIONS, overwrite) as output:
        table = binocula.load(model, device).predict(
            inputs,
            given=given,
            level=level,
            cutoff=cutoff,
            event=event,
            referrals=referrals,
            sensitivity=sensitivity,
            explain=explain,
            overwrite=overwrite,
            accept_unfamiliar=accept_unfamiliar,
            **reading.arguments(),
        )
        if not ranks().leads:
            return
        if output:
            with output.writing() as draft:
                write_csv(table, draft)
    _sum_up(table, out)


@across_ranks()
def embed(
    model: o.ModelFolder,
    inputs: list[Path],
    *,
    out: Path,
    accept_unfamiliar: o.Unfamiliar = False,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.PLAIN,
) -> None:
    """Write the features that the model's networks see in each image.

    Parameters
    ----------
    inputs:
        Sheets, or folders and images.
    out:
        The file to write: CSV, or NumPy arrays if its name ends in .npz.
    """
    from binocula.model.embedding import write_embedding

    if out.suffix.lower() in (*OTHER_SHEETS, ".npy", ".pt", ".parquet"):
        raise BinoculaError(
            f"Features are written as CSV or .npz: use --out {out.with_suffix('.csv')}."
        )
    with claims.reading(*inputs), claims.claim(out, EMBEDDING, overwrite) as output:
        table = binocula.load(model, device).embed(
            inputs, accept_unfamiliar=accept_unfamiliar, **reading.arguments()
        )
        if not ranks().leads:
            return
        with output.writing() as draft:
            write_embedding(table, draft, as_arrays=out.suffix.lower() == ".npz")
    _sum_up(table, out)


def _sum_up(table: "pd.DataFrame", out: Path | None) -> None:
    """Counts the statuses, and fails if every image was refused."""
    from binocula.outcomes import CUTOFF_COLUMN, at_most

    refusals = table["status"][table["status"].str.startswith("refused")]
    warned = table["status"].str.startswith("warning").sum()
    counts = (
        f"{len(table) - len(refusals)} answered ({warned} with a warning), {len(refusals)} refused"
    )
    say(f"Wrote {out}: {counts}." if out else f"Images: {counts}.")
    if out and CUTOFF_COLUMN in table and table[CUTOFF_COLUMN].count():
        say(f"  high_myopia_prob is the risk of {at_most(table[CUTOFF_COLUMN].max())}.")
    for status, count in refusals.value_counts().head().items():
        say(f"  {count} {status}")
    if len(refusals) == len(table):
        sys.exit(1)


def serve(
    model: o.ModelFolder,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    sensitivity: float | None = None,
    event: o.Events = (),
    pattern: str | None = None,
    bit_depth: int | None = None,
    device: o.Device = None,
) -> None:
    """Open the screening page for a model.

    Parameters
    ----------
    host:
        The address to listen on. Any but this machine's own needs the token that is printed.
    sensitivity:
        The share of affected patients that referral is to find; 0.9 by default.
    pattern:
        How file names give patient and eye, such as {patient}_{eye}.jpg.
    bit_depth:
        The bits that 16-bit images really use, such as 12.
    """
    from binocula.app import server

    server.serve(
        binocula.load(model, device),
        host,
        port,
        sensitivity=sensitivity,
        event=event,
        pattern=pattern,
        bit_depth=bit_depth,
    )


def export(
    model: o.ModelFolder, *, out: Path, level: float = 0.9, overwrite: o.Overwrite = False
) -> None:
    """Write a model as one ONNX file.

    Parameters
    ----------
    level:
        The coverage of the intervals.
    """
    binocula.load(model, "cpu").export(out, level, overwrite)
    show(f"Wrote {out}")
