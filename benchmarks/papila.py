"""The copula on PAPILA's clinical table: beside R's polycor, and beside linear regression.

Usage: python benchmarks/papila.py PAPILA_FOLDER. It needs Rscript with the polycor package.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from reporting import show
from scipy import stats

from binocula.copula import Copula

COLUMNS = {1: "age", 2: "sex", 3: "diagnosis", 4: "sphere", 5: "cylinder", 7: "lens", 11: "al"}
KINDS = {"age": "normal", "al": "normal", "sex": "binary", "lens": "binary", "grade": "ordinal"}
PAIRS = [
    ("grade_od", "grade_os"),
    ("lens_od", "lens_os"),
    ("sex_od", "grade_od"),
    ("lens_od", "grade_od"),
    ("age_od", "grade_od"),
    ("al_od", "grade_od"),
    ("al_od", "sex_od"),
    ("age_od", "lens_od"),
]
POLYCOR = """d <- read.csv(commandArgs(TRUE)[1])
r <- polycor::{}(d[[1]], d[[2]], ML = TRUE, std.err = TRUE); cat(r$rho, sqrt(r$var[1, 1]))"""


def read(folder: Path) -> pd.DataFrame:
    eyes = []
    for eye in ("od", "os"):
        path = folder / f"patient_data_{eye}.xlsx"
        table = pd.read_excel(path, header=None, skiprows=3, index_col=0, engine="calamine")
        table = table[list(COLUMNS)].rename(columns=COLUMNS).astype(float)
        # Two cylinders are mistyped. Diagnoses are put in order: healthy, suspect, glaucoma.
        table["se"] = table.sphere + table.cylinder.where(table.cylinder.abs() < 15) / 2
        table["grade"] = table.diagnosis.map({0: 0, 2: 1, 1: 2})
        eyes.append(table.add_suffix(f"_{eye}"))
    return pd.concat(eyes, axis=1)


def polycor(pair: pd.DataFrame, function: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        pair.to_csv(path := Path(folder) / "pair.csv", index=False)
        command = ["Rscript", "-e", POLYCOR.format(function).replace("\n", "; "), str(path)]
        words = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout.split()
    return [float(word) for word in words] or [np.nan, np.nan]  # R prints why it failed


def correlations(table: pd.DataFrame) -> None:
    rows = {}
    for names in PAIRS:
        pair, kinds = table[list(names)].dropna(), [KINDS[name[:-3]] for name in names]
        name = ", ".join(names)
        ours = Copula.fit(np.zeros(pair.shape), pair, kinds).summary()[f"correlation[{name}]"]
        rows[name] = [*ours[:2], *polycor(pair, "polyserial" if "normal" in kinds else "polychor")]
    show("Correlations", pd.DataFrame(rows, ["rho", "error", "polycor", "its error"]).T)


def by_copula(learn: pd.DataFrame, test: pd.DataFrame, kind: str) -> np.ndarray:
    """The last column's mean and 90% interval, given the others."""
    means = learn.mean().to_numpy()
    copula = Copula.fit(np.broadcast_to(means, learn.shape), learn, [kind] * len(means))
    joint = copula(np.broadcast_to(means, test.shape)).given(test.assign(al_od=np.nan))
    return np.stack([part[:, -1] for part in (joint.mean, *joint.interval(0.9))], 1)


def by_regression(learn: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    x, new = (part.assign(al_od=1.0).to_numpy() for part in (learn, test))
    slopes, squares, *_ = np.linalg.lstsq(x, learn.al_od)
    df, leverage = len(x) - x.shape[1], (new @ np.linalg.inv(x.T @ x) * new).sum(1)
    reach = stats.t(df).ppf(0.95) * np.sqrt(squares / df * (1 + leverage))
    return (new @ slopes)[:, None] + reach[:, None] * [0, -1, 1]


def axial_length(table: pd.DataFrame) -> None:
    """Five folds of the patients who have all four measurements."""
    table, rows = table[["se_od", "se_os", "al_os", "al_od"]].dropna(), {}
    table = table.sample(frac=1, random_state=0)
    folds = np.array_split(table.index, 5)
    methods = {
        "linear regression": by_regression,
        "copula, normal": lambda learn, test: by_copula(learn, test, "normal"),
        "copula, t": lambda learn, test: by_copula(learn, test, "t"),
    }
    for title, given in {"SE": ["se_od", "al_od"], "SE and the fellow eye": list(table)}.items():
        for name, method in methods.items():
            found = [method(table[given].drop(fold), table.loc[fold, given]) for fold in folds]
            (mean, low, high), truth = np.concatenate(found).T, table.al_od.to_numpy()
            rows[f"Given {title}: {name}"] = {
                "RMSE": np.sqrt(np.mean((mean - truth) ** 2)),
                "MAE": np.mean(abs(mean - truth)),
                "90% coverage": np.mean((low <= truth) & (truth <= high)),
                "width": np.mean(high - low),
            }
    show(f"The right eye's AL in mm, {len(table)} patients", pd.DataFrame(rows).T)


if __name__ == "__main__":
    papila = read(Path(sys.argv[1]))
    correlations(papila)
    axial_length(papila)
