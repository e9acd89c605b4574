"""Fitted correlations in simulation: coverage of their intervals, and beside gcimpute.

Usage: python benchmarks/correlation.py coverage|gcimpute. The second needs the gcimpute package.
"""

import sys
import time

import numpy as np
import pandas as pd
import torch
from reporting import show

from binocula.copula import Binary, Copula, Normal, Ordinal

MARGINS = {"normal": Normal(), "binary": Binary(), "ordinal": Ordinal([-1.5, -0.5, 0.5, 2])}


def coverage(repeats: int = 200, rows: int = 200, rho: float = 0.5) -> None:
    """Every output is too low by 0.5."""
    table = {}
    for kinds in (["normal", "normal"], ["normal", "ordinal"], ["binary", "binary"]):
        truth, covered = Copula([MARGINS[kind] for kind in kinds], [[1, rho], [rho, 1]]), 0
        for _ in range(repeats):
            outputs = torch.randn(rows, 2)
            fitted = Copula.fit(outputs - 0.5, truth(outputs).sample(), kinds)
            found = fitted.summary()["correlation[0, 1]"]
            covered += found.low <= rho <= found.high
        table[", ".join(kinds)] = {"% covered": 100 * covered / repeats}
    show(f"95% intervals, {repeats} samples of {rows} rows", pd.DataFrame(table).T)


def beside_gcimpute(kinds: list[str], repeats: int = 3, rows: int = 500) -> None:
    """30% of the labels are missing. The first round warms up and is left out."""
    from gcimpute.gaussian_copula import GaussianCopula

    ordinal = [j for j, kind in enumerate(kinds) if kind != "normal"]
    continuous = [j for j, kind in enumerate(kinds) if kind == "normal"]

    def theirs(labels: np.ndarray, mode: str) -> np.ndarray:
        model = GaussianCopula(training_mode=mode)
        model.fit(labels, continuous=continuous, ordinal=ordinal)
        return model.get_params()["copula_corr"]

    methods = {
        "Copula.fit": lambda y: Copula.fit(np.zeros_like(y), y, kinds).correlation.numpy(),
        "gcimpute": lambda y: theirs(y, "standard"),
        "gcimpute, mini-batch": lambda y: theirs(y, "minibatch-offline"),
    }
    rng, records = np.random.default_rng(0), []
    for _ in range(repeats + 1):
        gamma = np.corrcoef(rng.normal(size=(len(kinds), 2 * len(kinds))))
        truth = Copula([MARGINS[kind] for kind in kinds], gamma)
        labels = truth(np.zeros((rows, len(kinds)))).sample().numpy()
        labels[rng.random(labels.shape) < 0.3] = np.nan
        labels = labels[~np.isnan(labels).all(1)]
        for name, method in methods.items():
            start = time.process_time()
            errors = (method(labels) - gamma)[np.triu_indices(len(kinds), 1)]
            records.append([name, np.sqrt(np.mean(errors**2)), time.process_time() - start])
    table = pd.DataFrame(records[len(methods) :], columns=["method", "RMSE of rho", "CPU seconds"])
    show(", ".join(kinds), table.groupby("method").mean())


if __name__ == "__main__":
    torch.manual_seed(0)
    if sys.argv[1] == "coverage":
        coverage()
    else:
        beside_gcimpute(["normal", "normal", "ordinal", "binary"])
        beside_gcimpute(["normal", "ordinal", "binary"] * 2)
