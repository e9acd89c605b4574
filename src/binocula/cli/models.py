"""Commands that use a saved model."""

import sys
from pathlib import Path

import binocula
from binocula.cli import options as o
from binocula.errors import BinoculaError
from binocula.files import write_csv
from binocula.outputs import claims
from binocula.outputs.kinds import PREDICTIONS
from binocula.progress import say, show
from binocula.ranks import across_ranks, ranks


@across_ranks()
def predict(
    model: o.ModelFolder,
    inputs: list[Path],
    *,
    out: Path,
    given: tuple[str, ...] = (),
    level: float = 0.9,
    cutoff: float | None = None,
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
        The CSV file to write.
    given:
        Targets whose cells in the sheet are measurements to condition on, such as se.
    level:
        The coverage of the intervals.
    cutoff:
        The SE at or below which myopia is high, in place of the model's.
    explain:
        A folder for a heat map of each image and target.
    """
    from binocula.outcomes import CUTOFF_COLUMN, at_most

    if out.suffix.lower() in (".xlsx", ".xls", ".ods", ".tsv"):
        raise BinoculaError(f"Predictions are written as CSV: use --out {out.with_suffix('.csv')}.")
    with claims.reading(*inputs), claims.claim(out, PREDICTIONS, overwrite) as output:
        table = binocula.load(model, device).predict(
            inputs,
            given=given,
            level=level,
            cutoff=cutoff,
            explain=explain,
            overwrite=overwrite,
            accept_unfamiliar=accept_unfamiliar,
            **reading.arguments(),
        )
        if not ranks().leads:
            return
        with output.writing() as draft:
            write_csv(table, draft)
    refusals = table["status"][table["status"].str.startswith("refused")]
    warned = table["status"].str.startswith("warning").sum()
    counts = (
        f"{len(table) - len(refusals)} answered ({warned} with a warning), {len(refusals)} refused"
    )
    say(f"Wrote {out}: {counts}.")
    if CUTOFF_COLUMN in table and table[CUTOFF_COLUMN].count():
        say(f"  high_myopia_prob is the risk of {at_most(table[CUTOFF_COLUMN].max())}.")
    for status, count in refusals.value_counts().head().items():
        say(f"  {count} {status}")
    if len(refusals) == len(table):
        sys.exit(1)


def serve(
    model: o.ModelFolder, *, host: str = "127.0.0.1", port: int = 8000, device: o.Device = None
) -> None:
    """Open the screening page for a model.

    Parameters
    ----------
    host:
        The address to listen on. Any but this machine's own needs the token that is printed.
    """
    from binocula.app import server

    server.serve(binocula.load(model, device), host, port)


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
