"""Both papers' experiments. Prints Markdown tables; run it again to resume.

python benchmarks/reproduce.py rc rc-rho rr theorem arms-simulated arms-odir --odir ODIR/train.csv
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from reporting import show
from sklearn.metrics import roc_auc_score

import binocula
from binocula.copula import Copula

SIMULATIONS = {
    "rc": ("rc", None, "mean,empirical,copula,copula-published"),
    "rc-rho": ("rc", 0.7, "mean,empirical,copula,copula-published"),
    "rr": ("rr", None, "mean,empirical,copula"),
}
ARMS = "mean,independent-eyes,adapters,adapters-copula"


def simulated(folder: Path, kind: str, **options: float | None) -> Path:
    if not (folder / "labels.csv").exists():
        binocula.simulate(kind, folder, seed=1, **options)
    return folder / "labels.csv"


def best_possible(sheet: Path, targets: list[str]) -> dict[str, float]:
    labels, oracle = pd.read_csv(sheet), pd.read_csv(sheet.with_name("oracle.csv"))
    best = {}
    for name in targets:
        if labels[name].nunique() == 2:
            best[f"{name} auc"] = roc_auc_score(labels[name], oracle[name])
            best[f"{name} accuracy"] = ((oracle[name] > 0.5) == labels[name]).mean()
        else:
            best[f"{name} rmse"] = ((labels[name] - oracle[name]) ** 2).mean() ** 0.5
            best[f"{name} mae"] = (labels[name] - oracle[name]).abs().mean()
    return best


def summarise(title: str, study, control: str, best: dict[str, float]) -> None:
    folds = study.folds[study.folds["metric"].isin(["rmse", "mae", "auc", "accuracy"])]
    table = folds.pivot_table(
        "value", "method", folds["target"] + " " + folds["metric"], sort=False
    )
    if best:
        table.loc["best possible"] = pd.Series(best)
    show(title, table)
    tests = study.comparisons[study.comparisons["reference"] == control]
    show(
        f"Against {control}",
        tests.set_index("method")[["target", "metric", "difference", "low", "high", "p_holm"]],
    )


def cecnn(name: str, args: argparse.Namespace) -> None:
    kind, rho, methods = SIMULATIONS[name]
    sheet = simulated(args.work / f"{name}-data", kind, rho=rho)
    settings = {
        "recipe": "cecnn",
        "backbone": "simulation",
        "repeats": args.repeats,
        "jobs": args.jobs,
    }
    study = binocula.cross_validate(
        binocula.read_cohort(sheet, "y1,y2"), methods, out=args.work / name, **settings
    )
    summarise(name, study, "empirical", best_possible(sheet, ["y1", "y2"]))
    results = pd.concat(map(pd.read_json, (args.work / name / "folds").glob("*.json")))
    used = results.dropna(subset="loss_correlation").set_index("method")["loss_correlation"]
    show("ρ in the loss", used.map(lambda m: m[0][1]).groupby("method").agg(["mean", "min", "max"]))


def oucopula(name: str, args: argparse.Namespace) -> None:
    if name == "arms-odir":
        sheet, targets, best = args.odir, "age,myopia,retinopathy", {}
    else:
        sheet, targets = simulated(args.work / "fundus-data", "fundus", patients=600), "se,al"
        best = best_possible(sheet, ["se", "al"])
    settings = {"recipe": "oucopula", "size": args.size, "epochs": args.epochs, "jobs": args.jobs}
    study = binocula.cross_validate(
        binocula.read_cohort(sheet, targets), ARMS, out=args.work / name, **settings
    )
    summarise(name, study, "independent-eyes", best)


def theorem(count: int = 500, width: int = 5, draws: int = 1000) -> None:
    """The variance of last-layer weights under the copula loss, over that under squared error."""
    rng, ratios = np.random.default_rng(0), {}
    for rho, shared in [(0.0, False), (0.7, False), (0.7, True)]:
        estimates = []
        for _ in range(draws):
            features = rng.normal(size=(2, count, width))
            features[1] = features[0] if shared else features[1]
            errors = rng.multivariate_normal([0, 0], [[1, 2 * rho], [2 * rho, 4]], count).T
            labels = features.sum(2) + errors
            plain = np.array(
                [np.linalg.lstsq(x, y)[0] for x, y in zip(features, labels, strict=True)]
            )
            fitted = np.einsum("jnk,jk->nj", features, plain)
            copula = Copula.fit(torch.tensor(fitted), torch.tensor(labels.T), ["normal"] * 2)
            scales = np.array([margin.scale for margin in copula.margins])
            precision = np.linalg.inv(copula.correlation.numpy() * np.outer(scales, scales))
            # The copula loss is quadratic in the weights, so its minimum is one linear solve.
            curvature = np.einsum("ij,ink,jnl->ikjl", precision, features, features)
            slope = np.einsum("ij,ink,jn->ik", precision, features, labels)
            weighted = np.linalg.solve(curvature.reshape(2 * width, -1), slope.ravel())
            estimates.append([plain.ravel(), weighted])
        plain, weighted = np.var(estimates, axis=0).mean(1)
        case = f"ρ = {rho}, {'shared' if shared else 'separate'} features"
        ratios[case] = {"measured": weighted / plain, "theory": 1 if shared else 1 - rho**2}
    show("Theorem 4.1: variance ratio", pd.DataFrame(ratios).T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="+", choices=[*SIMULATIONS, "theorem", "arms-simulated", "arms-odir"]
    )
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--odir", type=Path, help="a plain sheet of ODIR-5K patients")
    for option, default in {"repeats": 1, "jobs": 1, "size": 64, "epochs": 20}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    args = parser.parse_args()
    for part in args.parts:
        if part == "theorem":
            theorem()
        else:
            (cecnn if part in SIMULATIONS else oucopula)(part, args)
