"""Running this checkout beside an earlier one. Finished work in the folder is not repeated."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd


def run(source: Path | None, *arguments: object) -> None:
    """A command of the Binocula whose `src` folder is `source`; None for the installed one."""
    paths = [str(source or ""), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    command = [sys.executable, "-m", "binocula", *map(str, arguments)]
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)


def trained(source: Path | None, model: Path, sheet: Path, *options: object) -> Path:
    if not model.exists():
        run(source, "train", sheet, "--holdout=0", "--out", model, *options)
    return model


def predicted(source: Path | None, model: Path, sheet: Path) -> pd.DataFrame:
    """Unfamiliar images are answered too, with a warning."""
    out = model.with_name(f"{model.name}-{sheet.stem}.csv")
    if not out.exists():
        run(source, "predict", model, sheet, "--accept-unfamiliar", "--out", out)
    return pd.read_csv(out)
