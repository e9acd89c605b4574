"""Accuracy, and what saving the test images another way does to it.

python benchmarks/exports.py simulated odir --odir ODIR [--release OLDER/src]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import LEARN, simulated
from PIL import Image, ImageEnhance, ImageFilter
from releases import predicted, trained
from reporting import show
from sklearn.metrics import roc_auc_score

FLAGS = ["myopia", "retinopathy", "cataract"]


def resized(image: Image.Image, factor: float) -> Image.Image:
    return image.resize([round(side * factor) for side in image.size], Image.Resampling.LANCZOS)


# What is done to the picture, and the format and quality that it is then saved in.
CHANGES = {
    "jpeg-60": (lambda image: image, "jpg", 60),
    "jpeg-85": (lambda image: image, "jpg", 85),
    "webp": (lambda image: image, "webp", 80),
    "half-size": (lambda image: resized(image, 0.5), "png", None),
    "double-size": (lambda image: resized(image, 2), "jpg", 90),
    "darker": (lambda image: ImageEnhance.Brightness(image).enhance(0.7), "png", None),
    "brighter": (lambda image: ImageEnhance.Brightness(image).enhance(1.3), "png", None),
    "sharpened": (lambda image: image.filter(ImageFilter.SHARPEN), "png", None),
}


def changed(table: pd.DataFrame, source: Path, change: str, folder: Path) -> Path:
    """A sheet of the same rows, whose images have been through `change`."""
    sheet, (edit, suffix, quality) = folder / f"{change}.csv", CHANGES[change]
    if not sheet.exists():
        (folder / change).mkdir(parents=True, exist_ok=True)
        names = [f"{change}/{row}.{suffix}" for row in range(len(table))]
        for original, name in zip(table["image"], names, strict=True):
            edit(Image.open(source / original).convert("RGB")).save(folder / name, quality=quality)
        table.assign(image=names).to_csv(sheet, index=False)
    return sheet


def first_patients(table: pd.DataFrame, count: int) -> pd.DataFrame:
    return table[table["patient"].isin(table["patient"].unique()[:count])]


def covered(found: pd.DataFrame, labels: pd.DataFrame, names: list[str]) -> float:
    inside = [labels[n].between(found[f"{n}_low"], found[f"{n}_high"]) for n in names]
    return np.mean(
        [share[labels[n].notna()].mean() for share, n in zip(inside, names, strict=True)]
    )


def on_simulated(args: argparse.Namespace, recipe: str, name: str) -> None:
    cohort, options = simulated(args.work, args.seed), [f"--recipe={recipe}", "--size=112"]
    model = args.work / f"{name}-simulated-{args.seed}"
    trained(args.release, model, cohort / "learn.csv", "--targets=se,al", *options)
    labels = pd.read_csv(cohort / "test.csv")
    oracle = pd.read_csv(cohort / "oracle.csv")[2 * LEARN :].reset_index(drop=True)
    some, clean = (
        first_patients(labels, args.patients),
        predicted(args.release, model, cohort / "test.csv"),
    )

    def scores(found: pd.DataFrame) -> dict[str, float]:
        errors = {f"excess {n}": ((found[n] - oracle[n]) ** 2).mean() for n in ("se", "al")}
        coverage = covered(found, labels[: len(found)], ["se", "al"])
        return errors | {"coverage": coverage, "not ok": (found["status"] != "ok").mean()}

    rows = {"all test patients": scores(clean), "unchanged": scores(clean[: len(some)])}
    for change in args.changes:
        sheet = changed(some, cohort, change, cohort / "changed")
        rows[change] = scores(predicted(args.release, model, sheet))
    show(f"Simulated, {name}", pd.DataFrame(rows).T)


def on_odir(args: argparse.Namespace, recipe: str, name: str) -> None:
    options = [f"--targets=age,{','.join(FLAGS)}", f"--recipe={recipe}", f"--seed={args.seed}"]
    model = trained(args.release, args.work / f"{name}-odir", args.odir / "train.csv", *options)
    labels = pd.read_csv(args.odir / "test.csv")
    clean = predicted(args.release, model, args.odir / "test.csv")
    found = {f"{n} AUC": roc_auc_score(labels[n], clean[f"{n}_prob"]) for n in FLAGS}
    found["age MSE"] = ((clean["age"] - labels["age"]) ** 2).mean()
    found["age coverage"] = covered(clean, labels, ["age"])
    show(f"ODIR, {name}", pd.DataFrame({"test.csv": found}).T)
    columns, moves = ["age", *(f"{n}_prob" for n in FLAGS)], {}
    for change in args.changes:
        sheet = changed(
            first_patients(labels, args.patients), args.odir, change, args.work / "odir"
        )
        shifts = predicted(args.release, model, sheet)[columns] - clean[columns]
        moves[change] = (shifts**2).mean() ** 0.5 / clean[columns].std()
    show("Root mean square move, in SDs of the predictions", pd.DataFrame(moves).T)


if __name__ == "__main__":
    parts = {"simulated": on_simulated, "odir": on_odir}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--odir", type=Path, help="a folder with train.csv and test.csv")
    parser.add_argument("--release", type=Path, help="the src folder of another checkout to run")
    parser.add_argument("--recipes", nargs="+", default=["quick", "default"])
    parser.add_argument("--changes", nargs="*", default=list(CHANGES), choices=CHANGES)
    parser.add_argument("--patients", type=int, default=100, help="whose images are changed")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.parts:
        for chosen in arguments.recipes:
            parts[part](arguments, chosen, "release-" * bool(arguments.release) + chosen)
