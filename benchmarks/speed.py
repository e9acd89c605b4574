"""Training and the commands, beside the plain way where there is one.

python benchmarks/speed.py steps predict study commands scale --optos FOLDER_OF_FULL_SIZE_JPEGS
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import plain
from cohorts import simulated
from measuring import command, process, seconds
from PIL import Image, ImageEnhance
from reporting import show

import binocula
from binocula.learners.gradient.loop import Run, run_stage
from binocula.learners.gradient.objectives import make_objective
from binocula.learners.gradient.schedule import Stage
from binocula.learners.methods import METHODS
from binocula.learners.training import Training
from binocula.networks.devices import choose_device
from binocula.networks.network import Network
from binocula.settings import Settings

SEED = 7
QUICK = ("--targets=se,al,high_myopia", "--recipe=quick")


def steps(args: argparse.Namespace, _: Path) -> None:
    """An epoch of resnet-small at 224 px in batches of 32, on the GPU if there is one."""
    folder, device = simulated(args.work, SEED), choose_device()
    sheet = folder / "steps.csv"
    pd.read_csv(folder / "labels.csv")[: 320 if device.type == "cpu" else None].to_csv(
        sheet, index=False
    )
    training = Training.start(binocula.read_cohort(sheet, "se,al"), Settings(recipe="cecnn"))
    exams = training.data
    task = training.task(exams.everyone, exams.everyone[:0], 0, METHODS["copula"])
    architecture = training.recipe.learners[0].architecture.model_copy(update={"channels": "rgb"})
    network, labels = Network(architecture, exams.layout).to(device), exams.labels.float()
    loss = make_objective("copula", exams.layout, labels.roll(1, 0), labels, None)
    run, data = Run(task, exams.everyone, None, 16, 0), plain.labelled(sheet)
    ours = seconds(lambda: run_stage(network, loss, Stage(1, 1e-3, 1), run, "epoch"), 3)
    other = seconds(lambda: plain.train_epoch(plain.resnet_small(), data, str(device)), 3)
    found = {"images a second": len(data) / ours, "plain": len(data) / other, "ratio": other / ours}
    show(f"Training steps on {device}", pd.Series(found).to_frame("value"))


def predict(args: argparse.Namespace, scratch: Path) -> None:
    """600 distinct full-size JPEGs: the originals, each moved and lit differently."""
    folder, rng = args.work / "optos", np.random.default_rng(SEED)
    if not (folder / "labels.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        originals = [Image.open(path) for path in sorted(args.optos.glob("colour*.jpg"))]
        lit = [ImageEnhance.Brightness(o).enhance(f) for o in originals for f in (0.9, 1, 1.1)]
        rows = [[n // 2, ("OD", "OS")[n % 2], *rng.normal([-5, 25], 1)] for n in range(600)]
        table = pd.DataFrame(rows, columns=["patient", "eye", "se", "al"])
        table["image"] = table["patient"].astype(str) + "_" + table["eye"] + ".jpg"
        for n, name in enumerate(table["image"]):
            image, shift = lit[n % len(lit)], n // len(lit)
            moved = image.crop((shift, 0, image.width + shift, image.height))
            moved.save(folder / name, qtables=originals[0].quantization)
        table.assign(al=20 - table["se"])[::7].to_csv(folder / "labels.csv", index=False)
    model, out = scratch / "model", scratch / "out.csv"
    command("train", folder / "labels.csv", *QUICK, "--backbone=resnet18.a1_in1k", "--out", model)
    rows = {
        "binocula predict": command("predict", model, folder, "--out", out),
        "plain": process(plain.__file__, "predict", folder, scratch / "plain.csv"),
        "plain, 2 workers": process(plain.__file__, "predict", folder, scratch / "plain.csv", 2),
    }
    assert pd.read_csv(out)["se"].count() == 600
    show("600 full-size JPEGs, whole process", pd.DataFrame(rows).T)


def study(args: argparse.Namespace, scratch: Path) -> None:
    sheet = simulated(args.work, SEED) / "labels.csv"
    rows = {
        "plain ridge regression": process(plain.__file__, "train", sheet, scratch / "ridge"),
        "train": command("train", sheet, *QUICK, "--out", scratch / "model"),
        "cv 10 × 5": command("cv", sheet, *QUICK, "--repeats=10", "--out", scratch / "study"),
    }
    show("The quick recipe on 2,600 images, whole process", pd.DataFrame(rows).T)


def commands(args: argparse.Namespace, scratch: Path) -> None:
    small, model = scratch / "small/labels.csv", scratch / "model"
    other = scratch / "other/labels.csv"
    command("simulate", "fundus", "--patients=100", "--seed=1", "--out", other.parent)
    lines = {
        "--help": ["--help"],
        "demo": ["demo", "--out", scratch / "demo"],
        "simulate": ["simulate", "fundus", "--patients=100", "--out", small.parent],
        "check": ["check", small, "--out", scratch / "check"],
        "train": ["train", small, *QUICK, "--out", model],
        "predict": ["predict", model, small, "--out", scratch / "out.csv"],
        "cv": ["cv", small, *QUICK, "--out", scratch / "study"],
        "validate": ["validate", model, other, "--out", scratch / "validation"],
        "export": ["export", model, "--out", scratch / "model.onnx"],
    }
    show("200 images, whole process", pd.DataFrame({n: command(*c) for n, c in lines.items()}).T)


def scale(args: argparse.Namespace, scratch: Path) -> None:
    """The simulated cohort's images, each saved in 20 different places in its frame."""
    source, folder, rows = simulated(args.work, SEED), args.work / "large", {}
    if not (folder / "52000.csv").exists():
        folder.mkdir(exist_ok=True)
        labels, copies = pd.read_csv(source / "labels.csv"), []
        for n in range(20):
            names = [f"{n}-{row}.jpg" for row in labels.index]
            for path, name in zip(labels["image"], names, strict=True):
                x, y = divmod(n, 5)
                Image.open(source / path).crop((x, y, x + 224, y + 224)).save(folder / name)
            copies.append(labels.assign(patient=labels["patient"] + f"-{n}", image=names))
        for count in (5200, 52_000):
            pd.concat(copies)[:count].to_csv(folder / f"{count}.csv", index=False)
    for count in (5200, 52_000):
        sheet, model = folder / f"{count}.csv", scratch / f"model-{count}"
        lines = {
            "check": ["check", sheet],
            "train": ["train", sheet, *QUICK, f"--size={args.size}", "--out", model],
            "predict": ["predict", model, sheet, "--out", scratch / f"{count}.csv"],
        }
        rows |= {f"{name}, {count:,} images": command(*line) for name, line in lines.items()}
    show("Whole process", pd.DataFrame(rows).T.sort_index())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, predict, study, commands, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--optos", type=Path, help="a folder with colour*.jpg")
    parser.add_argument("--size", type=int, default=224, help="of the network's images, in scale")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](arguments, Path(scratch))
