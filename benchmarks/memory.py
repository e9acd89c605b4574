"""Large inputs, each under a cap on the process's private memory. Linux only.

python benchmarks/memory.py inputs cohort [--recipe quick] [--size 224]
"""

import argparse
import tempfile
from pathlib import Path

import openpyxl
import pandas as pd
from cohorts import simulated
from measuring import command
from PIL import Image
from reporting import show

import binocula


def inputs(_: argparse.Namespace, scratch: Path) -> None:
    sheet = binocula.simulate("fundus", scratch / "clinic", patients=12)
    table, model, large = pd.read_csv(sheet), scratch / "model", scratch / "large"
    command("train", sheet, "--targets=se", "--recipe=quick", "--holdout=0", "--out", model)
    large.mkdir()
    for image in table["image"][:6]:
        picture = Image.open(sheet.parent / image).resize(
            (10_000, 10_000), Image.Resampling.NEAREST
        )
        picture.save(large / f"{Path(image).stem}.png", compress_level=1)
    book = openpyxl.Workbook()
    for row in [table.columns, *table.to_numpy()]:
        book.active.append(list(row))
    book.active["XFD1048576"] = "stray"
    book.save(sheet.with_suffix(".xlsx"))
    predict = ["predict", model, large, "--accept-unfamiliar", "--out", scratch / "out.csv"]
    rows = {
        "predict, six PNGs of 100 megapixels": command(*predict, cap_gb=1.5),
        "check, a stray far cell": command("check", sheet.with_suffix(".xlsx"), cap_gb=1.5),
    }
    show("Under a cap of 1.5 GB", pd.DataFrame(rows).T)


def cohort(args: argparse.Namespace, scratch: Path) -> None:
    """52,000 images: the simulated cohort's, each in 20 places in its frame, as 20 visits."""
    source, folder = simulated(args.work, 1), args.work / "large"
    if not (folder / "labels.csv").exists():
        folder.mkdir(exist_ok=True)
        labels, copies = pd.read_csv(source / "labels.csv"), []
        for n in range(20):
            names = [f"{n}-{row}.jpg" for row in labels.index]
            for path, name in zip(labels["image"], names, strict=True):
                x, y = divmod(n, 5)
                Image.open(source / path).crop((x, y, x + 224, y + 224)).save(folder / name)
            copies.append(labels.assign(image=names, visit=n))
        pd.concat(copies).to_csv(folder / "labels.csv", index=False)
    options = [f"--recipe={args.recipe}", f"--size={args.size}", "--out", scratch / "model"]
    used = command("train", folder / "labels.csv", "--targets=se,al", *options, cap_gb=3)
    show("52,000 images under a cap of 3 GB", pd.DataFrame({args.recipe: used}).T)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (inputs, cohort)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--size", type=int, default=224)
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](arguments, Path(scratch))
